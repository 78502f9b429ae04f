"""What the package tells its user."""

import contextlib
import importlib
import warnings
from collections.abc import Iterator
from typing import Any


class InputError(ValueError):
    """A mistake the user can mend. Commands print its message and exit with status 2."""


class CaptureWarning(UserWarning):
    """The work goes on, but its result may not be what the user expects."""


def warn(message: str) -> None:
    warnings.warn(message, CaptureWarning, stacklevel=3)


@contextlib.contextmanager
def about(source: object) -> Iterator[None]:
    """Name `source` in errors from code that sees only arrays."""
    try:
        yield
    except InputError as error:
        if str(source) in str(error):
            raise
        raise InputError(f"{source}: {error}") from error


def import_extra(module: str, extra: str) -> Any:
    """A library that only an optional extra installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        advice = f"add the extra {extra}, as pip install '.[{extra}]' does in a clone"
        raise InputError(f"this needs the library {error.name}; {advice}") from error
