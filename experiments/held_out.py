"""How the weights and the automatic calibration hold up, on clips that training held out.

python -m experiments.held_out STUDY --clips CLIPS [--mask FILE ...] [--weights FILE]
"""

import argparse
import functools
import itertools
from collections.abc import Iterator
from typing import Unpack

import cv2
import numpy as np

import sci_jax
from experiments.videos import SIDE, cropped_mask, held_out_videos, slow_videos
from sci_jax import physics
from sci_jax.data.corpus import load_corpus
from sci_jax.data.sources import find_clips
from sci_jax.design import KINDS
from sci_jax.design.patterns import Design
from sci_jax.evaluation import metrics
from sci_jax.evaluation.protocol import mean_scores, run_scene
from sci_jax.inference import enable_compilation_cache
from sci_jax.io.pictures import crop_to
from sci_jax.io.scenes import Scene
from sci_jax.options import Options
from sci_jax.physics.geometry import Shear

METHODS: dict[str, Options] = {"default": {}, "network": {"refine": 0}, "gap-tv": {"method": "gap-tv"}}
STUDIES = (
    *("cameras", "calibration", "colour", "context", "ensembles", "patterns"),
    *("phases", "rounds", "shear", "tiles", "twins"),
)
Row = tuple[str, dict[str, float]]


def _with_coverage(scores: list[dict[str, float]]) -> dict[str, float]:
    covered = [100 * score["coverage"] for score in scores]
    spread = {"coverage": float(np.mean(covered)), "least": min(covered), "most": max(covered)}
    return {"psnr": mean_scores(scores)["psnr"]} | spread


def _tiled_code(turns: np.ndarray, frames: int) -> np.ndarray:
    """Each pixel of a tile opens at its turn. When all have opened, they begin again."""
    tiled = np.tile(turns, (SIDE, SIDE))[:SIDE, :SIDE]
    return (tiled == np.arange(frames)[:, None, None] % turns.size).astype(np.float32)


