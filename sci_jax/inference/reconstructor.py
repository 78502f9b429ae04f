"""The way through: calibrate, solve by a chain of stages, and return to the camera's scale."""

import contextlib
import copy
import dataclasses
import functools
import itertools
import os
from collections.abc import Generator
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from sci_jax import __version__
from sci_jax.errors import InputError, warn
from sci_jax.inference.calibrated_capture import CalibratedCapture, Measurement
from sci_jax.inference.colour import Colour
from sci_jax.inference.compiled import compiled_method
from sci_jax.inference.dimming import Dimmed, RetriedDimmer
from sci_jax.inference.ensemble import Ensemble
from sci_jax.inference.progress import Progress, progress
from sci_jax.inference.refinement import Refined, neighbours_in_window, with_their_windows
from sci_jax.inference.result import Reconstruction, white_of
from sci_jax.inference.separable_start import SeparableStart
from sci_jax.inference.stage import Counted, Stage, with_answers
from sci_jax.inference.tiling import Tiled, refiner_tiling
from sci_jax.io.capture import Capture
from sci_jax.options import Options, checked
from sci_jax.physics.geometry import Shear
from sci_jax.physics.masks import as_array
from sci_jax.types import Answer, Job

LARGE_RESIDUAL = 0.15
UNKNOWN_DEVIATION = 1.0  # where no frame exposes the sensor, the scene may be anything from black to white


class Reconstructor:
    """Loads the weights once, and keeps the compiled programs of its latest 16 shapes."""

    def __init__(self, *, progress: bool = False, **options: Unpack[Options]) -> None:
        self.options = checked(Options, options)
        self.progress = progress
        self.compiled, self.compiled_refiner = compiled_method(self.options)

    @property
    def compile_seconds(self) -> float:
        return self.compiled.compile_seconds + (self.compiled_refiner.compile_seconds if self.compiled_refiner else 0)

    def __call__(self, y: ArrayLike | Capture, mask: ArrayLike | None = None) -> Reconstruction:
        """Reconstruct a `Capture`, or y (h, w) or (n, h, w), with a last axis of 3 in colour, under mask (t, h, w)."""
        snapshots = y
        single = False
        if not isinstance(y, Capture):
            y = as_array(y, "the measurement")
            single = y.ndim >= 2 and y.shape[2:] in ((), (3,))
            snapshots = y[None] if single else y
        capture = self.calibrated(snapshots, mask)  # type: ignore[arg-type]
        results = self.solve(capture)
        first = next(results)
        if single:
            results.close()
            return dataclasses.replace(first, white=self.white(capture, first.white))
        frames = np.empty((len(capture.numbers), *first.frames.shape), np.float32)
        uncertainty = None if first.uncertainty is None else np.empty_like(frames)
        residual = 0.0
        white = 0.0
        for number, result in enumerate(itertools.chain([first], results)):
            frames[number] = result.frames
            residual = max(residual, result.residual)
            white = max(white, result.white)
            if uncertainty is not None:
                uncertainty[number] = result.uncertainty
        whole: dict[str, Any] = {"residual": residual, "settings": self.settings(capture)}
        return dataclasses.replace(
            first, frames=frames, uncertainty=uncertainty, white=self.white(capture, white), **whole
        )

    def stream(self, snapshots: Measurement, mask: ArrayLike | None = None) -> Generator[Reconstruction, None, None]:
        """One result for each snapshot of a `Capture`, or of (n, h, w[, 3]), in memory that does not grow with n."""
        yield from self.solve(self.calibrated(snapshots, mask))

    def calibrated(self, snapshots: Measurement, mask: ArrayLike | None = None) -> CalibratedCapture:
        return CalibratedCapture(snapshots, mask, self.options)

    def white(self, capture: CalibratedCapture, seen: float) -> float:
        """Of the whole recording, given the largest of a run's results. A part may not hold the brightest place."""
        if (part := capture.brightest_part()) is None:
            return seen
        quiet = copy.copy(self)
        quiet.progress = False
        return max(result.white for result in quiet.solve(part))

    def settings(self, capture: CalibratedCapture) -> dict[str, Any]:
        """The record of a run, without what its frames and its calibration add."""
        return {
            "version": __version__,
            "model": self.compiled.model.settings(),
            "weights": self.options["weights"] and os.fspath(self.options["weights"]),
            "ensemble": self.options["ensemble"],
            "refiner": self.compiled_refiner.refiner.settings() if self.compiled_refiner else None,
            "context": self.options["context"],
            **capture.record(),
        }

    def neighbours(self, capture: CalibratedCapture) -> int:
        """How many other snapshots share a window with each."""
        return neighbours_in_window(self.options["context"], capture.camera.mask.size) if self.compiled_refiner else 0

    def solve(
        self, capture: CalibratedCapture, start: int = 0, tile_voxels: int = 0, stop: int | None = None
    ) -> Generator[Reconstruction, None, None]:
        """The results from place `start` up to `stop`, each as a whole run with these `tile_voxels` gives it."""
        needed = wanted = range(len(capture.numbers))[start:stop]
        for _ in range(2 if capture.camera.sensor.bayer else 1):
            needed = with_their_windows(needed, self.neighbours(capture), len(capture.numbers))
        settings = self.settings(capture)
        chain = functools.partial(self._chain, capture, tile_voxels or self.compiled.voxel_budget())
        warned = False
        with (
            progress(len(capture.numbers), needed.start, self.progress) as advance,
            contextlib.closing(with_answers(chain(advance), capture.jobs(needed))) as answered,
        ):
            for job, planes in itertools.islice(answered, wanted.start - needed.start, wanted.stop - needed.start):
                result = _result(capture, job, planes, settings)
                if not warned and result.residual > LARGE_RESIDUAL:
                    warned = True
                    warn(
                        f"the result leaves {result.residual:.0%} of snapshot {capture.numbers[job.number] + 1} "
                        "unexplained; check the mask, the dark level and the noise"
                    )
                yield result

    def _chain(self, capture: CalibratedCapture, tile_voxels: int, advance: Progress) -> Stage:
        """Colour(Refined(Ensemble(Tiled(network)), Tiled(refiner))), with the stages for special scenes."""
        model = self.compiled.model
        second = self.compiled_refiner
        ensemble = self.options["ensemble"]
        tile = self.options["tile"]
        network_weight = ensemble / (ensemble + (second.refiner.round_cost * second.refiner.rounds if second else 0))
        network = Counted(self.compiled.map, advance, network_weight)
        is_one_job = len(capture.snapshots) == len(capture.camera.mask) == ensemble == 1
        grey: Stage = Ensemble(Tiled(network, self.compiled.tiling(tile, is_one_job, tile_voxels)), ensemble)
        if second:
            camera = capture.camera
            grey = RetriedDimmer(grey)
            if isinstance(capture.geometry, Shear) and not camera.sensor.bayer:
                grey = SeparableStart(grey, capture.geometry, lambda n: camera.runs_backwards(capture.numbers[n]))
            refiner = Tiled(Counted(second.map, advance, 1 - network_weight), lambda shape: refiner_tiling(shape, tile))
            grey = Refined(grey, Dimmed(refiner), self.options["context"])
        return Colour(grey, capture.camera.sensor.bayer if model.takes_luma_pass else None)


