"""The `sci-jax` command. Parsing imports no array library, so that `--help` is quick."""

import gc
import importlib
from collections.abc import Sequence
from types import ModuleType

from sci_jax.cli.parser import build_parser
from sci_jax.cli.reporting import run_command


def _import_command(name: str) -> ModuleType:
    """What imports make lasts until the end, so searching it for garbage would only delay the start and the exit."""
    if gc.get_freeze_count() or not gc.isenabled():  # a second call, or a program that manages this itself
        return importlib.import_module(name)
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    return run_command(lambda: _import_command(f"sci_jax.cli.commands.{arguments.command}").run(arguments))
