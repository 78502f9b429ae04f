"""A result's frames, uncertainty and record, in the format that the output's name asks for."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sci_jax.atomic import PathLike
from sci_jax.errors import InputError
from sci_jax.inference import Reconstruction
from sci_jax.io import formats, writers
from sci_jax.io.spool import FrameSource, Scaled
from sci_jax.options import TABLE

UNCERTAINTY_WHITE = 0.125  # the deviation that an 8-bit picture shows as white, as a share of the frames' white
NO_UNCERTAINTY = "this method predicts no uncertainty; leave out --uncertainty"


def video_paths(output: PathLike, uncertainty: bool) -> list[str]:
    """The output, and the uncertainty's file if that is a second one."""
    output = str(output)
    if not uncertainty or formats.holds_arrays(output):
        return [output]
    if output.endswith("/"):
        return [output, f"{output.rstrip('/')}_uncertainty/"]
    path = Path(output).absolute()
    suffix = path.name[-len(formats.suffix_of(path)) :] if path.suffix else ""
    return [output, str(path.with_name(f"{path.name.removesuffix(suffix)}_uncertainty{suffix}"))]


def check_video(output: PathLike, uncertainty: bool, inputs: Iterable[PathLike] = ()) -> None:
    for path in video_paths(output, uncertainty):
        if formats.written_as(path).holds not in ("arrays", "floats", "bytes"):
            raise InputError(f"{path}: unknown output format; use {formats.VIDEO_OUTPUTS}")
        writers.check_writable(path, inputs)


def write_video(
    output: PathLike, frames: FrameSource, deviations: FrameSource | None, record: dict[str, Any], fps: int
) -> None:
    if formats.holds_arrays(output):
        arrays = {"frames": frames} | ({} if deviations is None else {"uncertainty": deviations})
        return writers.write_arrays(output, arrays, {"record": json.dumps(record)})
    videos = [frames] if deviations is None else [frames, deviations]
    if formats.written_as(output).holds == "bytes":
        whites = record["white"], UNCERTAINTY_WHITE * record["white"]
        videos = list(map(Scaled, videos, whites))
    writers.write_videos(dict(zip(video_paths(output, deviations is not None), videos, strict=True)), record, fps)


def save_video(output: PathLike, result: Reconstruction, *, uncertainty: bool = False, fps: int = 10) -> None:
    """Write a result as `sci-jax reconstruct` does. The suffix picks the format."""
    fps = TABLE["fps"].check(fps, "fps")
    check_video(output, uncertainty, result.inputs)
    if uncertainty and result.uncertainty is None:
        raise InputError(NO_UNCERTAINTY)
    kept = result.uncertainty if uncertainty or formats.holds_arrays(output) else None
    deviations = None if kept is None else result.as_video(kept)
    write_video(output, result.as_video(result.frames), deviations, result.record, fps)
