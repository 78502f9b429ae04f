"""A capture or a result as napari's layers. A picture is read when it is shown."""

import contextlib
import dataclasses
import json
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask.array
import numpy as np

from sci_jax.io import layout
from sci_jax.io.capture import read_capture
from sci_jax.io.contents import Contents
from sci_jax.io.layout import Stack
from sci_jax.outputs.video import UNCERTAINTY_WHITE, video_paths
from sci_jax.units import Units
from sci_jax.viewer.placement import UNCERTAINTY_STYLE, placement, result_placement

MIDDLE = 0.499  # of an exposure; napari shows the nearest snapshot, which is then the right one for every frame
Layer = tuple[Any, dict[str, Any], str]


def _lazy(stack: Stack) -> dask.array.Array:
    reading = threading.Lock()  # a file has one position

    def picture(block_id: tuple[int, ...]) -> np.ndarray:
        with reading:
            return stack[block_id[0]][None].astype(np.float32)

    chunks = ((1,) * len(stack), *((side,) for side in stack.shape[1:]))
    like = np.empty((0,) * len(chunks), np.float32)
    return dask.array.map_blocks(picture, chunks=chunks, meta=like, name=f"sci-jax-{uuid.uuid4()}")


def _layer(stack: Stack, name: str, where: dict[str, Any], white: float | None = None, **style: Any) -> Layer:
    """Given its limits, napari need not read the rest to find them."""
    first = stack[0]
    low, high = (0, white) if white else np.nanpercentile(first.astype(np.float32), [0.1, 99.9]).tolist()
    limits = low, high if high > low else low + 1
    return _lazy(stack), {"name": name, "rgb": stack.colour, "contrast_limits": limits, **where, **style}, "image"


def snapshot_layer(snapshots: Stack, units: Units) -> Layer:
    return _layer(snapshots, "snapshots", placement(units, first=MIDDLE))


def _record(contents: Contents) -> dict[str, Any]:
    """Empty unless the file is a result that says which part it is."""
    stored = contents.named("record")
    text = stored.text(most_letters=2**20) if stored else contents.variables[0].note
    with contextlib.suppress(ValueError, TypeError):
        return record if "snapshot_range" in (record := json.loads(text)) else {}
    return {}


def _result_layers(contents: Contents, record: dict[str, Any]) -> list[Layer]:
    def video(variable: Any) -> Stack:
        stored = ("hwct" if record["colour"] else "hwt") if variable.from_matlab else "thwc"[: len(variable.shape)]
        return Stack.readings(dataclasses.replace(variable, axes=variable.axes or stored))[0]

    where = result_placement(record)
    white = record.get("white", 1.0)
    layers = [_layer(video(contents.require("truth")), "frames", where, white)]
    deviations = contents.named("uncertainty")
    *_, beside = video_paths(contents.path, uncertainty=True)
    if deviations is None and Path(beside) != contents.path and Path(beside).exists():
        deviations = Contents.open(beside).require("truth")
    if deviations:
        style = {"visible": False} if record["colour"] else UNCERTAINTY_STYLE
        layers.append(_layer(video(deviations), "uncertainty", where, UNCERTAINTY_WHITE * white, **style))
    return layers


def read_layers(path: str) -> list[Layer]:
    contents = Contents.open(path)
    if contents.variables and (record := _record(contents)):
        return _result_layers(contents, record)
    if contents.candidates("mask") and contents.candidates("measurement"):
        snapshots = read_capture(path).snapshots
    else:
        snapshots = layout.picture_or_stack(contents.require("measurement"), colour=True)
    return [snapshot_layer(snapshots, snapshots.variable.units)]


def reader_for(path: str | list[str]) -> Callable[[str], list[Layer]] | None:
    """napari's question of whether we can read this."""
    return read_layers if isinstance(path, str) else None
