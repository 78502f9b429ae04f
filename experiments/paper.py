"""The paper's Tables 1 to 5 and its uncertainty figure.

    python -m experiments.paper table1 --scale small --clips CLIPS --scenes SCENES

Each trains what it needs under --workdir and shares those runs with the others; running again resumes.
"""

import argparse
import dataclasses
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from ml_collections import ConfigDict

import sci_jax
from sci_jax.atomic import write_json
from sci_jax.cli.reporting import run_command
from sci_jax.data import synthetic
from sci_jax.evaluation.protocol import Scores, find_scenes, mean_scores, run_scene
from sci_jax.inference import enable_compilation_cache
from sci_jax.io.scenes import Scene, read_scene
from sci_jax.main import load_config
from sci_jax.models import PaperNetwork
from sci_jax.options import ModelOptions
from sci_jax.outputs.drawing import save_page
from sci_jax.ranges import middle_of
from sci_jax.training import train_and_evaluate

CONFIG = Path(__file__).parent.parent / "configs" / "ctm_dun.py"
SMALL_SIDE = 128
SMALL_STEPS = {"mean": 2000, "variance": 100, "phases": 2000}
Row = tuple[str, Scores, str]  # what was run, our scores, and the published figure

# Each changes the whole network, with its three phases.
ABLATIONS: dict[str, tuple[dict[str, Any], str]] = {
    "without BDA": ({"attention": ("dilated",)}, "31.11"),
    "without DSA": ({"attention": ("blocked",)}, "31.04"),
    "without feature fusion": ({"fusion": False}, "27.81"),
    "BDA in place of DSA": ({"attention": ("blocked", "blocked")}, "0.33 lower"),
    "DSA in place of BDA": ({"attention": ("dilated", "dilated")}, "0.87 lower"),
    "DSA before BDA": ({"attention": ("dilated", "blocked")}, "no difference"),
}


def mask_like_the_scenes(shape: tuple[int, int, int], seed: int = 0) -> np.ndarray:
    """The six scenes' mask is one pattern that moves right by a pixel a frame."""
    return sci_jax.shifting_mask(shape, seed=seed)[..., ::-1]


