"""The batches of a run, as a function of the step number alone, read ahead of the device."""

import collections
import functools
import itertools
import math
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, UInt8
from ml_collections import ConfigDict

from sci_jax import physics
from sci_jax.calibration import normalized_mask
from sci_jax.data.corpus import Corpus
from sci_jax.data.exposure import Recording, record_any_camera, record_often_ideal, record_one_camera
from sci_jax.data.sampler import MixedSampler, mask_crop, with_aliased_scales
from sci_jax.errors import InputError
from sci_jax.io.capture import read_mask

BATCH_SPEC = PartitionSpec(None, "batch")
READ_AHEAD = 4
_FRAME_COUNT_STREAM = 2**31  # apart from the crops' streams, numbered by example
_MASK_STREAM = 2**31 + 1


class Batch(NamedTuple):
    crops: UInt8[Array, "part example *snapshot time side side"]
    masks: Float[Array, "part example time side side"] | None  # None draws fresh ones


def fixed_masks(config: ConfigDict) -> np.ndarray | None:
    """The camera's masks (count, time, height, width), large enough to crop; None where each example draws its own."""
    camera = config.camera
    side = max(config.data.crop, config.validation.crop)
    if camera.mask == "fresh":
        return None
    if generate := physics.MASK_GENERATORS.get(camera.mask):
        return generate((config.data.frames[0], side, side), seed=config.seed)[None]
    mask = normalized_mask(read_mask(camera.mask, time_axis=camera.time_axis))[0]
    masks = physics.split_planes(mask) if camera.bayer else mask[None]
    return np.pad(masks, [(0, 0), (0, 0), *((0, max(side - n, 0)) for n in masks.shape[2:])], "wrap")


def example_lengths(config: ConfigDict, masks: np.ndarray | None) -> list[tuple[int, int]]:
    """The snapshots and frames of each kind of example."""
    frames = config.data.frames if masks is None else masks.shape[1:2]
    snapshots = config.data.snapshots
    return list(zip(itertools.cycle(snapshots), frames))


def batch_shapes(config: ConfigDict, masks: np.ndarray | None, devices: int) -> list[Batch]:
    """For each kind of example. All hold about as many frames as the first."""
    unit = config.accumulate * devices
    lengths = example_lengths(config, masks)
    shapes = []
    if config.batch % unit:
        raise InputError(
            f"config.batch ({config.batch}) must be a multiple of config.accumulate ({config.accumulate}) "
            f"times the number of devices ({devices})"
        )
    for snapshots, frames in lengths:
        per_device = max(1, config.batch * math.prod(lengths[0]) // (snapshots * frames) // unit)
        examples = (config.accumulate, per_device * devices)
        video = (frames, config.data.crop, config.data.crop)
        crops = jax.ShapeDtypeStruct((*examples, snapshots, *video), np.uint8)
        shapes.append(Batch(crops, None if masks is None else jax.ShapeDtypeStruct(examples + video, np.float32)))  # type: ignore[arg-type]
    return shapes


class BatchLoader:
    def __init__(self, config: ConfigDict, corpus: Corpus, masks: np.ndarray | None, mesh: Mesh) -> None:
        self.config = config
        self.masks = masks
        self.sharding = NamedSharding(mesh, BATCH_SPEC)
        self.shapes = batch_shapes(config, masks, mesh.size)
        data = config.data
        shares = np.array(data.frame_shares[: len(self.shapes)])
        self.shares = shares / shares.sum()
        clips = list(map(with_aliased_scales, corpus.training)) if data.bayer_planes else corpus.training
        self.samplers = [
            MixedSampler(clips, corpus.synthetic, data.synthetic_share, data.crop, snapshots * frames, config.seed)
            for snapshots, frames in example_lengths(config, masks)
        ]

    def batch(self, step: int) -> Batch:
        seed = self.config.seed
        side = self.config.data.crop
        masks = self.masks
        kind = np.random.default_rng([seed, step, _FRAME_COUNT_STREAM]).choice(len(self.shapes), p=self.shares)
        shape = self.shapes[kind].crops.shape
        examples = np.arange(shape[0] * shape[1]).reshape(shape[:2])

        def crops(index: tuple[slice, ...]) -> np.ndarray:
            videos = np.stack([self.samplers[kind].crops(step, part) for part in examples[index[:2]].tolist()])
            return videos.reshape(*videos.shape[:2], *shape[2:])

        def mask_crops(index: tuple[slice, ...]) -> np.ndarray:
            assert masks is not None
            parts = examples[index[:2]]
            rngs = [[np.random.default_rng([seed, step, _MASK_STREAM, example]) for example in part] for part in parts]
            return np.array([[mask_crop(masks, side, rng) for rng in part] for part in rngs])

        def sharded(like: jax.ShapeDtypeStruct, read: Any) -> Array:  # each host reads only its own devices' examples
            return jax.make_array_from_callback(like.shape, self.sharding, read)

        readers = Batch(crops, None if masks is None else mask_crops)  # type: ignore[arg-type]
        return jax.tree.map(sharded, self.shapes[kind], readers)

    def batches(self, first_step: int) -> Generator[Batch, None, None]:
        with ThreadPoolExecutor(2) as pool:
            pending = (pool.submit(self.batch, step) for step in itertools.count(first_step))
            ready = collections.deque(itertools.islice(pending, READ_AHEAD))
            for future in pending:
                ready.append(future)
                yield ready.popleft().result()


def example_keys(config: ConfigDict, number: Array, batch: Batch) -> Array:
    """One for each part and example."""
    parts, examples = batch.crops.shape[:2]
    keys = jax.random.split(jax.random.fold_in(jax.random.key(config.seed), number), parts * examples)
    return keys.reshape(parts, examples)


def record(camera: ConfigDict, keys: Array, part: Batch) -> Recording:
    """A recording for each example of one part."""
    crops = part.crops.reshape(len(keys), -1, *part.crops.shape[-3:])
    if part.masks is None and camera.ideal_share:
        return jax.vmap(functools.partial(record_often_ideal, ideal_share=camera.ideal_share))(keys, crops)
    if part.masks is None:
        return jax.vmap(record_any_camera)(keys, crops)
    one = functools.partial(record_one_camera, noise=camera.noise, vary_tone=camera.vary_tone)
    return jax.vmap(one)(keys, crops, part.masks)


def as_snapshots(array: Array) -> Array:
    """Examples and their snapshots on one axis."""
    return array.reshape(-1, *array.shape[2:])
