"""What several commands do with their parsed arguments."""

import dataclasses
import runpy
from argparse import Namespace
from pathlib import Path
from typing import Any

from sci_jax.errors import InputError
from sci_jax.inference import Options
from sci_jax.io.capture import Capture, read_capture
from sci_jax.io.contents import split_spec
from sci_jax.models.weights import SHIPPED

_FILE_ARGUMENTS = ("input", "mask", "weights", "plugin", "dark", "bad_pixels", "clips")


def input_files(arguments: Namespace) -> list[Path]:
    """Everything that the command may read, so that no output replaces it."""
    given = (getattr(arguments, name, None) for name in _FILE_ARGUMENTS)
    paths = [SHIPPED, *(split_spec(spec)[0] for spec in given if isinstance(spec, str))]
    return paths + [file for path in paths if path.is_dir() for file in path.iterdir()]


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
    capture = read_capture(arguments.input, arguments.mask, time_axis=arguments.time_axis, channels=arguments.channels)
    return capture, capture.options | given_options(arguments)
