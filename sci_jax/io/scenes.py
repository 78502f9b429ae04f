"""True frames, to simulate a camera with or to score against."""

import dataclasses

import numpy as np

from sci_jax import physics
from sci_jax.atomic import PathLike
from sci_jax.errors import InputError, about, warn
from sci_jax.io import layout
from sci_jax.io.capture import find_bayer_pattern, find_mask, load_mask
from sci_jax.io.contents import Contents
from sci_jax.io.layout import Stack
from sci_jax.limits import WHITE_LEVELS
from sci_jax.physics.masks import checked_values


@dataclasses.dataclass(frozen=True)
class Scene:
    """Whole snapshots' worth of frames in [0, 1], and the mask to expose them through."""

    frames: np.ndarray  # what the sensor sees: grey, three channels, or a mosaic
    mask: np.ndarray
    bayer: str | None = None
    rgb: np.ndarray | None = None  # the colour frames behind a mosaic, if known


def white_level(frames: Stack) -> float:
    """The value of white: 255 for bytes that pass 1, else the least usual level that holds the frames."""
    peak = 0.0
    with about(frames.variable):
        for number in range(len(frames)):
            peak = max(peak, float(checked_values(frames[number], "the video").max()))
            if peak > 1 and frames.variable.dtype == np.uint8:
                return 255.0
    # Resampled frames overshoot a little.
    return next((float(white) for white in WHITE_LEVELS if peak <= 1.25 * white), peak)


def read_video(spec: PathLike, *, time_axis: str = "auto") -> Stack:
    """Frames from a video file, a folder of images or an array file."""
    return layout.stack_alone(Contents.open(spec).require("truth"), time_axis, colour=True)


def read_scene(
    spec: PathLike, mask: PathLike | None = None, *, time_axis: str = "auto", bayer: str | None = None
) -> Scene:
    """The true frames in `FILE[:NAME]`, with the mask beside them or in another file."""
    contents = Contents.open(spec)
    variable = contents.require("truth")
    mask_variable, mask_contents = find_mask(contents, mask, variable)
    mask_stack = layout.mask_for(mask_variable, variable, time_axis)
    mask_values, truth = load_mask(mask_stack), layout.video_of_size(variable, mask_stack.size, time_axis)
    if truth is None or len(truth) < len(mask_stack):
        raise InputError(f"{variable}: {variable.describe()} has fewer frames than the mask's {len(mask_stack)}")
    if spare := len(truth) % len(mask_stack):
        warn(f"{variable}: the last {spare} frames do not fill a snapshot and are left out")

    def load(stack: Stack) -> np.ndarray:
        with about(stack.variable):
            return checked_values(stack.read()[: len(stack) - spare], "the video") / np.float32(white_level(stack))

    frames, bayer = load(truth), bayer or find_bayer_pattern(contents, mask_contents)
    if not (bayer and truth.colour):
        return Scene(frames, mask_values, bayer)
    others = (layout.video_of_size(other, truth.size, time_axis) for other in contents.candidates("truth"))
    stored = next((other for other in others if other and other.shape == truth.shape[:3]), None)
    if stored is None:
        return Scene(physics.mosaic(frames, bayer), mask_values, bayer, frames)
    # A stored mosaic tells whether the colour frames came from OpenCV, with blue first.
    mosaic = load(stored)
    rgb = min(frames, frames[..., ::-1], key=lambda colour: np.abs(physics.mosaic(colour, bayer) - mosaic).sum())
    return Scene(mosaic, mask_values, bayer, rgb)
