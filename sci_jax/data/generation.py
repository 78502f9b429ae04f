"""Making a corpus's synthetic clips, on all cores, with the same result on any number of them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from tqdm import tqdm

from sci_jax.data.cache import Labelled, Pyramid, Volume
from sci_jax.data.scientific import scientific_clip
from sci_jax.data.slow_motion import slowed_clip
from sci_jax.data.synthetic import moving_layers, with_grain, with_small_objects
from sci_jax.machine import usable_cores

KINDS = ("layers", "slowed", "scientific")
BATCH = 16  # clips from one random stream
USUAL_FRAMES = 24  # most examples are short, so only some clips are as long as the longest
LONG_EVERY = 4
GRAINY_SHARE = 0.2


def make_clips(
    stills: list[np.ndarray],
    clips: list[Pyramid],
    kind: str,
    count: int,
    side: int,
    frames: int,
    seed: int,
    scenes: Sequence[str] = (),
) -> Iterator[Labelled]:
    """`count` clips of one of `KINDS`, drawing on the given pictures and clips, or on the named scientific scenes."""
    moving = [clip for clip in clips if len(clip[0]) > 1]

    def pick_picture(rng: np.random.Generator) -> np.ndarray:
        if stills and (not clips or rng.random() < 0.6):
            return stills[rng.integers(len(stills))]
        sharpest = clips[rng.integers(len(clips))][:3]
        volume = sharpest[rng.integers(len(sharpest))]
        return volume[rng.integers(len(volume))]

    def make(rng: np.random.Generator, number: int) -> Volume:
        length = USUAL_FRAMES if number % LONG_EVERY else max(frames, USUAL_FRAMES)
        if kind == "layers":
            shrink = rng.choice([1, rng.uniform(1, 2.5)])
            pace = rng.choice([1, 1, 1, rng.uniform(1, 4)])
            video = moving_layers(rng, lambda: pick_picture(rng), side, length, shrink, pace)
            return with_small_objects(rng, video) if rng.random() < 0.35 else video
        if kind == "scientific":
            return scientific_clip(rng, side, length, scenes)
        pyramid = moving[rng.integers(len(moving))]
        if rng.random() < 0.35:  # thinned out afterwards, so that its detail aliases
            return slowed_clip(rng, pyramid[0], 2 * side, length)[:, ::2, ::2]
        return slowed_clip(rng, pyramid[rng.integers(len(pyramid))], side, length)

    def make_batch(first: int) -> list[Volume]:
        rng = np.random.default_rng([seed, count, first, KINDS.index(kind)])
        videos = [make(rng, number) for number in range(first, min(first + BATCH, count))]
        share = 0 if kind == "scientific" else GRAINY_SHARE
        return [with_grain(rng, video) if rng.random() < share else video for video in videos]

    pool = ThreadPoolExecutor(usable_cores())
    firsts = range(0, count, BATCH)
    try:
        for batch in tqdm(pool.map(make_batch, firsts), f"making {kind} clips", len(firsts), leave=False, disable=None):
            yield from (({}, volume) for volume in batch)
    finally:
        pool.shutdown(cancel_futures=True)
