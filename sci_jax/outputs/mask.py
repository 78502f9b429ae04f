"""A recorded mask as a file, and as a page to judge it by."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sci_jax import __version__
from sci_jax.atomic import PathLike
from sci_jax.calibration.masks.making import RecordedMask
from sci_jax.errors import InputError
from sci_jax.io import formats, writers
from sci_jax.outputs.drawing import write_figure
from sci_jax.outputs.figure import check_figure
from sci_jax.ranges import middle_of

DETAIL_SIDE = 40


def page_path(output: PathLike, figure: PathLike | None) -> PathLike:
    return figure or Path(output).with_name(f"{Path(output).stem}_report.png")


def check_mask_outputs(output: PathLike, figure: PathLike | None, inputs: Sequence[PathLike]) -> None:
    if formats.written_as(output).holds not in ("arrays", "floats", "values"):
        raise InputError(f"{output}: a mask is written as {formats.MASK_OUTPUTS}")
    writers.check_writable(output, inputs)
    check_figure(page_path(output, figure), inputs)


def _page(recorded: RecordedMask) -> Figure:
    mask = recorded.mask
    figure = Figure(figsize=(11, 7), layout="constrained")
    (whole, detail, total), (bad, values, means) = figure.subplots(2, 3)
    figure.suptitle(str(recorded))
    top = np.percentile(mask[0], 99.9)
    rows, columns = middle_of(mask.shape[1:], DETAIL_SIDE)
    whole.imshow(mask[0], "gray", vmin=0, vmax=top)
    whole.set(title="the first pattern")
    detail.imshow(mask[0, rows, columns], "gray", vmin=0, vmax=top, interpolation="nearest")
    detail.set(title="its middle", xticks=[], yticks=[])
    figure.colorbar(total.imshow(mask.mean(0), "viridis"), shrink=0.8)
    total.set(title="the mean of all patterns")
    bad.scatter(*np.nonzero(recorded.bad_pixels)[::-1], s=8, c="crimson", marker="s", rasterized=True)
    bad.set(title="bad pixels", xlim=(0, mask.shape[2]), ylim=(mask.shape[1], 0), aspect="equal")
    values.hist(mask.ravel()[:: mask.size // 2**20 | 1], 80, color="dimgray")
    values.set(title="values", xlabel="transmission", yticks=[])
    means.plot(mask.mean((1, 2)), "o-", color="dimgray")
    means.set(title="the mean of each pattern", xlabel="pattern", ylim=(0, 1.3 * mask.mean((1, 2)).max()))
    return figure


def save_mask(output: PathLike, recorded: RecordedMask, *, figure: PathLike | None = None) -> None:
    """Write the mask, and its page as `figure` or beside it. Only npz, mat and h5 also hold the map of bad pixels."""
    check_mask_outputs(output, figure, recorded.files)
    record = {"version": __version__} | recorded.record
    if formats.holds_arrays(output):
        arrays = {"mask": recorded.mask, "bad_pixels": recorded.bad_pixels.astype(np.float32)}
        writers.write_arrays(output, arrays, {"record": json.dumps(record)})
    else:
        writers.write_videos({output: recorded.mask}, record)
    write_figure(page_path(output, figure), _page(recorded))
