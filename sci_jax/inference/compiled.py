"""The compiled path: one compilation for each shape, with the mask as an argument, spread over the devices."""

import collections
import functools
import itertools
import os
import time
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import platformdirs
import psutil
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from sci_jax.atomic import PathLike
from sci_jax.errors import InputError
from sci_jax.jobs import Answer, Job
from sci_jax.models import GapTV, Model, Runtime, Weights
from sci_jax.models.base import Frames, NoiseLevels, Snapshots
from sci_jax.models.weights import SHIPPED, load_weights

CACHE_BYTES = 2**30
CPU_TILE_VOXELS = 2**21  # larger tiles run no faster on a CPU, and several small ones fill more cores
ACCELERATOR_BATCH_VOXELS = 2**22
MAX_CPU_WORKERS = 4


def enable_compilation_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX was told of another. The commands call this."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("sci-jax") / "compiled"))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def load_model(method: str, path: PathLike | None, phases: int | None, runtime: Runtime) -> tuple[Model, Weights]:
    """A method and its weights, cut to the first `phases`. GAP-TV's phases are its iterations."""
    if method == "gap-tv":
        return GapTV(iterations=phases or GapTV.iterations), {}
    model, weights = load_weights(path, runtime)
    if phases is None:
        return model, weights
    if phases > (available := getattr(model, "phases", 0)):
        raise InputError(f"{path or 'the shipped weights file'}: has {available} phases, not {phases}")
    return model.clone(phases=phases), {n: w[:phases] if "phases" in n.split(".") else w for n, w in weights.items()}


def infer(model: Model, weights: Weights, y: Snapshots, mask: Frames, noise: NoiseLevels) -> tuple[Frames, Any]:
    """The frames, and their variance if the model predicts one."""
    frames, log_variance, _ = model.run(weights, y, mask, noise)
    return frames, None if log_variance is None else jax.numpy.exp(log_variance)


class CompiledModel:
    """A model with its weights on every local device."""

    def __init__(self, model: Model, weights: Weights) -> None:
        self.model, self.devices = model, jax.local_devices()
        self.on_cpu = self.devices[0].platform == "cpu"
        mesh = Mesh(np.array(self.devices), ("batch",), axis_types=(AxisType.Auto,))
        whole, split = PartitionSpec(), PartitionSpec("batch")
        self.weights, self._split = jax.device_put(weights, NamedSharding(mesh, whole)), NamedSharding(mesh, split)
        each = jax.shard_map(
            functools.partial(infer, model),
            mesh=mesh,
            in_specs=(whole, split, split, split),
            out_specs=split,
            check_vma=False,
        )
        self._function, self.programs = jax.jit(each), dict[tuple[int, ...], Any]()
        self.compile_seconds = 0.0
        # XLA spreads one small program poorly over cores, so a CPU runs several at once. On an accelerator, a second
        # worker copies while the first computes.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.workers = max(1, min(cores // len(self.devices), MAX_CPU_WORKERS)) if self.on_cpu else 2

    def voxel_budget(self) -> int:
        """How many frames x height x width one device should take at once, given the memory at hand."""
        if self.on_cpu:
            share = psutil.virtual_memory().available // (2 * self.workers * len(self.devices))
            return min(share // self.model.bytes_per_voxel, CPU_TILE_VOXELS)
        memory = (self.devices[0].memory_stats() or {}).get("bytes_limit", 2**33)
        return memory // (2 * self.workers * self.model.bytes_per_voxel)

    def program(self, shape: tuple[int, ...]) -> Any:
        """The executable for masks of (batch, time, height, width)."""
        if shape not in self.programs:
            shapes = ((shape[0], *shape[2:]), shape, shape[:1])
            inputs = (jax.ShapeDtypeStruct(s, np.float32, sharding=self._split) for s in shapes)
            began = time.perf_counter()
            self.programs[shape] = self._function.lower(self.weights, *inputs).compile()
            self.compile_seconds += time.perf_counter() - began
        return self.programs[shape]

    def _full_batch(self, voxels: int) -> int:
        most = 1 if self.on_cpu else min(self.voxel_budget(), ACCELERATOR_BATCH_VOXELS) // voxels
        return max(most, 1) * len(self.devices)

    def _run(self, program: Any, jobs: list[Job], size: int) -> list[Answer]:
        columns = zip(*(job[:3] for job in jobs + jobs[-1:] * (size - len(jobs))), strict=True)
        inputs = jax.device_put([np.array(column, np.float32) for column in columns], self._split)
        frames, variance = jax.device_get(program(self.weights, *inputs))
        return [Answer(frames[i], None if variance is None else variance[i]) for i in range(len(jobs))]

    def map(self, jobs: Iterable[Job]) -> Generator[Answer, None, None]:
        """The answers in order. Only a few jobs are taken ahead, so any number stream through."""
        running = collections.deque[Future[list[Answer]]]()
        pool = ThreadPoolExecutor(self.workers)
        try:
            for shape, alike in itertools.groupby(jobs, lambda job: job.mask.shape):
                full = self._full_batch(int(np.prod(shape)))
                while batch := list(itertools.islice(alike, full)):
                    size = full if len(batch) > len(self.devices) else len(self.devices)
                    running.append(pool.submit(self._run, self.program((size, *shape)), batch, size))
                    if len(running) > self.workers:
                        yield from running.popleft().result()
            while running:
                yield from running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def compiled_model(method: str, path: PathLike | None, phases: int | None, dtype: str) -> CompiledModel:
    """Shared between callers while the weights file is unchanged, so that repeated calls do not compile again."""
    name = None if path is None else os.fspath(path)
    file = SHIPPED if name is None else name
    status = os.stat(file) if os.path.isfile(file) else None
    return _compiled_model(method, name, phases, dtype, status and (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(4)
def _compiled_model(method: str, path: PathLike | None, phases: int | None, dtype: str, _: object) -> CompiledModel:
    return CompiledModel(*load_model(method, path, phases, Runtime.tuned(dtype=dtype)))
