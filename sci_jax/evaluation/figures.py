"""Pictures of a reconstruction."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from sci_jax.atomic import PathLike, atomic_path
from sci_jax.errors import InputError

FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")
COLUMNS, CAPTION_HEIGHT, GAP = 4, 24, 4


def check_figure_output(path: PathLike) -> None:
    if Path(path).suffix.lower() not in FIGURE_SUFFIXES:
        raise InputError(f"{path}: a figure must be one of {' '.join(FIGURE_SUFFIXES)}")


def _brightened(snapshot: np.ndarray) -> np.ndarray:
    return (snapshot / max(np.percentile(snapshot, 99.9), 1e-12)).clip(0, 1)


def save_page(path: PathLike, snapshot: np.ndarray, frames: np.ndarray, deviation: np.ndarray | None) -> None:
    """One snapshot, some of its frames, their uncertainty, and the uncertainty binarised at its mean."""
    shown = np.unique(np.linspace(0, len(frames) - 1, COLUMNS).round().astype(int))
    rows, aspect = 1 if deviation is None else 3, min(frames.shape[1] / frames.shape[2], 2)
    figure = Figure(figsize=(2.3 * (len(shown) + 1), (2.2 * aspect + 0.3) * rows), layout="constrained")
    axes = figure.subplots(rows, len(shown) + 1, squeeze=False)

    def show(row: int, column: int, picture: np.ndarray, title: str, top: float = 1, colours: str = "gray") -> None:
        axes[row, column].imshow(picture, cmap=colours, vmin=0, vmax=top)
        axes[row, column].set_title(title, fontsize=10)

    show(0, 0, _brightened(snapshot), "snapshot")
    for column, number in enumerate(shown, 1):
        show(0, column, frames[number].clip(0, 1), f"frame {number + 1} of {len(frames)}")
    if deviation is not None:
        deviation = deviation.mean(-1) if deviation.ndim == 4 else deviation
        top, mean = float(np.percentile(deviation, 99.5)), deviation.mean()
        for column, number in enumerate(shown, 1):
            show(1, column, deviation[number], "predicted deviation", top, "magma")
            show(2, column, deviation[number] > mean, "above its mean")
        figure.colorbar(axes[1, 1].images[0], axes[1, 0].inset_axes((0.85, 0, 0.07, 1)), location="left")
    for panel in axes.flat:
        panel.set_axis_off()
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=130)


def side_by_side(snapshots: np.ndarray, truth: np.ndarray, frames: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """A colour video in [0, 1] of four captioned panels, from grey snapshots (n, h, w) and videos (n·t, h, w)."""
    heat = colormaps["magma"](deviation / np.percentile(deviation, 99.5))[..., :3]
    held = np.repeat(_brightened(snapshots), len(truth) // len(snapshots), 0)
    return _captioned({"snapshot": held, "truth": truth, "reconstruction": frames, "uncertainty": heat})


def _captioned(panels: Mapping[str, np.ndarray]) -> np.ndarray:
    columns = []
    for caption, video in panels.items():
        colour = video if video.ndim == 4 else np.repeat(video[..., None], 3, -1)
        strip = Image.new("RGB", (video.shape[2], CAPTION_HEIGHT), "white")
        centre = (strip.width / 2, strip.height / 2)
        ImageDraw.Draw(strip).text(centre, caption, "black", ImageFont.load_default(15), anchor="mm")
        strips = np.broadcast_to(np.asarray(strip) / 255, (len(video), CAPTION_HEIGHT, video.shape[2], 3))
        column = np.concatenate([strips, colour.clip(0, 1)], 1)
        columns.append(np.pad(column, [(0, 0), (0, 0), (GAP // 2, GAP // 2), (0, 0)], constant_values=1))
    return np.concatenate(columns, 2).astype(np.float32)
