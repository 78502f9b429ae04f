"""The batches of a run, as a function of the step number alone, read ahead of the device."""

import collections
import itertools
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from ml_collections import ConfigDict

from sci_jax import physics
from sci_jax.calibration import normalized_mask
from sci_jax.data.corpus import Corpus
from sci_jax.data.sampler import MixedSampler, mask_crop, with_bayer_plane
from sci_jax.errors import InputError
from sci_jax.io.capture import read_mask
from sci_jax.training.step import BATCH_SPEC, Batch

READ_AHEAD = 4
_FRAME_COUNT_STREAM, _MASK_STREAM = 2**31, 2**31 + 1  # apart from the crops' streams, numbered by example


def fixed_masks(config: ConfigDict) -> np.ndarray | None:
    """The camera's masks (count, time, height, width), large enough to crop; None where each example draws its own."""
    camera, side = config.camera, max(config.data.crop, config.validation.crop)
    if camera.mask == "fresh":
        return None
    if generate := physics.MASK_GENERATORS.get(camera.mask):
        return generate((config.data.frames[0], side, side), seed=config.seed)[None]
    mask = normalized_mask(read_mask(camera.mask, time_axis=camera.time_axis))[0]
    masks = physics.split_planes(mask) if camera.bayer else mask[None]
    return np.pad(masks, [(0, 0), (0, 0), *((0, max(side - n, 0)) for n in masks.shape[2:])], "wrap")


class Feed:
    def __init__(self, config: ConfigDict, corpus: Corpus, masks: np.ndarray | None, mesh: Mesh) -> None:
        self.config, self.masks, self.sharding = config, masks, NamedSharding(mesh, BATCH_SPEC)
        self.unit, data = config.accumulate * mesh.size, config.data
        if config.batch % self.unit:
            raise InputError(
                f"config.batch ({config.batch}) must be a multiple of config.accumulate ({config.accumulate}) "
                f"times the number of devices ({mesh.size})"
            )
        self.counts = data.frames if masks is None else masks.shape[1:2]
        shares = np.array(data.frame_shares[: len(self.counts)])
        self.shares = shares / shares.sum()
        clips = list(map(with_bayer_plane, corpus.training)) if data.get("bayer_planes") else corpus.training
        self.samplers = {
            frames: MixedSampler(clips, corpus.synthetic, data.synthetic_share, data.crop, frames, config.seed)
            for frames in self.counts
        }

    def batch(self, step: int) -> Batch:
        seed, side, masks = self.config.seed, self.config.data.crop, self.masks
        frames = int(np.random.default_rng([seed, step, _FRAME_COUNT_STREAM]).choice(self.counts, p=self.shares))
        size = self.unit * max(1, self.config.batch * self.counts[0] // frames // self.unit)
        examples = np.arange(size).reshape(self.config.accumulate, -1)

        def crops(index: tuple[slice, ...]) -> np.ndarray:
            return np.stack([self.samplers[frames].crops(step, part) for part in examples[index[:2]].tolist()])

        def mask_crops(index: tuple[slice, ...]) -> np.ndarray:
            assert masks is not None
            rngs = [
                [np.random.default_rng([seed, step, _MASK_STREAM, e]) for e in part] for part in examples[index[:2]]
            ]
            return np.array([[mask_crop(masks, side, rng) for rng in part] for part in rngs])

        # Each host is asked only for its own devices' examples.
        shape = (*examples.shape, frames, side, side)
        readers = crops, None if masks is None else mask_crops
        return Batch(*jax.tree.map(lambda read: jax.make_array_from_callback(shape, self.sharding, read), readers))

    def batches(self, first_step: int) -> Generator[Batch, None, None]:
        with ThreadPoolExecutor(2) as pool:
            pending = (pool.submit(self.batch, step) for step in itertools.count(first_step))
            ready = collections.deque(itertools.islice(pending, READ_AHEAD))
            for future in pending:
                ready.append(future)
                yield ready.popleft().result()
