"""Images, folders of images and videos as variables."""

from pathlib import Path

import numpy as np

from sci_jax.errors import InputError
from sci_jax.io import pictures
from sci_jax.io.folders import list_series
from sci_jax.io.tiffs import open_tiff
from sci_jax.io.variable import Variable, decoding, picture_stack, stacked


def _open_video(path: Path) -> Variable:
    from sci_jax.io.videos import read_frames

    frames = read_frames(path)
    shape = (len(frames), *frames[0].shape)
    return Variable(path, "", shape, frames[0].dtype, stacked(len(frames), frames.__getitem__), "thwc"[: len(shape)])


def _read_picture(path: Path) -> np.ndarray:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return pictures.read_image(path)
    with decoding(path):
        first, *others = open_tiff(path)
    picture = first.read().squeeze()
    if others or picture.shape[2:] not in ((), (3,)):
        raise InputError(f"{path}: holds a stack; each file of a folder must be one picture")
    return picture


def open_pictures(path: Path) -> Variable:
    """A video, an image or a folder of images."""
    if path.is_dir():
        files = list_series(path, pictures.IMAGE_SUFFIXES)
        return picture_stack(path, "", len(files), lambda n: _read_picture(files[n]), lambda n: files[n].name)
    if path.suffix.lower() not in pictures.IMAGE_SUFFIXES + pictures.VIDEO_SUFFIXES:
        raise InputError(f"{path}: unknown format; expected mat, h5, npy, npz, tif, png, a video or a folder of images")
    if path.suffix.lower() in pictures.VIDEO_SUFFIXES or pictures.is_animated(path):
        return _open_video(path)
    return picture_stack(path, "", 1, lambda number: pictures.read_image(path))
