"""A capture straight to a file, in memory that does not grow with its length."""

import contextlib
import dataclasses
import inspect
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from sci_jax.atomic import PathLike, write_errors
from sci_jax.errors import InputError, about
from sci_jax.inference import Reconstructor
from sci_jax.inference.calibrated_capture import CalibratedCapture, option_files
from sci_jax.io import formats
from sci_jax.io.capture import Capture
from sci_jax.io.variable import Variable
from sci_jax.options import FileOptions, Options, OutputOptions, checked, only
from sci_jax.outputs.figure import FigureChoice, check_figure
from sci_jax.outputs.unfinished import Unfinished, digest, work_folder
from sci_jax.outputs.video import NO_UNCERTAINTY, check_video, video_paths, write_video

if TYPE_CHECKING:
    from distributed import Client


def check_outputs(output: PathLike, options: OutputOptions, inputs: Sequence[PathLike]) -> None:
    check_video(output, options["uncertainty"], inputs)
    if figure := options["figure"]:
        check_figure(figure, inputs)
        page = Path(os.path.realpath(figure))
        for video in (Path(os.path.realpath(path)) for path in video_paths(output, options["uncertainty"])):
            is_in_store = page.is_relative_to(video) and formats.written_as(video) == formats.ZARR
            if is_in_store or video.is_relative_to(page) or (page.parent == video and page.stem.isdecimal()):
                raise InputError(f"{figure}: the figure would replace frames; choose another name")
    elif any(value is not None and value is not False for name, value in options.items() if "figure" in name):
        raise InputError("a figure's settings need a figure; name its file with --figure")


def _source_files(method: type) -> set[Path]:
    """The files that define a class, its bases and the modules that it names as its parts."""
    members = [inspect.unwrap(member) for kind in method.__mro__ for member in vars(kind).values()]
    files = {Path(member.__code__.co_filename) for member in members if inspect.isfunction(member)}
    parts = [getattr(method, name) for name in dir(method) if name.endswith("_class")]
    return files.union(*map(_source_files, parts))


def _keys(
    run: Reconstructor, calibrated: CalibratedCapture, source: Variable, keep_uncertainty: bool
) -> tuple[str, str]:
    """One for what was asked, and one for all else that changes the frames, such as an edited plugin."""
    camera = calibrated.camera
    asked = repr((run.options, calibrated.record(), source.path.name, source.name, keep_uncertainty))
    files = [(file.name, file.stat()) for file in calibrated.inputs if file.is_file()]
    stamps = [(name, status.st_size, status.st_mtime_ns) for name, status in files]
    settings = repr((stamps, run.settings(calibrated), camera.calibration)).encode()
    arrays = map(np.ascontiguousarray, (camera.mask, camera.dark, camera.bad_pixels, calibrated.snapshot(0)))
    used = _source_files(type(run.compiled.model))
    if run.compiled_refiner:
        used |= _source_files(type(run.compiled_refiner.refiner))
    contents = sorted(file.read_bytes() for file in used if file.is_file())
    return digest(ascii(asked).encode()), digest(settings, *contents, *(array.data for array in arrays))


@dataclasses.dataclass(frozen=True)
class _LongRun:
    run: Reconstructor
    calibrated: CalibratedCapture
    source: Variable
    output: PathLike
    options: FileOptions
    figure: FigureChoice

    def _record(self, residual: float, white: float) -> dict[str, Any]:
        found = {"residual": residual, "white": white} | dataclasses.asdict(self.calibrated.camera.calibration)
        return self.run.settings(self.calibrated) | found

    def _draw(self, record: dict[str, Any], frames: Any, deviations: Any) -> None:
        if path := self.options["figure"]:
            self.figure.draw(path, record, frames, deviations, self.calibrated.snapshot(self.figure.place))

    def _solve(self, work: Unfinished, keep_uncertainty: bool) -> None:
        total = len(self.calibrated.numbers)
        if (done := work.tally.done) and self.run.progress:
            print(f"resuming after {done} of {total} snapshots", file=sys.stderr)
        work.tally.tile_voxels = work.tally.tile_voxels or self.run.compiled.voxel_budget()
        if done < total:
            for result in self.run.solve(self.calibrated, done, work.tally.tile_voxels):
                if self.options["uncertainty"] and result.uncertainty is None:
                    raise InputError(NO_UNCERTAINTY)
                work.add(result, keep_uncertainty)

    def here(self) -> dict[str, Any]:
        keep_uncertainty = self.options["uncertainty"] or formats.holds_arrays(self.output)
        spooled = keep_uncertainty or bool(self.options["figure"] and not self.figure.plain)
        with (
            work_folder(self.output, *_keys(self.run, self.calibrated, self.source, spooled)) as folder,
            contextlib.closing(Unfinished(Path(self.output).absolute(), folder)) as work,
        ):
            with about(self.source.path):
                self._solve(work, spooled)
            record = self._record(work.tally.residual, self.run.white(self.calibrated, work.tally.white))
            deviations = work.deviations if work.deviations.shape[0] else None
            write_video(self.output, work.frames, deviations if keep_uncertainty else None, record, self.options["fps"])
            self._draw(record, work.frames, deviations)
        return record

    def on_cluster(self, client: "Client") -> dict[str, Any]:
        from sci_jax.outputs.cluster.client import solve_on_cluster
        from sci_jax.outputs.cluster.folder import SharedFolder
        from sci_jax.outputs.cluster.worker import Plan

        asked, inputs = _keys(self.run, self.calibrated, self.source, True)
        with work_folder(self.output, asked, digest(b"cluster", inputs.encode())) as path:
            folder = SharedFolder(path)
            plan = Plan.of(folder, self.run.options, self.calibrated, self.options["uncertainty"])
            with write_errors(Path(self.output)):
                record = self._record(**solve_on_cluster(client, plan, self.run))
                frames, deviations = folder.whole_videos()
                self._draw(record, frames, deviations)
                folder.finish(Path(os.path.realpath(self.output)), json.dumps(record), deviations is not None)
        return record


def check_cluster_output(output: PathLike) -> None:
    if formats.written_as(output) != formats.ZARR:
        raise InputError(f"{output}: a cluster's workers write OME-Zarr; end the output's name in .ome.zarr")


def reconstruct_to_file(
    capture: Capture,
    output: PathLike,
    *,
    progress: bool = False,
    client: "Client | None" = None,
    **options: Unpack[FileOptions],
) -> dict[str, Any]:
    """What `sci-jax reconstruct` does; it returns the record. After a stop, the same call goes on from there.

    With a Dask `client`, its workers solve the snapshots and write the output, which must be OME-Zarr.
    """
    if not isinstance(capture, Capture):
        raise InputError("this takes what read_capture gives; for arrays, call reconstruct and then save_video")
    options = checked(FileOptions, options)
    method = only(Options, options)
    if client is not None:
        check_cluster_output(output)
    check_outputs(output, only(OutputOptions, options), [*capture.files, *option_files(method)])
    run = Reconstructor(progress=progress, **method)
    source = capture.snapshots.variable
    with about(source.path):
        calibrated = run.calibrated(capture)
    shown = options["figure_snapshot"], options["figure_frames"], options["figure_range"], options["figure_plain"]
    long_run = _LongRun(
        run, calibrated, source, output, options, FigureChoice.checked(run.settings(calibrated), *shown)
    )
    return long_run.here() if client is None else long_run.on_cluster(client)
