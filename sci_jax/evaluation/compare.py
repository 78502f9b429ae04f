"""Several methods on the same scenes: our own runs, and frames that other programs saved."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sci_jax.errors import about
from sci_jax.evaluation import provenance
from sci_jax.evaluation.protocol import Scores, mean_scores, run_scene, score_frames
from sci_jax.evaluation.saved_results import find_result, read_result
from sci_jax.inference import Reconstructor
from sci_jax.inference.methods import weights_files
from sci_jax.io.scenes import Scene, read_scene
from sci_jax.options import Options, SceneOptions
from sci_jax.physics.lab_camera import LabCamera


def file_name(name: str) -> str:
    return re.sub(r"[^\w+-]", "_", name).lower()


@dataclasses.dataclass(frozen=True)
class Comparison:
    scenes: dict[str, Path]
    runs: dict[str, Options]
    saved: dict[str, str]  # for each other program, where its results are
    reading: SceneOptions
    mask: str | None = None  # in place of each scene's own
    bayer: str | None = None
    add_noise: float = 0.0
    camera: LabCamera = dataclasses.field(default_factory=LabCamera)

    def _saved_results(self, scene: str) -> dict[str, str]:
        return {method: find_result(spec, scene, list(self.scenes)) for method, spec in self.saved.items()}

    def inputs(self) -> list[Any]:
        results = [spec for scene in self.scenes for spec in self._saved_results(scene).values()]
        return [*self.scenes.values(), *results, *filter(None, [self.mask])]

    def results(self) -> Iterator[tuple[str, Scene, str, np.ndarray, Scores]]:
        """For each scene and method: the scene's name, the scene, the method's name, its frames and its scores."""
        for options in self.runs.values():
            Reconstructor(**options)  # so that bad weights are not blamed on the first scene
        for name, path in self.scenes.items():
            scene = dataclasses.replace(read_scene(path, self.mask, self.bayer, **self.reading), camera=self.camera)
            # Saved results are read first, so that a bad one is refused at once.
            specs = self._saved_results(name)
            others = {method: read_result(spec, scene, self.reading["time_axis"]) for method, spec in specs.items()}
            with about(path):
                for method, options in self.runs.items():
                    yield name, scene, method, *run_scene(scene, self.add_noise, progress=True, **options)
                for method, frames in others.items():
                    yield name, scene, method, frames, score_frames(scene, frames)

    def record(self, scores: dict[str, dict[str, Scores]], plugin: str | None) -> dict[str, Any]:
        """The scores, by method and scene, and what they depend on. The first method's stand at the top level too."""
        report = {method: {"scenes": each, "mean": mean_scores(each.values())} for method, each in scores.items()}
        sources: dict[str, dict[str, Any]] = {method: {"results": spec} for method, spec in self.saved.items()}
        for method, options in self.runs.items():
            has_weights = Reconstructor(**options).compiled.model.has_weights
            own, *borrowed = map(provenance.sha256, weights_files(options))
            sources[method] = {"options": options, "weights_sha256": own if has_weights else None}
            sources[method]["borrowed_weights_sha256"] = borrowed
        return {
            **next(iter(report.values())),
            "methods": {method: report[method] | sources[method] for method in report},
            "options": {**self.reading, "bayer": self.bayer, "mask": self.mask, "add_noise": self.add_noise},
            "camera": dataclasses.asdict(self.camera),
            "inputs_sha256": {str(spec): provenance.sha256(spec) for spec in [*self.inputs(), *filter(None, [plugin])]},
            **provenance.environment(),
        }
