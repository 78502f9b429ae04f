"""The compiled path: one compilation for each shape, with the mask as an argument, spread over the devices."""

import collections
import functools
import itertools
import os
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Unpack

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from sci_jax.inference.methods import choose_refiner, infer, load_model, refine, weights_file
from sci_jax.inference.program_cache import compile_program
from sci_jax.inference.tiling import Tiling
from sci_jax.machine import available_memory, usable_cores
from sci_jax.models import Model, Refiner, Runtime
from sci_jax.options import ModelOptions
from sci_jax.types import Answer, Job, Shape, Weights

KEPT_PROGRAMS = 16  # the tiles of one recording take a few shapes
CPU_TILE_VOXELS = 2**21  # larger tiles run no faster on a CPU, and several small ones fill more cores
ACCELERATOR_BATCH_VOXELS = 2**22
MAX_CPU_WORKERS = 4


def _padded_size(jobs: int, devices: int) -> int:
    """A power of two for each device: few sizes to compile, and under half of a batch is padding."""
    return devices * 2 ** ((jobs - 1) // devices).bit_length()


class Compiled:
    """A function of weights and a batch of inputs, on every local device. Its `map` is the innermost stage."""

    def __init__(self, function: Callable[[Weights, Any], tuple[Any, Any]], weights: Weights) -> None:
        self.devices = jax.local_devices()
        self.on_cpu = self.devices[0].platform == "cpu"
        mesh = Mesh(np.array(self.devices), ("batch",), axis_types=(AxisType.Auto,))
        whole = PartitionSpec()
        split = PartitionSpec("batch")
        self.weights = jax.device_put(weights, NamedSharding(mesh, whole))
        self._split = NamedSharding(mesh, split)
        self._on_each = jax.shard_map(function, mesh=mesh, in_specs=(whole, split), out_specs=split, check_vma=False)
        self.programs: dict[tuple[int, ...], Any] = {}
        self.compile_seconds = 0.0
        # XLA spreads one small program poorly over cores, so a CPU runs several at once. On an accelerator, a second
        # worker copies while the first computes.
        self.workers = max(1, min(usable_cores() // len(self.devices), MAX_CPU_WORKERS)) if self.on_cpu else 2
        self.shares_cores = self.on_cpu and self.workers * len(self.devices) > 1

    def _inputs(self, job: Job) -> Any:
        """The arrays of a job that the function takes."""
        raise NotImplementedError

    def _full_batch(self, voxels: int) -> int:
        return len(self.devices)

    def program(self, job: Job, size: int) -> Any:
        """The executable for batches of `size` jobs like this one."""
        key = size, *job.mask.shape
        if key not in self.programs:
            began = time.perf_counter()
            inputs = jax.tree.map(
                lambda array: jax.ShapeDtypeStruct((size, *np.shape(array)), np.float32, sharding=self._split),
                self._inputs(job),
            )
            # A function of its own for each shape, so that JAX's caches let go of a program when we do.
            fresh = jax.jit(lambda weights, inputs: self._on_each(weights, inputs))
            self.programs[key] = compile_program(fresh.lower(self.weights, inputs))
            self.compile_seconds += time.perf_counter() - began
        self.programs[key] = self.programs.pop(key)  # the latest used goes last
        if len(self.programs) > KEPT_PROGRAMS:
            del self.programs[next(iter(self.programs))]
        return self.programs[key]

    def _run(self, program: Any, jobs: list[Job], size: int) -> list[Answer]:
        rows = [self._inputs(job) for job in jobs + jobs[-1:] * (size - len(jobs))]
        inputs = jax.tree.map(lambda *column: np.array(column, np.float32), *rows)
        frames, variance = jax.device_get(program(self.weights, jax.device_put(inputs, self._split)))
        return [Answer(frames[i], None if variance is None else variance[i]) for i in range(len(jobs))]

    def map(self, jobs: Iterable[Job]) -> Generator[Answer, None, None]:
        """The answers in order. Only a few jobs are taken ahead, so any number stream through."""
        running = collections.deque[Future[list[Answer]]]()
        pool = ThreadPoolExecutor(self.workers)
        try:
            for shape, alike in itertools.groupby(jobs, lambda job: job.mask.shape):
                full = self._full_batch(int(np.prod(shape)))
                while batch := list(itertools.islice(alike, full)):
                    size = min(_padded_size(len(batch), len(self.devices)), full)
                    running.append(pool.submit(self._run, self.program(batch[0], size), batch, size))
                    if len(running) > self.workers:
                        yield from running.popleft().result()
            while running:
                yield from running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


class CompiledModel(Compiled):
    def __init__(self, model: Model, weights: Weights) -> None:
        super().__init__(lambda weights, inputs: infer(model, weights, *inputs), weights)
        self.model = model

    def _inputs(self, job: Job) -> Any:
        return job.y, job.mask, job.noise

    def voxel_budget(self) -> int:
        """How many frames x height x width one device should take at once, given the memory at hand."""
        if self.on_cpu:
            share = available_memory() // (2 * self.workers * len(self.devices))
            return min(share // self.model.bytes_per_voxel, CPU_TILE_VOXELS)
        memory = (self.devices[0].memory_stats() or {}).get("bytes_limit", 2**33)
        return memory // (2 * self.workers * self.model.bytes_per_voxel)

    def tiling(self, tile: int | None, is_one_job: bool, budget: int) -> Callable[[Shape], Tiling]:
        """The plan for each shape. A network's lone job is halved, so that two cores can share it."""
        halve = is_one_job and self.shares_cores and self.model.has_weights
        return lambda shape: Tiling(shape, self.model.size_multiple, budget, tile, halve)

    def _full_batch(self, voxels: int) -> int:
        most = 1 if self.on_cpu else min(self.voxel_budget(), ACCELERATOR_BATCH_VOXELS) // voxels
        return max(most, 1) * len(self.devices)


class CompiledRefiner(Compiled):
    """Each job is a window of snapshots, and each device takes one at a time."""

    def __init__(self, refiner: Refiner, weights: Weights) -> None:
        def one_window(weights: Weights, inputs: Any) -> tuple[Any, Any]:
            answer = refine(refiner, weights, *jax.tree.map(lambda array: array[0], inputs))
            return jax.tree.map(lambda array: array[None], answer)

        super().__init__(one_window, weights)
        self.refiner = refiner

    def _inputs(self, job: Job) -> Any:
        return job.y, job.mask, job.pixel_noise, job.first


def compiled_method(options: ModelOptions) -> tuple[CompiledModel, CompiledRefiner | None]:
    """Shared between callers while the weights file is unchanged, so that repeated calls do not compile again."""
    file = options["weights"] and os.fspath(options["weights"])
    stored = weights_file(options)
    status = os.stat(stored) if os.path.isfile(stored) else None
    version = status and (status.st_ino, status.st_mtime_ns, status.st_size)
    shared: dict[str, Any] = {"method": options["method"], "weights": file, "phases": options["phases"]}
    shared["dtype"] = options["dtype"]
    return _compiled_model(version, **shared), _compiled_refiner(version, **shared, refine=options["refine"])


@functools.lru_cache(4)
def _compiled_model(version: object, /, **options: Unpack[ModelOptions]) -> CompiledModel:
    return CompiledModel(*load_model(options, Runtime.tuned(dtype=options["dtype"])))


@functools.lru_cache(8)
def _compiled_refiner(version: object, /, **options: Unpack[ModelOptions]) -> CompiledRefiner | None:
    chosen = choose_refiner(options, Runtime.tuned(dtype=options["dtype"]))
    return None if chosen is None else CompiledRefiner(*chosen)
