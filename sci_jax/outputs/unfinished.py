"""The folder beside an output that holds a run's frames until they are written, so that a stopped run can go on."""

import contextlib
import dataclasses
import glob
import hashlib
import json
import math
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from sci_jax.atomic import PathLike, nearest_folder, write_errors, write_json
from sci_jax.errors import InputError
from sci_jax.inference import Reconstruction
from sci_jax.io.spool import Spool

SAVE_SECONDS = 2.0
TALLY_NAME = "tally.json"


@dataclasses.dataclass
class Tally:
    done: int = 0  # snapshots
    residual: float = 0.0
    white: float = 0.0
    shapes: dict[str, list[int]] = dataclasses.field(default_factory=dict)  # of each spool
    tile_voxels: int = 0  # they follow the free memory, and a run keeps those that it began with

    def add(self, result: Reconstruction) -> None:
        self.done += 1
        self.residual = max(self.residual, result.residual)
        self.white = max(self.white, result.white)


class Unfinished:
    def __init__(self, output: Path, folder: Path) -> None:
        self.folder = folder
        self._saved_at = time.monotonic()
        self.tally = self._saved_tally()
        self.frames = Spool(output, folder / "frames", tuple(self.tally.shapes.get("frames", [0])))
        self.deviations = Spool(output, folder / "deviations", tuple(self.tally.shapes.get("deviations", [0])))

    def _saved_tally(self) -> Tally:
        """A new one, unless the folder holds all that its tally promises."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            tally = Tally(**json.loads((self.folder / TALLY_NAME).read_bytes()))
            if all((self.folder / name).stat().st_size >= 4 * math.prod(s) for name, s in tally.shapes.items()):
                return tally
        (self.folder / TALLY_NAME).unlink(missing_ok=True)
        return Tally()

    def add(self, result: Reconstruction, keep_uncertainty: bool) -> None:
        self.frames.extend(result.frames)
        if keep_uncertainty and result.uncertainty is not None:
            self.deviations.extend(result.uncertainty)
        self.tally.shapes = {"frames": list(self.frames.shape), "deviations": list(self.deviations.shape)}
        self.tally.add(result)
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        with write_errors(self.frames.output):
            for spool in (self.frames, self.deviations):
                os.fsync(spool.file.fileno())
        write_json(self.folder / TALLY_NAME, dataclasses.asdict(self.tally))
        self._saved_at = time.monotonic()

    def close(self) -> None:
        self.frames.close()
        self.deviations.close()


def _lock(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / "lock", timeout=0)


def _remove_if_idle(folder: Path) -> None:
    with contextlib.suppress(filelock.Timeout, OSError):
        with _lock(folder):
            pass
        shutil.rmtree(folder)


@contextlib.contextmanager
def work_folder(output: PathLike, asked: str, inputs: str) -> Iterator[Path]:
    """Two digests name the work. A finished run removes what was `asked` alike of older `inputs`, and nothing else."""
    output = Path(output).absolute()
    parent = nearest_folder(output)
    prefix = f"{output.name[:50]}.unfinished-{digest(os.fsencode(output), asked.encode())[:8]}"
    folder = parent / f"{prefix}{inputs[:12]}"
    try:
        with write_errors(output):
            folder.mkdir(exist_ok=True)
        with _lock(folder):
            yield folder
    except filelock.Timeout:
        raise InputError(f"{output}: another run is making this output") from None
    except BaseException:
        if not any(folder.glob(f"*{TALLY_NAME}")):
            _remove_if_idle(folder)
        raise
    for leftover in parent.glob(f"{glob.escape(prefix)}*"):
        _remove_if_idle(leftover)


def digest(*parts: bytes | memoryview) -> str:
    whole = hashlib.sha256()
    for part in parts:
        whole.update(hashlib.sha256(part).digest())
    return whole.hexdigest()