def _result(capture: CalibratedCapture, job: Job, planes: Answer, settings: dict[str, Any]) -> Reconstruction:
    camera = capture.camera
    number = capture.numbers[job.number]
    left = job.y - np.einsum("pthw,pthw->phw", job.mask, planes.frames)
    # The floor keeps a black snapshot from having a large relative residual.
    power = max(float(np.mean(np.square(job.y))), 1e-3 * job.boost**2)
    residual = float(np.sqrt(np.mean(np.square(left)) / power))
    if not np.isfinite(residual):
        raise InputError("the result is not finite; the weights do not suit this measurement")
    scale = camera.output_scale / job.boost
    frames = scale * capture.shown(camera.sensor.frames(planes.frames), job.number) + np.float32(camera.pedestal)
    deviation = None
    if planes.variance is not None:
        variance = planes.variance * np.float32(camera.widening**2)
        if job.unseen_error is not None:
            variance = variance + (job.unseen_error[:, None] * planes.frames) ** 2
        most = min(max(camera.least_peak, scale), 1) if camera.drops_spikes else 1
        variance = np.where(camera.unknown[:, None], (UNKNOWN_DEVIATION * max(most / scale, 1)) ** 2, variance)
        deviation = scale * np.sqrt(capture.shown(camera.sensor.variance(variance), job.number))
    settings = settings | {"snapshots": 1, "snapshot_range": [number, number + 1, 1]}
    white = white_of(capture.brightest_frames(frames, number), camera.least_peak)
    return Reconstruction(frames, deviation, residual, camera.calibration, settings, white, tuple(capture.inputs))


def reconstruct(
    y: ArrayLike | Capture, mask: ArrayLike | None = None, *, progress: bool = False, **options: Unpack[Options]
) -> Reconstruction:
    """The video in a `Capture`, or in y ([n,] h, w) under mask (t, h, w). In colour, y has a last axis of 3."""
    return Reconstructor(progress=progress, **options)(y, mask)