class Study:
    def __init__(self, arguments: argparse.Namespace, seed: int) -> None:
        self.arguments = arguments
        self.seed = seed
        self.folder = arguments.workdir / arguments.scale / f"seed{seed}"
        self.files = list(find_scenes([arguments.scenes]).values())
        self.small = arguments.scale == "small"
        self.scenes = [self.read(file) for file in self.files]

    def read(self, file: Path) -> Scene:
        """At the small scale, only the middle of the first snapshot."""
        scene = read_scene(file)
        if not self.small:
            return scene
        middle = middle_of(scene.mask.shape[1:], SMALL_SIDE)
        return Scene(scene.frames[: len(scene.mask), *middle], scene.mask[:, *middle], scene.bayer)

    def train(self, name: str, **model: Any) -> Path:
        """As in the paper, under the scenes' mask; their frames are never trained on."""
        overrides = [f"--config.seed={self.seed}"]
        if self.small:  # in steps, so that a slower design gets as many
            for stage, steps in SMALL_STEPS.items():
                overrides += [f"--config.stages.{stage}.steps={steps}", f"--config.stages.{stage}.minutes=0"]
        config = load_config(f"{CONFIG}:{'small' if self.small else 'full'}", overrides + self.arguments.overrides)
        config.model.update(model)
        config.data.source = self.arguments.clips
        config.camera.mask = str(self.files[0])
        if not config.model.uncertainty:
            # One stage, with the work of all three. The estimator is as large as one of the whole network's phases.
            only = ConfigDict(config.stages.phases.to_dict())
            only.steps += (config.stages.mean.steps + config.stages.variance.steps) // PaperNetwork.phases
            only.update(start="", rate=config.stages.mean.rate)
            config.stages.phases = only
            config.schedule = ("phases",)
        folder = self.folder / name.replace(" ", "-")
        train_and_evaluate(config, folder)
        return folder / "weights.safetensors"

    def score(self, scenes: list[Scene] | None = None, **options: Unpack[ModelOptions]) -> Scores:
        mean = mean_scores(run_scene(scene, gain=1, noise=0, **options)[1] for scene in scenes or self.scenes)
        return {"psnr": mean["psnr"], "ssim": mean["ssim"], "seconds": mean["seconds"] / mean["snapshots"]}

    def score_phases(self, phases: int) -> Scores:
        return self.score(weights=self.train(f"{phases} phases", phases=phases, uncertainty=False))

    def table1(self) -> Iterator[Row]:
        yield "CTM-SCI", self.score(weights=self.train("whole")), "36.52"
        yield "without uncertainty", self.score_phases(3), "36.29"
        yield "GAP-TV", self.score(method="gap-tv"), "26.58"

    def table2(self) -> Iterator[Row]:
        weights = self.train("whole")
        given = self.arguments.large_scenes
        large = [read_scene(file) for file in find_scenes([given]).values()] if given else []
        for side, published in ((512, "41.41"), (1024, "40.13"), (2048, "38.04")):
            if scenes := [scene for scene in large if scene.mask.shape[1] == side]:
                yield f"{side}x{side}", self.score(scenes, weights=weights), published
            else:
                side //= 4 if self.small else 1
                made = Scene(synthetic.demo_video(8, side).astype(np.float32), mask_like_the_scenes((8, side, side)))
                yield f"{side}x{side}, a synthetic scene", self.score([made], weights=weights), published

    def table3(self) -> Iterator[Row]:
        weights = self.train("whole")
        yield "the training mask", self.score(weights=weights), "36.52"

        def under(make: Callable[..., np.ndarray], seed: int) -> Scores:
            scenes = [dataclasses.replace(scene, mask=make(scene.mask.shape, seed=seed)) for scene in self.scenes]
            return self.score(scenes, weights=weights)

        for seed, published in ((1, "36.47"), (2, "36.48")):
            yield f"unseen mask {seed}", under(mask_like_the_scenes, seed), published
        yield "a mask that does not shift", under(sci_jax.random_mask, 3), ""

    def table4(self) -> Iterator[Row]:
        yield "whole block", self.score(weights=self.train("whole")), "36.52"
        for name, (change, published) in ABLATIONS.items():
            yield name, self.score(weights=self.train(f"whole {name}", **change)), published

    def table5(self) -> Iterator[Row]:
        for phases, published in enumerate(("35.51", "36.12", "36.29", "36.37"), 1):
            yield f"{phases} phase(s)", self.score_phases(phases), published

    def uncertainty(self) -> Iterator[Row]:
        run = sci_jax.Reconstructor(weights=self.train("whole"), gain=1, noise=0)
        for file, scene in zip(self.files, self.scenes, strict=True):
            y = sci_jax.simulate(scene.frames[: len(scene.mask)], scene.mask)
            result = run(y, scene.mask)
            save_page(page := self.folder / f"uncertainty-{file.stem}.png", y, result.frames, result.uncertainty)
            print(f"wrote {page}")
        yield from ()


def run(arguments: argparse.Namespace) -> None:
    enable_compilation_cache()
    tables = []
    for seed in arguments.seeds:
        study = Study(arguments, seed)
        if rows := list(getattr(study, arguments.what)()):
            write_json(study.folder / f"{arguments.what}.json", {name: scores for name, scores, _ in rows})
            tables.append(rows)
    if tables:
        print(f"| {arguments.what} | PSNR for each seed | SSIM | seconds a snapshot | published PSNR |")
        print("|---|---|---|---|---|")
    for of_seeds in zip(*tables, strict=True):
        name, _, published = of_seeds[0]
        psnrs = ", ".join(f"{scores['psnr']:.2f}" for _, scores, _ in of_seeds)
        ssim, seconds = (np.mean([scores[key] for _, scores, _ in of_seeds]) for key in ("ssim", "seconds"))
        print(f"| {name} | {psnrs} | {ssim:.3f} | {seconds:.3g} | {published} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=[*(f"table{number}" for number in range(1, 6)), "uncertainty"])
    parser.add_argument("--scale", choices=("small", "paper"), required=True)
    parser.add_argument("--clips", default="", help="training clips; default: synthetic ones")
    parser.add_argument("--scenes", required=True, help="a folder of scenes to score")
    parser.add_argument("--large-scenes", help="for Table 2; default: synthetic ones")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="each trains every network once")
    parser.add_argument("--workdir", type=Path, default=Path("runs/paper"))
    arguments, overrides = parser.parse_known_args()
    arguments.overrides = overrides
    return run_command(lambda: run(arguments))


if __name__ == "__main__":
    sys.exit(main())
