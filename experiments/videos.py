"""What the studies expose: videos in [0, 1] that no training has seen, and real masks of their size."""

import numpy as np

from sci_jax.calibration import normalized_mask
from sci_jax.data import synthetic
from sci_jax.data.corpus import load_corpus
from sci_jax.data.sampler import CropSampler
from sci_jax.io.capture import read_mask

SIDE = 128


def cropped_mask(file: str) -> np.ndarray:
    return normalized_mask(read_mask(file))[0][:, :SIDE, :SIDE]


def held_out_videos(clips: str, frames: int, side: int = SIDE) -> list[np.ndarray]:
    """One crop of each held-out clip that is large enough."""
    sampler = CropSampler(load_corpus(clips, side=side, frames=frames).held_out, side, frames)
    rng = np.random.default_rng(1)
    return [sampler.draw(rng, clip) / np.float32(255) for clip in range(len(sampler.clips))]


def slow_videos(clips: str, frames: int, side: int = SIDE) -> list[np.ndarray]:
    """Eight clips of layers that move as a high-speed camera's scenes do, cut from held-out pictures."""
    held_out = load_corpus(clips, side=side, frames=8).held_out
    pictures = synthetic.bundled_pictures(synthetic.HELD_OUT_PICTURES) + [pyramid[1][0] for pyramid in held_out]
    rng = np.random.default_rng(3)

    def pick_picture() -> np.ndarray:
        return pictures[rng.integers(len(pictures))]

    return [synthetic.moving_layers(rng, pick_picture, side, frames) / np.float32(255) for _ in range(8)]
