import contextlib
from argparse import Namespace

import numpy as np
from tqdm import tqdm

from sci_jax import physics
from sci_jax.atomic import check_output
from sci_jax.cli.arguments import input_files
from sci_jax.errors import InputError, about, warn
from sci_jax.io import writers
from sci_jax.io.capture import read_mask
from sci_jax.io.layout import Stack
from sci_jax.io.pictures import crop_to, to_grey
from sci_jax.io.scenes import read_video, white_level


def _mask(arguments: Namespace, video: Stack) -> np.ndarray:
    if generate := physics.MASK_GENERATORS.get(arguments.mask):
        with about(arguments.input):
            return generate((arguments.frames or 8, *video.size), arguments.density, arguments.seed)
    mask = read_mask(arguments.mask, time_axis=arguments.time_axis)
    if arguments.frames and arguments.frames > len(mask):
        raise InputError(f"{arguments.mask}: has {len(mask)} frames, fewer than --frames {arguments.frames}")
    if mask.shape[1:] != video.size:
        warn(f"{arguments.input}: its frames are {video.size}; their middle is cropped to the mask's {mask.shape[1:]}")
    with about(arguments.mask):
        return physics.checked_mask(mask[: arguments.frames] / max(mask.max(), 1))


def run(arguments: Namespace) -> None:
    if not writers.holds_arrays(arguments.output):
        raise InputError(f"{arguments.output}: a simulation is written as npz or mat")
    check_output(arguments.output, input_files(arguments))
    video = read_video(arguments.input, time_axis=arguments.time_axis)
    mask, colour = _mask(arguments, video), bool(arguments.bayer) or arguments.channels == 3
    if colour and not video.colour:
        raise InputError(f"{arguments.input}: is grey, so it cannot give a colour snapshot")
    count = min(len(video) // len(mask), arguments.snapshots or len(video))
    if not count:
        raise InputError(f"{arguments.input}: has {len(video)} frames, and a snapshot takes {len(mask)}")
    white = np.float32(white_level(video))
    with (
        contextlib.closing(writers.Spool(arguments.output)) as snapshots,
        contextlib.closing(writers.Spool(arguments.output)) as truth,
    ):
        for number in tqdm(range(count), "exposing", leave=False, delay=1, disable=None):
            pictures = (video[number * len(mask) + t].astype(np.float32) / white for t in range(len(mask)))
            frames = np.stack([crop_to(p if colour else to_grey(p), mask.shape[1:]) for p in pictures])
            seed = arguments.seed + (number << 32)
            snapshots.extend(
                physics.simulate(frames, mask, noise=arguments.noise, seed=seed, bayer=arguments.bayer)[None]
            )
            truth.extend(frames)
        texts = {"bayer": arguments.bayer} if arguments.bayer else {}
        writers.write_arrays(arguments.output, {"meas": snapshots, "mask": mask, "orig": truth}, texts)
    print(
        f"wrote {arguments.output}: {count} snapshot(s), each of {len(mask)} frames of {mask.shape[1]}x{mask.shape[2]}"
    )
