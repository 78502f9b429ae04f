"""Does adapting the weights to one recording, with no true frames, improve it? Scored on held-out clips.

python -m experiments.adaptation --clips CLIPS [--steps N] [--rate R] [--weights FILE]
"""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from experiments.videos import SIDE, held_out_videos
from sci_jax import physics
from sci_jax.evaluation.metrics import psnr
from sci_jax.inference import enable_compilation_cache
from sci_jax.models import Runtime, Weights
from sci_jax.models.weights import load_weights
from sci_jax.training.optimizers import muon

FRAMES, CROP, HIDDEN_SHARE = 8, 64, 0.05
Lesson = tuple[np.ndarray, np.ndarray, np.ndarray]  # a video, the mask that the network sees, and one that it does not


def hidden_pixels(video: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> Lesson:
    """Predict a few pixels of the measurement from the rest. The truth enters only through its own mask."""
    hidden = rng.random(mask.shape[1:]) < HIDDEN_SHARE
    return video, mask * ~hidden, mask * hidden


def own_result(video: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> Lesson:
    """Expose a first result through a new mask, and predict what yet another would measure."""
    seen, unseen = (physics.random_mask((FRAMES, CROP, CROP), seed=int(seed)) for seed in rng.integers(2**31, size=2))
    return video, seen, unseen


def main(arguments: argparse.Namespace) -> None:
    enable_compilation_cache()
    (model, start), optimizer = load_weights(arguments.weights, Runtime.tuned(unroll=True)), muon()

    @jax.jit
    def recover(weights: Weights, video: Array, mask: Array) -> Array:
        return model.run(weights, physics.forward(video, mask)[None], mask[None], jnp.zeros(1)).frames[0]

    @jax.jit
    def step(weights: Weights, state: object, lesson: Lesson, rate: float) -> tuple[Weights, object]:
        video, seen, unseen = map(jnp.asarray, lesson)

        def loss(weights: Weights) -> Array:
            return jnp.log(jnp.mean(physics.forward(recover(weights, video, seen) - video, unseen) ** 2) + 1e-6)

        return optimizer.update(weights, jax.grad(loss)(weights), state, jnp.float32(rate))

    mask, rng = physics.random_mask((FRAMES, SIDE, SIDE)), np.random.default_rng(0)
    recordings = [np.split(video, 2) for video in held_out_videos(arguments.clips, 2 * FRAMES)]
    unadapted = [[np.asarray(recover(start, video, mask)) for video in snapshots] for snapshots in recordings]
    for teach in (hidden_pixels, own_result):
        gains, seconds = [], []
        for snapshots, first in zip(recordings, unadapted, strict=True):
            weights, state, began = start, optimizer.init(start), time.perf_counter()
            for number in range(arguments.steps):
                crop = np.s_[:, *(slice(at, at + CROP) for at in rng.integers(SIDE - CROP + 1, size=2))]
                lesson = teach((snapshots if teach is hidden_pixels else first)[0][crop], mask[crop], rng)
                weights, state = step(weights, state, lesson, arguments.rate * (1 - number / arguments.steps))
            after = [np.asarray(recover(weights, video, mask)) for video in snapshots]
            seconds.append(time.perf_counter() - began)
            gains.append([psnr(v, new) - psnr(v, old) for v, new, old in zip(snapshots, after, first, strict=True)])
        same, following = np.mean(gains, 0)
        print(
            f"{teach.__name__}: {same:+.2f} dB on that snapshot and {following:+.2f} dB on the next, "
            f"for {np.median(seconds):.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clips", required=True)
    parser.add_argument("--weights")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--rate", type=float, default=3e-4)
    main(parser.parse_args())
