"""Traced functions on disk. JAX finds a compiled program only by tracing it again, which takes about a second."""

import contextlib
import contextvars
import hashlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import platformdirs

from sci_jax.atomic import atomic_path
from sci_jax.errors import InputError

KEPT_TRACES = 200
_PACKAGE = Path(__file__).parent.parent
_enabled = contextvars.ContextVar("keeps_traces", default=False)


@contextlib.contextmanager
def keeping_traces(enabled: bool = True) -> Iterator[None]:
    """Only for code that is as its files have it: a plugin or a patched constant would not change the key."""
    token = _enabled.set(enabled)
    try:
        yield
    finally:
        _enabled.reset(token)


def _entry(identity: str, arguments: Any) -> Path:
    import flax

    source = [file.read_bytes() for part in ("physics", "models", "inference") for file in _files(part)]
    settings = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
    rest = repr((identity, arguments, settings, jax.__version__, flax.__version__, jax.default_backend()))
    key = hashlib.sha256(b"".join([*source, rest.encode()])).hexdigest()
    return platformdirs.user_cache_path("sci-jax") / "traced" / key


def _files(part: str) -> list[Path]:
    return sorted((_PACKAGE / part).glob("*.py"))


def _store(entry: Path, program: bytes) -> None:
    with contextlib.suppress(InputError, OSError):  # a cache that cannot be written only costs time
        with atomic_path(entry) as draft:
            draft.write_bytes(hashlib.sha256(program).digest() + program)
        for old in sorted(entry.parent.glob("[!.]*"), key=os.path.getmtime)[:-KEPT_TRACES]:
            old.unlink()


def traced(function: Callable[..., Any], identity: str, *arguments: Any) -> Callable[..., Any]:
    """`function`, for arguments of these shapes. `identity` holds all the settings that it depends on."""
    if not _enabled.get():
        return function
    entry, stored = _entry(identity, arguments), b""
    with contextlib.suppress(OSError):
        stored = entry.read_bytes()
    checksum, program = stored[:32], stored[32:]
    leaves, structure = jax.tree.flatten(arguments)
    if hashlib.sha256(program).digest() != checksum:
        flat = jax.jit(lambda *leaves: function(*jax.tree.unflatten(structure, leaves)))
        _store(entry, program := bytes(jax.export.export(flat)(*leaves).serialize()))
    call = jax.export.deserialize(bytearray(program)).call
    return lambda *given: call(*jax.tree.leaves(given))
