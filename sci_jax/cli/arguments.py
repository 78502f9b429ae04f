"""What several commands do with their parsed arguments."""

import runpy
from argparse import Namespace
from pathlib import Path

from sci_jax.errors import InputError
from sci_jax.io.capture import Capture, read_capture
from sci_jax.io.inputs import files_read
from sci_jax.models.weights import SHIPPED
from sci_jax.options import CaptureOptions, FileOptions, Group, checked, only

_FILE_ARGUMENTS = ("input", "mask", "weights", "plugin", "dark", "white", "bad_pixels", "clips")


def input_files(arguments: Namespace) -> list[Path]:
    """Everything that the command may read, so that no output replaces it."""
    return files_read([SHIPPED.parent, *(getattr(arguments, name, None) for name in _FILE_ARGUMENTS)])


def load_plugin(arguments: Namespace) -> None:
    if arguments.plugin:
        if not Path(arguments.plugin).is_file():
            raise InputError(f"{arguments.plugin}: no such file")
        runpy.run_path(arguments.plugin)


def flags_of(group: type[Group], arguments: Namespace) -> Group:
    """Every option of the group, checked. The namespace holds only those that were given."""
    return checked(group, only(group, vars(arguments)))


def open_capture(arguments: Namespace) -> tuple[Capture, FileOptions]:
    """The capture, and the options that its reading has not used up."""
    reading = only(CaptureOptions, vars(arguments))
    others = {name: value for name, value in vars(arguments).items() if name not in reading}
    options = checked(FileOptions, only(FileOptions, others))
    return read_capture(arguments.input, arguments.mask, **reading), options
