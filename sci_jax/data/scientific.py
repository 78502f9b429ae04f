"""Synthetic scenes of the kinds that labs film, most of them sparse and on black. Each gives values near [0, 1]."""

import string
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from sci_jax.data.cache import Volume
from sci_jax.data.synthetic import as_bytes, film, random_path

SceneGenerator = Callable[[np.random.Generator, int, int], np.ndarray]  # of a side and a number of frames


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _smooth_noise(rng: np.random.Generator, side: int, grain: float) -> np.ndarray:
    cells = max(round(side / grain), 2)
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)


def _spots(centres: np.ndarray, radii: np.ndarray, peaks: np.ndarray, side: int) -> np.ndarray:
    """Gaussian spots at `centres` (frame, spot, 2), which wrap round the edges. `peaks` may differ by frame."""
    offsets = (np.arange(side, dtype=np.float32) - centres[..., None].astype(np.float32) + side / 2) % side - side / 2
    # The bound keeps denormal numbers, which are slow, out of the product.
    profiles = np.exp(-0.5 * np.minimum((offsets / radii[:, None, None].astype(np.float32)) ** 2, 50))
    return (profiles[:, :, 0] * peaks[..., None].astype(np.float32)).mT @ profiles[:, :, 1]


def _drift(rng: np.random.Generator, starts: np.ndarray, speed: float, frames: int) -> np.ndarray:
    """Paths through a steady flow, uniform or with eddies, and at times with Brownian motion."""
    stream = rng.normal(0, speed, 2)
    waves = rng.normal(0, 0.04, (4, 2))
    phases = rng.uniform(0, 7, 4)
    swirls = rng.choice([0, 4, 12]) * speed * waves[:, ::-1] * (1, -1)
    jitter = rng.choice([0, 0, 0, 0.3])
    path = [starts]
    for _ in range(frames - 1):
        eddies = np.sin(path[-1] @ waves.T + phases) @ swirls
        path.append(path[-1] + stream + eddies + rng.normal(0, jitter, starts.shape))
    return np.array(path)


def tracers(rng: np.random.Generator, side: int, frames: int) -> np.ndarray:
    """From a few to so many that they cover a good part of the picture."""
    radius = _log_uniform(rng, 0.45, 2)
    count = 1 + round(side**2 * _log_uniform(rng, 0.001, 0.06 / radius**2))
    centres = _drift(rng, rng.uniform(0, side, (count, 2)), _log_uniform(rng, 0.2, 4), frames)
    radii = radius * np.exp(rng.normal(0, rng.choice([0, 0.1, 0.3]), count))
    return _spots(centres, radii, rng.uniform(rng.uniform(0.1, 0.7), 1, count), side)


def sparks(rng: np.random.Generator, side: int, frames: int) -> np.ndarray:
    """They fly from one place, fall and fade. Each frame holds a short streak of each."""
    count = rng.integers(10, 120)
    moments = 3
    ages = np.arange(frames * moments)[:, None] / moments - rng.uniform(-20, frames, count)
    velocities = rng.normal(0, _log_uniform(rng, 0.8, 3), (count, 2))
    gravity = rng.normal(0, 0.04, 2)
    centres = side * rng.uniform(0.2, 0.8, 2) + ages[..., None] * velocities + ages[..., None] ** 2 * gravity / 2
    peaks = (ages > 0) * rng.uniform(0.3, 1.5, count) * np.exp(-np.abs(ages) / rng.uniform(5, 40, count))
    return _spots(centres, rng.uniform(0.6, 1.4, count), peaks, side).reshape(frames, moments, side, side).mean(1)


def droplets(rng: np.random.Generator, side: int, frames: int) -> np.ndarray:
    """Drops that meet and part, lit from behind: dark, with a bright core."""
    count = rng.integers(3, 25)
    speed = _log_uniform(rng, 0.3, 2)
    velocities = rng.normal(0, speed, 2) + rng.normal(0, speed / 2, (count, 2))
    centres = rng.uniform(0, side, (count, 2)) + np.arange(frames)[:, None, None] * velocities
    depth = _spots(centres, _log_uniform(rng, 2, 9) * rng.uniform(0.4, 1.5, count), np.ones(count), side)
    inside = np.clip((depth - 0.4) * _log_uniform(rng, 5, 30), 0, 1)
    core = rng.uniform(0, 0.9) * np.clip((depth - rng.uniform(0.6, 0.9)) * 6, 0, 1)
    return (rng.uniform(0.5, 0.9) + 0.04 * _smooth_noise(rng, side, 50)) * (1 - inside * (0.9 - core))


