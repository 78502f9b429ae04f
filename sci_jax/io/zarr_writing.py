"""OME-Zarr 0.5. The first array is the store's own image, and each other one is an image inside it.

The arrays are made and filled first, by any number of processes. Only `finish` makes the folder a store.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sci_jax.errors import import_extra
from sci_jax.io.spool import FrameSource
from sci_jax.types import Shape
from sci_jax.units import recorded_times

OWN_KEY = "sci_jax"  # the attribute that holds the texts
CHUNK_SIDE = 1024
COLOURS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


class ZarrVideo:
    """Frames (t, h, w[, 3]), stored with colour before height as the format asks."""

    def __init__(self, image: Path) -> None:
        zarr = import_extra("zarr", "zarr")
        # Blank chunks are written too, so that a missing one always means a loss.
        self.array = zarr.open_array(str(image / "0"), mode="r+").with_config({"write_empty_chunks": True})
        count, *colour, height, width = self.array.shape
        self.shape = (count, height, width, *colour)

    @classmethod
    def create(cls, image: Path, shape: Shape, frames_in_chunk: int = 1) -> "ZarrVideo":
        count, height, width, *colour = shape
        import_extra("zarr", "zarr").create_array(
            str(image / "0"),
            shape=(count, *colour, height, width),
            chunks=(frames_in_chunk, *colour, min(height, CHUNK_SIDE), min(width, CHUNK_SIDE)),
            dtype="float32",
            fill_value=np.nan,
            dimension_names=list("tcyx" if colour else "tyx"),
            overwrite=True,
        )
        return cls(image)

    def write(self, first: int, frames: np.ndarray) -> None:
        self.array[first : first + len(frames)] = np.moveaxis(frames, -1, 1) if frames.ndim == 4 else frames

    def __getitem__(self, number: int) -> np.ndarray:
        frame = self.array[number]
        return np.moveaxis(frame, 0, -1) if frame.ndim == 3 else frame

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(self.shape[0]))


def _axes(record: Mapping[str, Any], in_colour: bool) -> list[tuple[dict[str, str], float, float]]:
    """Each with its step and its start. Uneven times get no unit, since the format knows only even steps."""
    times = recorded_times(record)
    time: tuple[dict[str, str], float, float] = {"name": "t", "type": "time"}, 1.0, 0.0
    if times and np.allclose(np.diff(times), record["frame_interval"], 1e-3, 0):
        time = time[0] | {"unit": "second"}, record["frame_interval"], times[0]
    axes = [time, ({"name": "c", "type": "channel"}, 1.0, 0.0)] if in_colour else [time]
    size = record.get("pixel_size")
    left, top, *_ = record.get("roi") or (0, 0)
    for name, start in (("y", top), ("x", left)):
        axis = {"name": name, "type": "space"} | ({"unit": "micrometer"} if size else {})
        axes.append((axis, size or 1.0, start * (size or 1.0)))
    return axes


def _image_attributes(name: str, record: Mapping[str, Any], in_colour: bool) -> dict[str, Any]:
    axes, steps, starts = map(list, zip(*_axes(record, in_colour), strict=True))
    placement = [{"type": "scale", "scale": steps}, {"type": "translation", "translation": starts}]
    levels = [{"path": "0", "coordinateTransformations": placement}]
    attributes: dict[str, Any] = {"version": "0.5", "multiscales": [{"name": name, "axes": axes, "datasets": levels}]}
    if name == "frames" and "white" in record:
        window = {"min": 0.0, "start": 0.0, "max": record["white"], "end": record["white"]}
        colours = COLOURS if in_colour else {name: "FFFFFF"}
        channels = [
            {"label": label, "color": code, "window": window, "active": True} for label, code in colours.items()
        ]
        attributes["omero"] = {"channels": channels}
    return {"ome": attributes}


def image_folders(store: Path, names: list[str]) -> dict[str, Path]:
    return {name: store / name if number else store for number, name in enumerate(names)}


def finish(store: Path, names: list[str], texts: Mapping[str, str]) -> None:
    record = json.loads(texts.get("record", "{}"))
    for name, folder in reversed(image_folders(store, names).items()):
        attributes = _image_attributes(name, record, len(ZarrVideo(folder).shape) == 4)
        if folder == store:
            attributes[OWN_KEY] = dict(texts)
        import_extra("zarr", "zarr").open_group(str(folder), mode="a", zarr_format=3, attributes=attributes)


def write_zarr(path: Path, arrays: Mapping[str, FrameSource], texts: Mapping[str, str]) -> None:
    for name, folder in image_folders(path, list(arrays)).items():
        is_one_picture = len(arrays[name].shape) == 2
        frames = np.asarray(arrays[name])[None] if is_one_picture else arrays[name]
        video = ZarrVideo.create(folder, frames.shape)
        for number, frame in enumerate(frames):
            video.write(number, frame[None])
    finish(path, list(arrays), texts)
