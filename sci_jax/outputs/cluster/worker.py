"""What a Dask worker does: it opens the recording itself, solves a range of snapshots, and writes their frames."""

import copy
import dataclasses
import functools
import os
import threading
import time
import warnings
from pathlib import Path

import jax
import numpy as np
from distributed import Worker, WorkerPlugin, get_worker

import sci_jax
from sci_jax.errors import CaptureWarning, InputError
from sci_jax.inference import Reconstructor, enable_compilation_cache
from sci_jax.inference.calibrated_capture import CalibratedCapture
from sci_jax.inference.methods import weights_files
from sci_jax.io.contents import Contents
from sci_jax.io.layout import Stack
from sci_jax.machine import keep_freed_memory
from sci_jax.options import Options
from sci_jax.outputs.cluster.folder import SharedFolder
from sci_jax.outputs.unfinished import SAVE_SECONDS, digest
from sci_jax.outputs.video import NO_UNCERTAINTY

_ONE_AT_A_TIME = threading.Lock()  # a range already uses all of a worker's cores


def versions(options: Options) -> dict[str, str]:
    """All that must be alike on every machine. Two commits may share a version number, so the code counts."""
    files = [file for file in sorted(Path(sci_jax.__file__).parent.rglob("*.py")) if file.parent.name != "configs"]
    code = digest(*(file.read_text("utf-8").encode() for file in files))
    weights = map(Path, weights_files(options))
    digests = [digest(file.read_bytes())[:8] if file.is_file() else f"none at {file}" for file in weights]
    return {
        "version of sci-jax": f"{sci_jax.__version__} ({code[:8]})",
        "version of JAX": jax.__version__,
        "set of weights": " and ".join(digests),
    }


def check_versions(expected: dict[str, str], options: Options, dask_worker: Worker) -> None:
    for what, found in versions(options).items():
        if found != expected[what]:
            where = f"worker {dask_worker.name} at {dask_worker.address}"
            raise InputError(f"{where} has another {what}: {found}, where this machine has {expected[what]}")


def _first_snapshot(capture: CalibratedCapture) -> str:
    return digest(np.ascontiguousarray(capture.snapshot(0)).data)


@dataclasses.dataclass(eq=False)
class Plan(WorkerPlugin):
    """A calibrated run without its snapshots. As a plugin, it also reaches workers that join or restart later."""

    name: str
    run: str  # tells this run from an earlier one on the same folder
    folder: SharedFolder
    options: Options
    versions: dict[str, str]
    capture: CalibratedCapture
    source: tuple[Path, str, str]  # the file, the variable and the order of its axes
    first_snapshot: str
    needs_uncertainty: bool

    @classmethod
    def of(cls, folder: SharedFolder, options: Options, capture: CalibratedCapture, needs_uncertainty: bool) -> "Plan":
        stack = capture.snapshots
        assert isinstance(stack, Stack)
        unopened = copy.copy(capture)
        del unopened.snapshots
        options = options | Options(weights=options["weights"] and os.path.abspath(options["weights"]))
        expected = versions(options)
        source = stack.variable.path.absolute(), stack.variable.name, stack.order
        name = f"sci-jax {folder.path}"
        run = os.urandom(8).hex()
        return cls(name, run, folder, options, expected, unopened, source, _first_snapshot(capture), needs_uncertainty)

    @functools.cached_property
    def opened(self) -> tuple[Reconstructor, CalibratedCapture]:
        worker = get_worker()
        check_versions(self.versions, self.options, worker)
        path, name, order = self.source
        for needed in (path, self.folder.path):
            if not needed.exists():
                raise InputError(f"worker {worker.name} at {worker.address} cannot see {needed}; use a shared disk")
        capture = copy.copy(self.capture)
        with warnings.catch_warnings(action="ignore", category=CaptureWarning):  # the client has given them
            variable = Contents.open(path).named(name)
        capture.snapshots = Stack(variable, order) if variable else np.empty(0)
        if not variable or _first_snapshot(capture) != self.first_snapshot:
            raise InputError(f"worker {worker.name} at {worker.address} finds another recording in {path}")
        enable_compilation_cache()
        keep_freed_memory()  # Dask starts its workers with the opposite setting
        return Reconstructor(**self.options), capture


def _plan(name: str) -> Plan:
    plan = get_worker().plugins[name]
    assert isinstance(plan, Plan)
    return plan


def tile_budget(name: str) -> int:
    with _ONE_AT_A_TIME:
        return _plan(name).opened[0].compiled.voxel_budget()


def white(name: str, seen: float) -> float:
    with _ONE_AT_A_TIME:
        run, capture = _plan(name).opened
        return run.white(capture, seen)


def solve_range(name: str, tile_voxels: int, places: range) -> list[str]:
    """It goes on from its tally, if another worker began it. It returns its warnings."""
    plan = _plan(name)
    folder = plan.folder
    with _ONE_AT_A_TIME, warnings.catch_warnings(record=True, action="always", category=CaptureWarning) as caught:
        run, capture = plan.opened
        tally = folder.tally(places.start)
        if tally.done >= len(places) or not folder.belongs_to(plan.run):
            return []
        frames = folder.video("frames")
        deviations = folder.video("uncertainty")
        saved_at = time.monotonic()
        for result in run.solve(capture, places.start + tally.done, tile_voxels, places.stop):
            if not folder.belongs_to(plan.run):
                return []
            first = (places.start + tally.done) * len(result.frames)
            frames.write(first, result.frames)
            if result.uncertainty is not None:
                deviations.write(first, result.uncertainty)
            elif plan.needs_uncertainty:
                raise InputError(NO_UNCERTAINTY)
            tally.add(result)
            if tally.done == len(places) or time.monotonic() - saved_at >= SAVE_SECONDS:
                folder.save(places.start, tally)
                saved_at = time.monotonic()
    return [str(each.message) for each in caught if each.category is CaptureWarning]
