"""Image files, folders of them, and video files, a frame at a time. Colour is RGB."""

import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from sci_jax.errors import InputError, warn
from sci_jax.limits import MAX_SIDE
from sci_jax.signatures import check_readable

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".tif", ".tiff")
VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".gif")

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # its failures become our own messages


def natural_key(name: str) -> list[tuple[int, int | str]]:
    """Sorts frame2 before frame10."""
    return [(0, int(part)) if part.isdecimal() else (1, part.lower()) for part in re.split(r"(\d+)", name)]


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    files = (path for path in folder.iterdir() if path.suffix.lower() in suffixes and not path.name.startswith("."))
    return sorted((path for path in files if not path.is_dir()), key=lambda path: natural_key(path.stem))


def read_image(path: Path) -> np.ndarray:
    """(height, width[, 3]) in the file's own type. Alpha is dropped."""
    check_readable(path)
    try:
        with Image.open(path) as header:  # Pillow gives the size without decoding, but reads 16-bit colour as 8-bit
            if max(header.size) > MAX_SIDE:
                raise InputError(f"{path}: is {header.height}x{header.width}; the limit is {MAX_SIDE} pixels a side")
            header.verify()
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not a whole image ({error})") from error
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise InputError(f"{path}: not a whole image")
    return image[..., 2::-1] if image.ndim == 3 else image


def iter_video(path: Path) -> Iterator[np.ndarray]:
    """The frames of a video file, as (height, width, 3) bytes."""
    check_readable(path)
    video, count = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG), 0
    try:
        declared = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
        while (frame := video.read()[1]) is not None:
            count += 1
            yield frame[..., ::-1]
    finally:
        video.release()
    if not count:
        raise InputError(f"{path}: not a readable video; it is cut short or its codec is unknown")
    if count < 0.9 * declared - 1:  # some containers only estimate their length
        warn(f"{path}: declares {declared} frames, but only {count} could be read")


def iter_folder(folder: Path) -> Iterator[np.ndarray]:
    """The images of a folder in natural order, all of one size."""
    shape = None
    for path in list_files(folder, IMAGE_SUFFIXES):
        image = read_image(path)
        shape = shape or image.shape[:2]
        if image.shape[:2] != shape:
            raise InputError(f"{path}: is {image.shape[:2]}, but the frames before it are {shape}")
        yield image


def to_grey(image: np.ndarray) -> np.ndarray:
    """Luma, by the weights of ITU-R BT.601."""
    return cv2.cvtColor(np.ascontiguousarray(image), cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def crop_to(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The middle of a picture, enlarged first if it is too small."""
    if (zoom := max(size[0] / image.shape[0], size[1] / image.shape[1])) > 1:
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC).clip(0, 1)
    top, left = ((have - want) // 2 for have, want in zip(image.shape[:2], size, strict=True))
    return image[top : top + size[0], left : left + size[1]]
