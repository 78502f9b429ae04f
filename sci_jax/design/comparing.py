"""What the default method should score on a clip, for each of several designs and optics."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sci_jax.design import KINDS
from sci_jax.design.patterns import Design
from sci_jax.errors import InputError, about
from sci_jax.evaluation.protocol import Scores, run_scene
from sci_jax.io.layout import Stack
from sci_jax.io.pictures import crop_to, to_grey
from sci_jax.io.scenes import Scene, full_scale
from sci_jax.options import TABLE, choice
from sci_jax.physics.lab_camera import LabCamera
from sci_jax.ranges import listed

VARIED = {"element": int, "blur": float, "density": float, "frames": int, "kind": str, "photons": float}
OPTICS = ("blur", "photons")
CHECKS = {"kind": choice("|".join(KINDS), "").check} | {name: TABLE[name].check for name in OPTICS}
USUAL = ("element=1,2,3", "blur=0,1")
MOST_ROWS = 200
LARGEST_SIDE = 256  # the middle of a larger clip is scored
SCORED_FRAMES = 32


def read_choices(given: Sequence[str]) -> dict[str, list[Any]]:
    """From words such as `element=1,2,3`."""
    choices = {}
    for word in given or USUAL:
        name, _, text = word.partition("=")
        if name not in VARIED or name in choices or not (values := listed(text, VARIED[name])):  # type: ignore[type-var]
            raise InputError(f"--compare takes NAME=VALUE,VALUE once for any of {', '.join(VARIED)}; not {word!r}")
        choices[name] = [CHECKS[name](value, name) for value in values] if name in CHECKS else values
    if (rows := math.prod(map(len, choices.values()))) > MOST_ROWS:
        raise InputError(f"these choices make {rows} combinations, and the limit is {MOST_ROWS}")
    return choices


def _middle(clip: Stack, count: int, size: tuple[int, int]) -> np.ndarray:
    scale = np.float32(full_scale(clip))
    return np.stack([to_grey(crop_to(clip[number], size).astype(np.float32) / scale) for number in range(count)])


def compare(
    clip: Stack, design: Design, camera: LabCamera, choices: dict[str, list[Any]]
) -> Iterator[tuple[dict[str, Any], Scores]]:
    """Every combination of the choices, with its scores. All are checked before the first is run."""
    height, width = np.min([clip.size, design.size, (LARGEST_SIDE, LARGEST_SIDE)], 0).tolist()
    cases = []
    for values in itertools.product(*choices.values()):
        chosen = dict(zip(choices, values, strict=True))
        optics = {name: value for name, value in chosen.items() if name in OPTICS}
        others = {name: value for name, value in chosen.items() if name not in optics}
        varied = dataclasses.replace(design, size=(height, width), **others)
        cases.append((chosen, varied, dataclasses.replace(camera, **optics)))
    longest = max(varied.frames for _, varied, _ in cases)
    with about(clip.variable):
        if len(clip) < longest:
            raise InputError(f"has {len(clip)} frames, and a snapshot takes {longest}")
        video = _middle(clip, min(len(clip), max(SCORED_FRAMES, longest)) // longest * longest, (height, width))
    for chosen, varied, optics_used in cases:
        scene = Scene(video[: len(video) // varied.frames * varied.frames], varied.mask(), camera=optics_used)
        yield chosen, run_scene(scene, gain=1, context=0)[1]
