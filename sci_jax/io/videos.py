"""Video files and animated pictures, at their own bit depth."""

from pathlib import Path
from typing import Any

import av
import numpy as np

from sci_jax.errors import InputError, warn
from sci_jax.limits import check_loadable


def _luma(frame: Any, bits: int) -> np.ndarray | None:
    """The brightness of a YUV frame that has no colour, which a conversion to RGB would round."""
    kind = np.dtype(np.uint8 if bits == 8 else ">u2" if frame.format.is_big_endian else "<u2")
    luma, *chroma = (
        np.frombuffer(plane, kind).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes[:3]
    )
    if any((plane != 2 ** (bits - 1)).any() for plane in chroma):
        return None
    if frame.color_range == av.video.reformatter.ColorRange.JPEG or frame.format.name.startswith("yuvj"):
        return luma.astype(kind.newbyteorder("="))
    stretched = (luma / 2 ** (bits - 8) - 16) / 219 * (2**bits - 1)
    return stretched.round().clip(0, 2**bits - 1).astype(kind.newbyteorder("="))


def _picture(frame: Any) -> np.ndarray:
    name, bits = frame.format.name, max(part.bits for part in frame.format.components)
    if name.startswith(("gray", "gbrp", "rgb48", "bayer")):
        return frame.to_ndarray()
    if name.startswith("yuv") and frame.format.is_planar and (luma := _luma(frame, bits)) is not None:
        return luma[..., None].repeat(3, -1)  # other frames may have colour
    if bits <= 8:
        return frame.to_ndarray(format="rgb24")
    return frame.to_ndarray(format="rgb48le") >> (16 - bits)


def read_frames(path: Path) -> list[np.ndarray]:
    """Each as (height, width[, 3]), turned as a player would show it."""
    frames: list[np.ndarray] = []
    with path.open("rb") as file, av.open(file, "r") as container:
        declared = container.streams.video[0].frames
        for frame in container.decode(video=0):
            check_loadable(
                str(path), (len(frames) + 1, frame.height, frame.width), frames[0][0, 0].nbytes if frames else 1
            )
            frames.append(np.rot90(_picture(frame), round(frame.rotation / 90)))
    if not frames:
        raise InputError(f"{path}: not a readable video; it is cut short or its codec is unknown")
    if len(frames) < 0.9 * declared - 1:  # an edit list may leave out a few
        warn(f"{path}: declares {declared} frames, but only {len(frames)} could be read")
    if frames[0].ndim == 3 and all((frame == frame[..., :1]).all() for frame in frames):
        return [frame[..., 0] for frame in frames]
    return frames
