"""The way through: calibrate, solve by a chain of stages, and return to the camera's scale."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Generator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from sci_jax.calibration import Calibration, Camera, Snapshots
from sci_jax.errors import InputError, warn
from sci_jax.inference.colour import Colour
from sci_jax.inference.compiled import compiled_model, compiled_refiner
from sci_jax.inference.ensemble import Ensemble
from sci_jax.inference.options import Options
from sci_jax.inference.refinement import Refined
from sci_jax.inference.stage import Counted, Stage, with_answers
from sci_jax.inference.tiling import Tiled, Tiling, refiner_tiling
from sci_jax.io.capture import Capture
from sci_jax.jobs import Answer, Job
from sci_jax.physics.masks import as_array, checked_mask

LARGE_RESIDUAL = 0.15
UNKNOWN_DEVIATION = 1.0  # where no frame exposes the sensor, the scene may be anything from black to white
ROUND_COST = 0.3  # in runs of the shipped network; it only paces the progress bar

Progress = Callable[[float], object]  # takes a share of one snapshot


@dataclasses.dataclass(frozen=True)
class Reconstruction:
    frames: np.ndarray  # (t, h, w) or (n, t, h, w), with a last axis of 3 in colour; about 0 to 1, not clipped
    uncertainty: np.ndarray | None  # the predicted standard deviation of each value
    residual: float  # ‖y − Φx‖ / ‖y‖; of several snapshots, the largest
    calibration: Calibration


class Reconstructor:
    """Loads the weights once and compiles once for each shape. The keywords are the fields of `Options`."""

    def __init__(self, *, progress: bool = False, **options: Any) -> None:
        self.options, self.progress = Options(**options), progress
        self.compiled = compiled_model(
            self.options.method, self.options.weights, self.options.phases, self.options.dtype
        )
        self.compiled_refiner = compiled_refiner(self.options)

    @property
    def compile_seconds(self) -> float:
        return self.compiled.compile_seconds + (self.compiled_refiner.compile_seconds if self.compiled_refiner else 0)

    def __call__(self, y: ArrayLike | Capture, mask: ArrayLike | None = None) -> Reconstruction:
        """Reconstruct a `Capture`, or y (h, w) or (n, h, w), with a last axis of 3 in colour, under mask (t, h, w)."""
        if isinstance(y, Capture):
            count, single, results = len(y.snapshots), False, self.stream(y, mask)
        else:
            y, size = as_array(y, "the measurement"), () if mask is None else as_array(mask, "the mask").shape[1:]
            single = y.shape in (size, (*size, 3))
            count, results = len(np.atleast_1d(y)), self.stream(y[None] if single else y, mask)
        first = next(results)
        if single:
            results.close()
            return first
        frames = np.empty((count, *first.frames.shape), np.float32)
        uncertainty, residual = None if first.uncertainty is None else np.empty_like(frames), 0.0
        for number, result in enumerate(itertools.chain([first], results)):
            frames[number], residual = result.frames, max(residual, result.residual)
            if uncertainty is not None:
                uncertainty[number] = result.uncertainty
        return Reconstruction(frames, uncertainty, residual, first.calibration)

    def stream(
        self, snapshots: Snapshots | Capture | list[np.ndarray], mask: ArrayLike | None = None
    ) -> Generator[Reconstruction, None, None]:
        """One result for each snapshot of a `Capture`, or of (n, h, w[, 3]), in memory that does not grow with n."""
        if isinstance(snapshots, Capture):
            if mask is not None:
                raise InputError("a Capture holds its mask; to use another, give it to read_capture")
            return self._stream(snapshots.snapshots, snapshots.mask, self.options.with_defaults(snapshots.options))
        if mask is None:
            raise InputError("a measurement needs its mask; give both, or a Capture")
        if isinstance(snapshots, list | tuple):
            snapshots = as_array(snapshots, "the measurement")
        return self._stream(snapshots, mask, self.options)

    def _stream(self, snapshots: Snapshots, mask: ArrayLike, options: Options) -> Generator[Reconstruction, None, None]:
        mask = checked_mask(mask)
        if snapshots.shape[1:] not in (mask.shape[1:], (*mask.shape[1:], 3)) or not len(snapshots):
            raise InputError(
                f"a measurement of shape {snapshots.shape} does not fit a mask of shape {mask.shape}; "
                "expected y as ([n,] h, w[, 3]) and the mask as (t, h, w)"
            )
        camera, warned = Camera(snapshots, mask, options), False
        jobs = map(camera.job, range(len(snapshots)))
        layout = "reconstructing {percentage:3.0f}%|{bar}| {remaining} left"
        hidden = None if self.progress else True  # None shows the bar on a terminal only
        with (
            tqdm(total=len(snapshots) + 1e-6, bar_format=layout, leave=False, delay=1, disable=hidden) as bar,
            contextlib.closing(with_answers(self._chain(options, bar.update), jobs)) as answered,
        ):
            for number, (job, planes) in enumerate(answered, 1):
                result = _result(camera, job, planes)
                if not warned and result.residual > LARGE_RESIDUAL:
                    warned = True
                    warn(
                        f"the result leaves {result.residual:.0%} of snapshot {number} unexplained; "
                        "check the mask, the dark level and the noise"
                    )
                yield result

    def _chain(self, options: Options, advance: Progress) -> Stage:
        """The whole method: Colour(Refined(Ensemble(Tiled(network)), Tiled(refiner)))."""
        model, second = self.compiled.model, self.compiled_refiner
        refiner_cost = ROUND_COST * second.refiner.rounds if second else 0
        network_weight = options.ensemble / (options.ensemble + refiner_cost)
        network = Counted(self.compiled.map, advance, network_weight)
        budget = self.compiled.voxel_budget()
        tiled = Tiled(network, lambda shape: Tiling(shape, model.size_multiple, budget, options.tile))
        grey: Stage = Ensemble(tiled, options.ensemble)
        if second:
            refiner = Counted(second.map, advance, 1 - network_weight)
            grey = Refined(grey, Tiled(refiner, lambda shape: refiner_tiling(shape, options.tile)), options.context)
        return Colour(grey, options.bayer if model.takes_luma_pass else None)


def _result(camera: Camera, job: Job, planes: Answer) -> Reconstruction:
    left = job.y - np.einsum("pthw,pthw->phw", job.mask, planes.frames)
    # The floor keeps a black snapshot from having a large relative residual.
    power = max(float(np.mean(np.square(job.y))), 1e-3 * job.boost**2)
    residual = float(np.sqrt(np.mean(np.square(left)) / power))
    if not np.isfinite(residual):
        raise InputError("the result is not finite; the weights do not suit this measurement")
    scale = camera.output_scale / job.boost
    frames, deviation = scale * camera.sensor.frames(planes.frames), None
    if planes.variance is not None:
        variance = np.where(camera.unknown[:, None], (UNKNOWN_DEVIATION / min(scale, 1)) ** 2, planes.variance)
        deviation = scale * np.sqrt(camera.sensor.variance(variance))
    return Reconstruction(frames, deviation, residual, camera.calibration)


def reconstruct(y: ArrayLike | Capture, mask: ArrayLike | None = None, **options: Any) -> Reconstruction:
    """The video in a `Capture`, or in y ([n,] h, w) under mask (t, h, w). The keywords are `Reconstructor`'s."""
    return Reconstructor(**options)(y, mask)
