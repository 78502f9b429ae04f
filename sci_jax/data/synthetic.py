"""Synthetic clips: sharp pictures in slow motion, with occluders, as a high-speed camera sees the world."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import skimage.data

from sci_jax.data.cache import Volume
from sci_jax.io.pictures import to_grey

# All come inside scikit-image, with no download.
TRAINING_PICTURES = ("brick", "camera", "coffee", "coins", "grass", "gravel", "immunohistochemistry", "page", "text")
HELD_OUT_PICTURES = ("astronaut", "chelsea", "rocket")

Path2D = list[tuple[np.ndarray, np.ndarray]]  # each frame's linear map and shift


def bundled_pictures(names: Sequence[str]) -> list[np.ndarray]:
    return [to_grey(getattr(skimage.data, name)()) for name in names]


def as_bytes(video: np.ndarray) -> Volume:
    return video.round().clip(0, 255).astype(np.uint8)


def random_path(rng: np.random.Generator, speed: float, frames: int) -> Path2D:
    """An accelerating shift of about `speed` pixels a frame, with some rotation, zoom and shear."""
    velocity = rng.normal(0, speed, 2)
    acceleration = rng.normal(0, speed / 25, 2)
    strain = rng.normal(0, speed / 400, (2, 2))
    return [(np.eye(2) + t * strain, t * velocity + t * t / 2 * acceleration) for t in np.arange(frames) - frames / 2]


def film(picture: np.ndarray, path: Path2D, side: int, centre: np.ndarray, zoom: float) -> np.ndarray:
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    middle = np.full(2, side / 2)
    maps = (np.c_[zoom * linear, centre + shift - zoom * linear @ middle] for linear, shift in path)
    frames = [cv2.warpAffine(picture, m, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT) for m in maps]
    return np.array(frames, np.float32)


def _random_outline(rng: np.random.Generator) -> np.ndarray:
    cells = rng.integers(4, 14)
    field = cv2.resize(rng.normal(size=(cells, cells)).astype(np.float32), (320, 320), interpolation=cv2.INTER_CUBIC)
    return cv2.GaussianBlur((field > rng.uniform(0.3, 1.2)).astype(np.float32), (0, 0), rng.uniform(0.5, 1.3))


def moving_layers(
    rng: np.random.Generator,
    pick_picture: Callable[[], np.ndarray],
    side: int,
    frames: int,
    shrink: float = 1.0,
    pace: float = 1.0,
) -> Volume:
    """A background, and up to three cut-outs that move faster in front of it, at `pace` times their usual speed.

    The pictures are sampled `shrink` times more coarsely with no blur, so their fine detail aliases as a camera's does.
    """

    def shoot(picture: np.ndarray, path: Path2D) -> np.ndarray:
        centre = rng.uniform(0.35, 0.65, 2) * picture.shape[::-1]
        scaled = [(linear, shrink * pace * shift) for linear, shift in path]
        return film(picture, scaled, side, centre, shrink * rng.uniform(0.95, 1.25))

    video = shoot(pick_picture(), random_path(rng, rng.choice([0, 0, 0.1, 0.3, 0.7, 1.5]), frames))
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        path = random_path(rng, rng.choice([0.5, 1, 2, 3.5]), frames)
        video += shoot(_random_outline(rng), path).clip(0, 1) * (shoot(pick_picture(), path) - video)
    video += rng.choice([0, 0.5, 1]) * rng.standard_normal(video.shape, np.float32)
    return as_bytes(video)


def with_small_objects(rng: np.random.Generator, video: Volume) -> Volume:
    """A few balls and rods of a few pixels fly across it, at up to 12 pixels a frame. They wrap round its edges."""
    frames, side, _ = video.shape
    result = video.astype(np.float32)
    for _ in range(rng.integers(1, 3 + side // 16)):
        heading, tilt = rng.uniform(0, 7, 2)
        velocity = rng.uniform(1, 12) * np.array([np.cos(heading), np.sin(heading)])
        centres = rng.uniform(0, side, 2) + np.arange(frames)[:, None] * velocity
        offsets = ((np.arange(side) - centres[..., None] + side / 2) % side - side / 2).astype(np.float32)
        down = offsets[:, 0, :, None]
        across = offsets[:, 1, None]
        along = (np.cos(tilt) * down + np.sin(tilt) * across) / rng.choice([1, 1, 2, 4])
        distance = np.hypot(along, np.cos(tilt) * across - np.sin(tilt) * down)
        cover = ((rng.uniform(1, 5) - distance) / rng.uniform(0.3, 1.5) + 0.5).clip(0, 1)
        result += cover * (255 * rng.beta(0.6, 0.6) - result)
    return as_bytes(result)


def with_grain(rng: np.random.Generator, video: Volume) -> Volume:
    """Fresh in each frame, like speckle or shimmer. No method can recover it, so the uncertainty must allow for it."""
    width = rng.uniform(0.2, 1.5)
    grain = np.array([cv2.GaussianBlur(each, (0, 0), width) for each in rng.standard_normal(video.shape, np.float32)])
    return as_bytes(video + rng.uniform(0.5, 3) / grain.std() * grain)


def demo_video(frames: int, side: int = 256) -> np.ndarray:
    """A cat's face rolls across a slowly panning portrait, in [0, 1]."""
    portrait, cat = (cv2.GaussianBlur(p, (0, 0), 0.7) for p in bundled_pictures(("astronaut", "chelsea")))
    times = np.arange(frames) - frames / 2
    video = film(portrait, [(np.eye(2), t * np.array([0.6, 0.15])) for t in times], side, np.array([240, 190]), 1.4)
    roll = []
    for t in times:
        angle = 0.015 * t
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        roll.append((turn, -2.4 * turn @ np.array([1.6 * t, 0.27 * side])))
    rows, columns = np.indices((2048, 2048)) - 1024
    disc = np.clip((120 - np.hypot(rows, columns)) / 3, 0, 1).astype(np.float32)
    cover = film(disc, roll, side, np.array([1024, 1024]), 2.4).clip(0, 1)
    return (video + cover * (film(cat, roll, side, np.array([245, 165]), 2.4) - video)).clip(0, 255) / 255
