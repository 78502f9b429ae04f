import contextlib
import dataclasses
import json
import os
from argparse import Namespace
from pathlib import Path

from sci_jax import __version__
from sci_jax.atomic import check_output
from sci_jax.cli.arguments import input_files, load_plugin, open_capture
from sci_jax.errors import InputError, about
from sci_jax.inference import Reconstructor, enable_compilation_cache
from sci_jax.inference.display import peak_of, white_for
from sci_jax.io import writers

UNCERTAINTY_WHITE = 0.125  # the deviation that an 8-bit picture shows as white, as a share of the frames' white


def _uncertainty_path(arguments: Namespace) -> str | None:
    if not arguments.uncertainty or writers.holds_arrays(arguments.output):
        return None
    if arguments.output.endswith("/"):
        return f"{arguments.output.rstrip('/')}_uncertainty/"
    output = Path(arguments.output).absolute()
    return str(output.with_stem(f"{output.stem}_uncertainty"))


def _check_outputs(arguments: Namespace) -> None:
    inputs = input_files(arguments)
    videos = list(filter(None, (arguments.output, _uncertainty_path(arguments))))
    for path in videos:
        writers.check_video_output(path, inputs)
    if arguments.figure:
        from sci_jax.evaluation.figures import check_figure_output

        check_figure_output(arguments.figure)
        check_output(arguments.figure, inputs)
        figure = Path(os.path.realpath(arguments.figure))
        for video in (Path(os.path.realpath(path)) for path in videos):
            if video.is_relative_to(figure) or (figure.parent == video and figure.stem.isdecimal()):
                raise InputError(f"{arguments.figure}: the figure would replace frames; choose another name")


def _write(arguments: Namespace, frames: writers.Spool, deviations: writers.Spool, record: dict) -> None:
    if not writers.holds_floats(arguments.output):
        frames.white, deviations.white = record["white"], UNCERTAINTY_WHITE * record["white"]
    if writers.holds_arrays(arguments.output):
        arrays = {"frames": frames} | ({"uncertainty": deviations} if deviations.shape[0] else {})
        writers.write_arrays(arguments.output, arrays, {"record": json.dumps(record)})
    else:
        beside = _uncertainty_path(arguments)
        writers.write_videos(
            {arguments.output: frames} | ({beside: deviations} if beside else {}), record, arguments.fps
        )


def run(arguments: Namespace) -> None:
    _check_outputs(arguments)
    load_plugin(arguments)
    enable_compilation_cache()
    capture, options = open_capture(arguments)
    reconstructor = Reconstructor(progress=True, **options)
    keep_uncertainty = arguments.uncertainty or writers.holds_arrays(arguments.output)
    first, residual, peak = None, 0.0, 0.0
    with (
        contextlib.closing(writers.Spool(arguments.output)) as frames,
        contextlib.closing(writers.Spool(arguments.output)) as deviations,
    ):
        with about(arguments.input):
            for result in reconstructor.stream(capture.snapshots, capture.mask):
                first = first or result
                residual, peak = max(residual, result.residual), max(peak, peak_of(result.frames))
                if arguments.uncertainty and result.uncertainty is None:
                    raise InputError("this method predicts no uncertainty; leave out --uncertainty")
                frames.extend(result.frames)
                if keep_uncertainty and result.uncertainty is not None:
                    deviations.extend(result.uncertainty)
        assert first is not None
        used = {"version": __version__, "model": reconstructor.compiled.model.settings(), "weights": arguments.weights}
        used |= {"ensemble": reconstructor.options.ensemble, "snapshots": len(capture.snapshots), "residual": residual}
        second = reconstructor.compiled_refiner
        used |= {"refiner": second.refiner.settings() if second else None, "context": reconstructor.options.context}
        white = white_for(peak) if reconstructor.options.gain == "auto" else 1.0
        _write(arguments, frames, deviations, used | {"white": white} | dataclasses.asdict(first.calibration))
    kind = f"Bayer {first.calibration.bayer}" if first.calibration.bayer else "colour" if frames.shape[3:] else "grey"
    print(
        f"wrote {arguments.output}: {frames.shape[0]} frames of {frames.shape[1]}x{frames.shape[2]} "
        f"from {len(capture.snapshots)} {kind} snapshot(s); {first.calibration}; residual {residual:.2%}"
    )
    if arguments.figure:
        from sci_jax.evaluation.figures import save_page

        save_page(arguments.figure, capture.snapshots[0], first.frames / white, first.uncertainty)
