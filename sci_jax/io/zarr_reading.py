"""Zarr stores as variables. OME-Zarr images, of version 0.4 or 0.5, come at full size with their axes and units."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sci_jax.errors import InputError, import_extra
from sci_jax.io.formats import is_zarr_store
from sci_jax.io.variable import Variable, split_channels
from sci_jax.io.zarr_writing import OWN_KEY
from sci_jax.units import MICROMETRES, SECONDS, Units, known_quantity, square_pixel


def _array(path: Path, name: str, array: Any, is_own: bool) -> Variable:
    stated = array.metadata.to_dict()
    if "pickle" in json.dumps([stated.get(key) for key in ("codecs", "compressor", "filters")], default=str):
        raise InputError(f"{path}: {name or 'its array'} is stored as a pickle, which can run code and is never read")
    written = array.nchunks_initialized / max(array.nchunks, 1)
    if is_own and written < 1:
        raise InputError(f"{path}: only {written:.0%} of {name} is there; copy the whole store again")
    flaws = (f"only {written:.0%} of its chunks were written, and the rest read as blank",) if written < 1 else ()
    return Variable(path, name, array.shape, array.dtype, array.__getitem__, flaws=flaws)


def _units(image: dict[str, Any], letters: str) -> Units:
    changes = image["datasets"][0].get("coordinateTransformations", []) + image.get("coordinateTransformations", [])
    steps = np.prod([np.ones(len(letters)), *(change["scale"] for change in changes if "scale" in change)], 0)
    stated = {letter: (steps[at], image["axes"][at].get("unit")) for at, letter in enumerate(letters)}
    sides = (known_quantity(*stated[letter], MICROMETRES) for letter in "wh")
    interval = known_quantity(*stated["t"], SECONDS) if "t" in stated else None
    return Units(snapshot_interval=interval, pixel_size=square_pixel(image.get("name", "the image"), *sides))


def _image(variable: Variable, image: dict[str, Any]) -> list[Variable]:
    """Planes in depth count as times, unless there are times too. So do channels that are not three colours."""
    kinds = [{"time": "t", "space": "z"}.get(axis.get("type"), "c") for axis in image["axes"][:-2]]
    letters = "".join(kinds) + "hw"
    long = {letter: side for letter, side in zip(kinds, variable.shape, strict=False) if side > 1}
    units = _units(image, letters)
    variable = dataclasses.replace(variable, units=units if "t" in long else Units(pixel_size=units.pixel_size))
    if "t" in long and "z" in long:
        raise InputError(f"{variable}: has both times and planes in depth; save one plane")
    if long.keys() == {"c"} and (long["c"] != 3 or "t" not in letters):
        as_times = letters.replace("c", "t")
        return [dataclasses.replace(variable, axes=f"{as_times}|{letters}" if long["c"] == 3 else as_times)]
    variable = dataclasses.replace(variable, axes=letters.replace("z", "t"))
    return [variable] if long.get("c", 3) == 3 else split_channels(variable)


def _variables(path: Path, name: str, node: Any, is_own: bool) -> Iterator[Variable]:
    if not hasattr(node, "members"):
        if node.dtype.kind in "buifc":
            yield _array(path, name, node, is_own)
        return
    levels = set[str]()
    for image in node.attrs.get("ome", node.attrs).get("multiscales", [])[:1]:
        levels = {level["path"].split("/")[0] for level in image["datasets"]}
        own_name = image["name"] if is_own else name
        yield from _image(_array(path, own_name, node[image["datasets"][0]["path"]], is_own), image)
    for key, member in sorted(node.members()):
        if key not in levels and key != "labels":
            yield from _variables(path, f"{name}/{key}".lstrip("/"), member, is_own)


def open_zarr(path: Path) -> list[Variable]:
    if not is_zarr_store(path):
        raise InputError(f"{path}: is not a whole Zarr store; its run has not finished, or a copy left files out")
    root = import_extra("zarr", "zarr").open(str(path), mode="r")
    texts = root.attrs.get(OWN_KEY)
    found = list(_variables(path, "", root, texts is not None))
    for name, text in (texts or {}).items():
        found.append(Variable(path, name, (), np.dtype("U"), lambda index, text=text: text))  # type: ignore[misc]
    return found
