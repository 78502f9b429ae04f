import contextlib
import dataclasses
import functools
from argparse import Namespace

import numpy as np
from tqdm import tqdm

from sci_jax import physics
from sci_jax.cli.arguments import flags_of, input_files
from sci_jax.errors import InputError, about, warn
from sci_jax.io import formats, writers
from sci_jax.io.capture import load_mask, read_mask
from sci_jax.io.contents import Contents
from sci_jax.io.layout import Stack, picture_or_stack
from sci_jax.io.pictures import crop_to, to_grey
from sci_jax.io.scenes import full_scale, read_video
from sci_jax.io.spool import Spool
from sci_jax.options import CalibrationOptions, CameraOptions, SceneOptions, checked
from sci_jax.physics.geometry import STORED_NAME, Geometry, geometry_of
from sci_jax.physics.lab_camera import LabCamera
from sci_jax.ranges import chosen_range

DEFAULT_FRAMES = 8


def _stored_mask(file: str, options: SceneOptions, geometry: Geometry) -> np.ndarray:
    if not geometry.moves_frames:
        return read_mask(file, time_axis=options["time_axis"], mask_frames=options["mask_frames"])
    stack = picture_or_stack(Contents.open(file).require("mask"), options["time_axis"])
    patterns = len(chosen_range(options["mask_frames"], len(stack), "mask frames"))
    frames = patterns if patterns > 1 else options["frames"] or DEFAULT_FRAMES
    return load_mask(stack, options["mask_frames"], dataclasses.replace(geometry, frames=frames))


def _mask(arguments: Namespace, options: SceneOptions, geometry: Geometry, video: Stack) -> np.ndarray:
    frames = options["frames"]
    if generate := physics.MASK_GENERATORS.get(arguments.mask):
        if options["mask_frames"]:
            raise InputError("--mask-frames takes part of a mask file; --frames sets the length of a generated mask")
        with about(arguments.input):
            mask = generate((frames or DEFAULT_FRAMES, *video.size), arguments.density, arguments.seed)
        return np.broadcast_to(mask[0], mask.shape) if geometry.moves_frames else mask
    mask = _stored_mask(arguments.mask, options, geometry)
    if frames and frames > len(mask):
        raise InputError(f"{arguments.mask}: has {len(mask)} frames, fewer than --frames {frames}")
    if mask.shape[1:] != video.size:
        warn(f"{arguments.input}: its frames are {video.size}; their middle is cropped to the mask's {mask.shape[1:]}")
    with about(arguments.mask):
        return physics.checked_mask(mask[:frames] / max(mask.max(), 1))


def run(arguments: Namespace) -> None:
    if not formats.holds_arrays(arguments.output):
        raise InputError(f"{arguments.output}: a simulation is written as {formats.ARRAY_OUTPUTS}")
    options = flags_of(SceneOptions, arguments)
    geometry = geometry_of(options)
    bayer = checked(CalibrationOptions, {"bayer": vars(arguments).get("bayer")})["bayer"]
    writers.check_writable(arguments.output, input_files(arguments))
    video = read_video(arguments.input, time_axis=options["time_axis"])
    mask = _mask(arguments, options, geometry, video)
    colour = bool(bayer) or arguments.channels == 3
    if colour and not video.colour:
        raise InputError(f"{arguments.input}: is grey, so it cannot give a colour snapshot")
    count = min(len(video) // len(mask), arguments.snapshots or len(video))
    if not count:
        raise InputError(f"{arguments.input}: has {len(video)} frames, and a snapshot takes {len(mask)}")
    scale = np.float32(full_scale(video))
    camera = LabCamera.of(flags_of(CameraOptions, arguments))
    with (
        contextlib.closing(Spool(arguments.output)) as snapshots,
        contextlib.closing(Spool(arguments.output)) as truth,
    ):
        for number in tqdm(range(count), "exposing", leave=False, delay=1, disable=None):
            pictures = (video[number * len(mask) + t].astype(np.float32) / scale for t in range(len(mask)))
            frames = np.stack([crop_to(p if colour else to_grey(p), mask.shape[1:]) for p in pictures])
            seed = arguments.seed + (number << 32)
            expose = functools.partial(physics.simulate, frames, bayer=bayer, **geometry.record())
            y = camera.snapshot(expose, mask, number, arguments.seed)
            snapshots.extend(physics.add_noise(y, arguments.noise, seed)[None])
            truth.extend(frames)
        texts = {"bayer": bayer} if bayer else {}
        stored = camera.recorded_mask(mask)
        if geometry.moves_frames:
            texts[STORED_NAME] = str(geometry)
            stored = stored[0] if (stored == stored[0]).all() else stored
        writers.write_arrays(arguments.output, {"meas": snapshots, "mask": stored, "orig": truth}, texts)
    print("wrote {}: {} snapshot(s), each of {} frames of {}x{}".format(arguments.output, count, *mask.shape))