def cells(rng: np.random.Generator, side: int, frames: int) -> np.ndarray:
    """Fluorescent cells with membranes and grainy insides, in tissue that creeps and flashes."""
    count = rng.integers(5, 50)
    radii = _log_uniform(rng, 3, 9) * rng.uniform(0.7, 1.3, count)
    depth = _spots(rng.uniform(0, side, (1, count, 2)), radii, np.ones(count), side)[0]
    depth *= 1 + 0.15 * _smooth_noise(rng, side, 8)
    inside = np.clip((depth - 0.35) * 8, 0, 1) * (1 + 0.3 * _smooth_noise(rng, side, rng.uniform(1.5, 5)))
    picture = rng.uniform(0.1, 0.5) * inside + rng.uniform(0, 0.5) * np.exp(-(((depth - 0.35) / 0.08) ** 2))
    creep = _log_uniform(rng, 0.05, 0.8) * np.dstack([_smooth_noise(rng, side, 50) + rng.normal() for _ in range(2)])
    grid = np.indices((side, side), np.float32).T
    phase = 3 * _smooth_noise(rng, side, 30)
    flash = rng.choice([0, 0.5])
    pace = rng.uniform(0.1, 0.6)
    video = []
    for t in range(frames):
        lit = (picture * (1 + flash * np.sin(phase + pace * t))).astype(np.float32)
        places = (grid + (t - frames / 2) * creep).astype(np.float32)
        video.append(cv2.remap(lit, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT))  # type: ignore
    return np.array(video)


def flames(rng: np.random.Generator, side: int, frames: int) -> np.ndarray:
    """Eddies of three sizes rise at different speeds, so the shape changes as it moves."""
    speed = _log_uniform(rng, 0.5, 2.5)
    heat = np.zeros((frames, side, side), np.float32)
    for grain, weight in ((40, 1), (16, 0.5), (6, 0.15)):
        velocity = speed * np.array([rng.normal(0, 0.2), rng.uniform(0.6, 1.4)])
        path = [(np.eye(2), t * velocity) for t in np.arange(frames) - frames / 2]
        heat += weight * film(_smooth_noise(rng, 2 * side, grain), path, side, np.full(2, side), 1)
    heat += 1 - (np.linspace(-1, 1, side) * rng.uniform(1, 3)) ** 2
    front = np.exp(-((heat / rng.uniform(0.1, 0.4)) ** 2))
    return rng.uniform(0, 0.5) * front + rng.uniform(0.2, 0.8) * np.tanh(rng.uniform(0.4, 2) * np.maximum(heat, 0))


def lettering(rng: np.random.Generator, side: int, frames: int) -> np.ndarray:
    """Letters and lines on a card that slides, or on a disc that spins."""
    card = np.zeros((4 * side, 4 * side), np.uint8)
    size = _log_uniform(rng, 0.7, 5)
    for _ in range(rng.integers(10, 20) + round(50 / size**2)):
        start, end = rng.integers(0, 4 * side, (2, 2)).tolist()
        ink = int(rng.integers(110, 256))
        width = max(round(size * rng.uniform(1, 3)), 1)
        if rng.random() < 0.15:
            cv2.line(card, start, end, ink, width, cv2.LINE_AA)
        else:
            word = "".join(rng.choice(list(string.ascii_letters + string.digits), rng.integers(1, 9)))
            cv2.putText(card, word, start, int(rng.integers(5)), size, ink, width, cv2.LINE_AA)
    path = random_path(rng, _log_uniform(rng, 0.2, 2), frames)
    if rng.random() < 0.5:
        angles = rng.uniform(0, 7) + rng.normal(0, 2.5 / side) * np.arange(frames)
        axle = rng.normal(0, side / 2, 2)
        turns = [np.array([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]]) for a in angles]
        path = [(turn, turn @ axle) for turn in turns]
    return film(cv2.GaussianBlur(card, (0, 0), rng.uniform(0.8, 2.5)), path, side, np.full(2, 2 * side), 2) / 255


def bars(rng: np.random.Generator, side: int, frames: int) -> np.ndarray:
    """A resolution target that stands or slides: groups of bars, most of them upright or level."""
    card = np.zeros((4 * side, 4 * side), np.float32)
    for _ in range(rng.integers(8, 30)):
        period = _log_uniform(rng, 6, 32)
        top, left = rng.integers(0, 7 * side // 2, 2)
        height, width = rng.integers(side // 4, 3 * side // 2, 2)
        group = card[top : top + height, left : left + width]
        group[:] = np.indices(group.shape)[rng.integers(2)] % period < period / 2
    angle = rng.choice([0, 0, rng.normal(0, 0.05), rng.uniform(0, 2)])
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    path = [(turn @ linear, shift) for linear, shift in random_path(rng, _log_uniform(rng, 0.1, 2), frames)]
    sharp = film(cv2.GaussianBlur(card, (0, 0), rng.uniform(0.3, 1.5)), path, side, np.full(2, 2 * side), 2)
    return rng.uniform(0.4, 0.9) * sharp


# Tracers are listed twice, since nothing in everyday video is like them.
SCENES: tuple[SceneGenerator, ...] = (tracers, tracers, sparks, droplets, cells, flames, lettering, bars)
SCENES_BY_NAME = {scene.__name__: scene for scene in SCENES}


def scientific_clip(rng: np.random.Generator, side: int, frames: int, names: Sequence[str] = ()) -> Volume:
    """One of the named scenes, or of all, on black or on a faint glow."""
    scenes = [SCENES_BY_NAME[name] for name in names] or SCENES
    video = scenes[rng.integers(len(scenes))](rng, side, frames)
    glow = rng.choice([0, 0, 0.02, 0.1]) * (1 + rng.choice([0, 0.3]) * _smooth_noise(rng, side, 40))
    return as_bytes(255 * (video + glow))