class Studies:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.videos = functools.partial(held_out_videos, arguments.clips)
        self.clips = arguments.clips
        self.weights = arguments.weights
        self.masks = {file: cropped_mask(file) for file in arguments.mask}

    def _with_weights(self, options: Options) -> Options:
        return options if "method" in options else options | {"weights": self.weights}

    def score(self, scene: Scene, add_noise: float = 0.0, **options: Unpack[Options]) -> dict[str, float]:
        return run_scene(scene, add_noise, **self._with_weights(options))[1]

    def scores(self, mask: np.ndarray, add_noise: float = 0.0, **options: Unpack[Options]) -> list[dict[str, float]]:
        return [self.score(Scene(video, mask), add_noise, **options) for video in self.videos(*mask.shape[:2])]

    def psnr(self, mask: np.ndarray, add_noise: float = 0.0, **options: Unpack[Options]) -> float:
        return mean_scores(self.scores(mask, add_noise, **options))["psnr"]

    def cameras(self) -> Iterator[Row]:
        """Other frame counts, masks and noise, against the network alone and GAP-TV."""
        cases = {f"random, {t} frames": (sci_jax.random_mask((t, SIDE, SIDE)), 0.0) for t in (2, 8, 16, 32, 50)}
        cases["random, 8 frames, noise 0.05"] = sci_jax.random_mask((8, SIDE, SIDE)), 0.05
        cases["shifting, 8 frames"] = sci_jax.shifting_mask((8, SIDE, SIDE)), 0.0
        cases["6x6 raster code, 36 frames"] = _tiled_code(np.arange(36).reshape(6, 6), 36), 0.0
        for name, (mask, noise) in (cases | {file: (mask, 0.0) for file, mask in self.masks.items()}).items():
            yield name, {key: self.psnr(mask, add_noise=noise, **options) for key, options in METHODS.items()}

    def calibration(self) -> Iterator[Row]:
        """An unknown gain and noise, against the best of a grid of given values, chosen with the truth in hand."""
        for file, mask in self.masks.items():
            for noise in (0.0, 0.03, 0.1):
                grid = [(1, k * max(noise, 0.01)) for k in (0, 0.5, 1, 1.5)] + [(0.8, noise), (1.25, noise)]
                best = max(self._rescaled(mask, noise, gain=37 * g, noise=37 * level, dark=0) for g, level in grid)
                automatic = {key: self._rescaled(mask, noise, **options) for key, options in METHODS.items()}
                yield f"{file}, noise {noise}", automatic | {"best given": best}

    def _rescaled(self, mask: np.ndarray, added: float, **options: Unpack[Options]) -> float:
        """PSNR at gain 37, with the result brought back to the truth's brightness, which no method can know."""
        run = sci_jax.Reconstructor(**self._with_weights(options))
        scores = []
        for seed, video in enumerate(self.videos(len(mask))):
            result = run(37 * sci_jax.simulate(video, mask, noise=added, seed=seed), mask)
            scores.append(metrics.psnr(video, result.frames * result.calibration.gain / 37))
        return float(np.mean(scores))

    def ensembles(self) -> Iterator[Row]:
        """Gain and coverage, clean and noisy."""
        for noise, size in ((0.0, 1), (0.0, 2), (0.0, 4), (0.0, 8), (0.05, 1), (0.05, 4)):
            scores = self.scores(sci_jax.random_mask((8, SIDE, SIDE)), ensemble=size, add_noise=noise)
            yield f"ensemble {size}, noise {noise}", _with_coverage(scores)

    def rounds(self) -> Iterator[Row]:
        """The refiner's rounds, on the clips and on slow layers."""
        mask = sci_jax.random_mask((8, SIDE, SIDE))
        slow = slow_videos(self.clips, 8)
        for rounds in (0, 1, 2, 4, 6, 8, 16):
            yield f"{rounds} rounds, clips", _with_coverage(self.scores(mask, refine=rounds))
            scores = [self.score(Scene(video, mask), refine=rounds) for video in slow]
            yield f"{rounds} rounds, slow layers", _with_coverage(scores)

    def twins(self) -> Iterator[Row]:
        """Coverage where frames four apart have the same mask."""
        yield "a 2x2 code, 16 frames", _with_coverage(self.scores(_tiled_code(np.arange(4).reshape(2, 2), 16)))

    def context(self) -> Iterator[Row]:
        """What neighbouring snapshots add, in recordings of four, where they continue each other and where not."""
        mask = sci_jax.random_mask((8, SIDE, SIDE))
        for kind, videos in (("clips", self.videos(32)), ("slow layers", slow_videos(self.clips, 32))):
            whole = np.stack(videos).reshape(len(videos), 4, *mask.shape)
            swept = whole.copy()
            swept[:, 1::2] = whole[:, 1::2, ::-1]
            recordings = {
                "continuous": whole,
                "a cut": np.concatenate([whole[:, :2], np.roll(whole[:, 2:], 1, 0)], 1),
                "an uncorrected sweep": swept,
                "unrelated": np.stack([np.roll(whole[:, n], n, 0) for n in range(4)], 1),
            }
            for name, group in recordings.items():
                scenes = (Scene(np.concatenate(recording), mask) for recording in group)
                scores = [self.score(scene, sweep="forward") for scene in scenes]
                gains = [score["context_psnr"] - score["psnr"] for score in scores]
                yield f"{kind}, {name}", {"gain": float(np.mean(gains)), "least": min(gains), "most": max(gains)}

    def phases(self) -> Iterator[Row]:
        for phases in range(1, sci_jax.Reconstructor(weights=self.weights).compiled.model.phases + 1):  # type: ignore[attr-defined]
            yield f"{phases} phase(s)", {"psnr": self.psnr(sci_jax.random_mask((8, SIDE, SIDE)), phases=phases)}

    def colour(self) -> Iterator[Row]:
        """PSNR on RGB, from a Bayer mosaic and from three channels."""
        clips = find_clips(self.clips)
        mask = sci_jax.random_mask((8, SIDE, SIDE))
        names = load_corpus(self.clips, side=SIDE, frames=8).held_out_names
        videos = []
        for clip in (clip for clip in clips if clip.name in names):
            frames = [
                cv2.resize(f, None, fx=0.62, fy=0.62, interpolation=cv2.INTER_AREA)
                for f in itertools.islice(clip.frames(), 8)
            ]
            videos.append(np.stack([crop_to(frame / np.float32(255), (SIDE, SIDE)) for frame in frames]))
        mosaics = [Scene(physics.mosaic(video, "rggb"), mask, "rggb", video) for video in videos]
        for name, scenes, key in (
            ("Bayer", mosaics, "rgb_psnr"),
            ("three channels", [Scene(v, mask) for v in videos], "psnr"),
        ):
            means = {
                method: mean_scores(self.score(scene, **options) for scene in scenes)
                for method, options in METHODS.items()
            }
            psnrs = {method: scores[key] for method, scores in means.items()}
            yield name, psnrs | {"coverage": 100 * means["default"]["coverage"]}

    def shear(self) -> Iterator[Row]:
        """One random mask, and frames that land further and further along."""
        for frames, step in ((8, 1), (8, 2), (28, 2)):
            mask = np.broadcast_to(sci_jax.random_mask((2, SIDE, SIDE))[0], (frames, SIDE, SIDE))
            scenes = [Scene(video, mask, geometry=Shear(step, frames=frames)) for video in self.videos(frames)]
            means = {key: mean_scores(self.score(s, **options) for s in scenes) for key, options in METHODS.items()}
            yield f"{frames} frames, shear {step}", {key: scores["psnr"] for key, scores in means.items()}

    def patterns(self) -> Iterator[Row]:
        """The kinds of `sci-jax design`, with sharp optics and no noise."""
        videos = {"clips": self.videos(8), "slow layers": slow_videos(self.clips, 8)}
        for element, kind in itertools.product((1, 2, 3), KINDS):
            mask = Design(8, (SIDE, SIDE), element, kind).mask()
            scores = {key: [self.score(Scene(v, mask), gain=1) for v in each] for key, each in videos.items()}
            yield f"{kind}, element {element}", {key: mean_scores(each)["psnr"] for key, each in scores.items()}

    def tiles(self) -> Iterator[Row]:
        for tile in (224, 128, 64):
            yield f"224x224 in tiles of {tile}", {"psnr": self.psnr(sci_jax.random_mask((8, 224, 224)), tile=tile)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--clips", required=True)
    parser.add_argument("--mask", nargs="*", default=[], help="real masks, cropped to 128x128")
    parser.add_argument("--weights")
    arguments = parser.parse_args()
    enable_compilation_cache()
    studies = Studies(arguments)
    for study in arguments.studies:
        for name, figures in getattr(studies, study)():
            print(f"{name}: {', '.join(f'{key} {value:.2f}' for key, value in figures.items())}", flush=True)


if __name__ == "__main__":
    main()
