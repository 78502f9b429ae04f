"""What several commands do with their parsed arguments."""

import dataclasses
import runpy
from argparse import Namespace
from pathlib import Path
from typing import Any

from sci_jax.atomic import with_contents
from sci_jax.errors import InputError
from sci_jax.inference import Options
from sci_jax.io.capture import Capture, read_capture
from sci_jax.io.contents import split_spec
from sci_jax.models.weights import SHIPPED

_FILE_ARGUMENTS = ("input", "mask", "weights", "plugin", "dark", "white", "bad_pixels", "clips")


def input_files(arguments: Namespace) -> list[Path]:
    """Everything that the command may read, so that no output replaces it."""
    given = (getattr(arguments, name, None) for name in _FILE_ARGUMENTS)
    return with_contents([SHIPPED, *(split_spec(spec)[0] for spec in given if isinstance(spec, str))])


def load_plugin(arguments: Namespace) -> None:
    if arguments.plugin:
        if not Path(arguments.plugin).is_file():
            raise InputError(f"{arguments.plugin}: no such file")
        runpy.run_path(arguments.plugin)


def given_options(arguments: Namespace) -> dict[str, Any]:
    given = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(Options)}
    return {name: value for name, value in given.items() if value is not None}


def open_capture(arguments: Namespace) -> tuple[Capture, dict[str, Any]]:
    """The capture, and the options: those that its file holds, under those given."""
    options = given_options(arguments)
    reading = {name: options.pop(name, None) for name in ("mask_frames", "shear")}
    reading |= {"time_axis": arguments.time_axis, "channels": arguments.channels}
    capture = read_capture(arguments.input, arguments.mask, **reading)
    return capture, capture.options | options
