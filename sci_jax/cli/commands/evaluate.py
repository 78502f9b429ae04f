import argparse
import os
import re
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from sci_jax.atomic import check_output, with_contents, write_json
from sci_jax.cli.arguments import given_options, input_files, load_plugin
from sci_jax.cli.parser import method_parser
from sci_jax.errors import InputError, about
from sci_jax.evaluation import provenance
from sci_jax.evaluation.protocol import Scores, find_scenes, mean_scores, run_scene, score_frames
from sci_jax.evaluation.saved_results import find_result, read_result
from sci_jax.evaluation.tables import check_table_output, write_table
from sci_jax.inference import Reconstructor, enable_compilation_cache
from sci_jax.io.contents import split_spec
from sci_jax.io.scenes import read_scene
from sci_jax.io.writers import write_arrays
from sci_jax.models.weights import SHIPPED

COLUMNS = {
    "psnr": ("PSNR", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "rgb_psnr": ("RGB PSNR", ".2f"),
    "context_psnr": ("in context", ".2f"),
    "coverage": ("within 2 sd", ".1%"),
    "rank_correlation": ("rank corr.", ".2f"),
    "seconds": ("seconds", ".2f"),
}
OWN_NAME = "sci-jax"
READING_OPTIONS = ("bayer", "mask_frames", "shear", "shear_axis", "frames", "time_axis")


def _named(given: list[str], flag: str, what: str) -> list[tuple[str, str]]:
    parts = [text.partition("=") for text in given]
    if not all(name.strip() and equals for name, equals, _ in parts):
        raise InputError(f"{flag} takes NAME={what}")
    return [(name, value) for name, _, value in parts]


def _options_in(flags: str) -> dict[str, Any]:
    try:
        parsed, unknown = method_parser().parse_known_args(shlex.split(flags))
    except (ValueError, argparse.ArgumentError) as error:
        raise InputError(f"--run {flags!r}: {error}") from error
    if unknown or parsed.plugin:
        raise InputError(f"--run {flags!r}: takes only model options, and --plugin goes outside it")
    return given_options(parsed)


def _methods(arguments: Namespace) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """Our runs' options, and the paths of saved results, by name."""
    shared = {name: value for name, value in given_options(arguments).items() if name not in READING_OPTIONS}
    runs = [(name, shared | _options_in(flags)) for name, flags in _named(arguments.run, "--run", "FLAGS")]
    saved = _named(arguments.results, "--results", "PATH")
    if arguments.results_only and (runs or not saved):
        raise InputError("--results-only needs --results, and excludes --run")
    runs = runs or ([] if arguments.results_only else [(OWN_NAME, shared)])
    if len({_file_name(name) for name, _ in [*runs, *saved]}) < len(runs) + len(saved):
        raise InputError("each method needs a name of its own")
    return dict(runs), dict(saved)


def _file_name(name: str) -> str:
    return re.sub(r"[^\w+-]", "_", name).lower()


def _frames_path(arguments: Namespace, method: str, scene: str) -> Path:
    return Path(arguments.save_frames, _file_name(method), f"{_file_name(scene)}.npz")


def _check_outputs(arguments: Namespace, frames: list[Path], inputs: list[Any]) -> None:
    for table in arguments.table:
        check_table_output(table)
    if arguments.figure:
        from sci_jax.evaluation.figures import check_figure_output

        check_figure_output(arguments.figure)
    outputs = [*filter(None, (arguments.json, arguments.figure)), *arguments.table, *frames]
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise InputError("two outputs have the same name")
    protected = input_files(arguments) + with_contents([split_spec(spec)[0] for spec in inputs])
    for output in outputs:
        check_output(output, protected)


class _Printer:
    """Rows as they are scored, under a heading whenever the columns change."""

    def __init__(self, scenes: list[str], methods: list[str]) -> None:
        self.scene_width, self.columns = max(len("scene"), *map(len, scenes)), list[str]()
        self.method_width = max(len("method"), *map(len, methods)) if len(methods) > 1 else 0

    def _line(self, scene: str, method: str, cells: list[str]) -> None:
        names = [scene.ljust(self.scene_width), *([method.ljust(self.method_width)] if self.method_width else [])]
        print(*names, *(cell.rjust(11) for cell in cells), flush=True)

    def row(self, scene: str, method: str, scores: Scores) -> None:
        if not set(self.columns) >= COLUMNS.keys() & scores.keys():
            self.columns = [column for column in COLUMNS if column in scores or column in self.columns]
            self._line("scene", "method", [COLUMNS[column][0] for column in self.columns])
        self._line(scene, method, [format(scores[c], COLUMNS[c][1]) if c in scores else "" for c in self.columns])


def _run_record(options: dict[str, Any]) -> dict[str, Any]:
    has_weights = options.get("method") != "gap-tv"
    weights = provenance.sha256(options.get("weights", SHIPPED)) if has_weights else None
    return {"options": options, "weights_sha256": weights}


def run(arguments: Namespace) -> None:
    files, (runs, saved) = find_scenes(arguments.paths), _methods(arguments)
    results = {(m, scene): find_result(spec, scene, len(files) == 1) for m, spec in saved.items() for scene in files}
    frames_paths = [_frames_path(arguments, m, scene) for m in runs for scene in files if arguments.save_frames]
    weights = [options["weights"] for options in runs.values() if "weights" in options]
    _check_outputs(arguments, frames_paths, [*files.values(), *results.values(), *weights])
    load_plugin(arguments)
    enable_compilation_cache()
    for options in runs.values():
        Reconstructor(**options)  # so that bad weights are not blamed on the first scene

    scores: dict[str, dict[str, Scores]] = {method: {} for method in [*runs, *saved]}
    printer, panels = _Printer(list(files), list(scores)), dict[str, Any]()
    reading = {name: getattr(arguments, name) for name in READING_OPTIONS}
    for name, path in files.items():
        scene = read_scene(path, arguments.mask, **reading)
        others = {method: read_result(results[method, name], scene, arguments.time_axis) for method in saved}
        middle, shown = len(scene.mask) // 2, dict[str, np.ndarray]()
        for method in scores:
            with about(path):
                if method in saved:
                    frames, scores[method][name] = others[method], score_frames(scene, others[method])
                else:
                    frames, scores[method][name] = run_scene(scene, arguments.add_noise, progress=True, **runs[method])
            if arguments.save_frames and method in runs:
                write_arrays(_frames_path(arguments, method, name), {"frames": frames}, {})
            printer.row(name, method, scores[method][name])
            shown[method] = frames[middle].copy()
        if arguments.figure:
            panels[name] = scene.frames[middle].copy(), shown

    report: dict[str, Any] = {m: {"scenes": each, "mean": mean_scores(each.values())} for m, each in scores.items()}
    for method, found in report.items():
        printer.row("mean", method, found["mean"])
    if arguments.json:
        inputs: list[Any] = [*files.values(), *results.values(), *filter(None, [arguments.mask, arguments.plugin])]
        sources = {m: _run_record(runs[m]) if m in runs else {"results": saved[m]} for m in report}
        record = next(iter(report.values())) | {"methods": {m: report[m] | sources[m] for m in report}}
        record["options"] = reading | {"mask": arguments.mask, "add_noise": arguments.add_noise}
        record["inputs_sha256"] = {str(spec): provenance.sha256(spec) for spec in inputs}
        write_json(arguments.json, record | provenance.environment())
    for table in arguments.table:
        write_table(table, scores)
    if arguments.figure:
        from sci_jax.evaluation.comparison_figure import MOST_SCENES, draw_comparison

        draw_comparison(arguments.figure, dict(list(panels.items())[:MOST_SCENES]))
