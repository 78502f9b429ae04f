"""Raw pictures of a simulated micromirror camera that films tracers in a flow.

    python examples/simulated_camera.py FOLDER [PATTERNS]

It writes patterns.tif, dark.tif, white.tif and snapshots.ome.tif. The tracers move at 0.6 m/s. The mirrors show
the pictures that `sci-jax design` wrote to the folder PATTERNS, or else random ones.
"""

import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter

SIZE = (128, 160)
FRAMES = 8
REPEATS = 6
SNAPSHOTS = 4
PIXEL_SIZE = 20.0  # in micrometres and seconds
FRAME_INTERVAL = 50e-6
VELOCITY = np.array([0.9, 1.2])  # pixels a frame, down and to the right
FRAME_GAINS = np.array([1.4, 1, 1, 0.95, 0.95, 0.95, 0.95, 0.8])  # the trigger is a little early
BLUR = 0.4
LEAKAGE = 0.03
DARK_LEVEL = 100
READ_NOISE = 3
FULL_SCALE = 4095


class SimulatedCamera:
    """Each mirror lights one pixel. Its lamp is uneven, and its sensor has hot and dead pixels."""

    def __init__(self, seed: int = 0, mirrors: np.ndarray | None = None) -> None:
        self.rng = np.random.default_rng(seed)
        sharp = (self.rng.random((FRAMES, *SIZE)) < 0.5 if mirrors is None else mirrors).astype(float)
        self.mask = LEAKAGE + (1 - LEAKAGE) * gaussian_filter(sharp, (0, BLUR, BLUR))
        self.lamp = 1 - 0.4 * np.linspace(-1, 1, SIZE[1]) ** 2
        self.hot, self.dead = self.rng.random((2, *SIZE)) < 0.0005
        self.dark = DARK_LEVEL + self.rng.normal(0, 2, SIZE) + 2500 * self.hot

    def read(self, light: np.ndarray) -> np.ndarray:
        """Counts, at four electrons each."""
        electrons = self.rng.poisson(4 * light * ~self.dead)
        return self.rng.normal(self.dark + electrons / 4, READ_NOISE).round().clip(0, FULL_SCALE).astype(np.uint16)

    def calibration_pictures(self) -> dict[str, np.ndarray]:
        even = np.broadcast_to(3000 * self.lamp, (20, *SIZE))
        patterns = np.tile(self.mask, (REPEATS, 1, 1)) * even[0]
        return {"patterns": self.read(patterns), "dark": self.read(0 * even), "white": self.read(even)}

    def expose(self, video: np.ndarray, frame_gains: np.ndarray = FRAME_GAINS) -> np.ndarray:
        return self.read(450 * np.einsum("nthw,thw,t->nhw", video.reshape(-1, FRAMES, *SIZE), self.mask, frame_gains))


def tracers(frames: int, seed: int = 0) -> np.ndarray:
    """Bright spots on a dim background, which leave at one edge and come back at the other."""
    video = np.zeros((frames, *SIZE))
    starts = np.random.default_rng(seed).random((70, 2)) * SIZE
    for t, frame in enumerate(video):
        for row, column in (starts + t * VELOCITY) % SIZE:
            down, across = (
                np.exp(-((np.arange(n) - at) ** 2) / 4.5) for n, at in zip(SIZE, (row, column), strict=True)
            )
            frame += 0.75 * np.outer(down, across)
    return (0.2 + video).clip(0, 1)


def mirrors_in_view(patterns: Path) -> np.ndarray:
    """The sensor sees the middle of the array."""
    pictures = np.array([Image.open(file) for file in sorted(patterns.glob("*.bmp"))])
    top, left = np.subtract(pictures.shape[1:], SIZE) // 2
    return pictures[:, top : top + SIZE[0], left : left + SIZE[1]]


def main(folder: Path, patterns: Path | None = None) -> None:
    camera = SimulatedCamera(mirrors=mirrors_in_view(patterns) if patterns else None)
    folder.mkdir(parents=True, exist_ok=True)
    for name, pictures in camera.calibration_pictures().items():
        tifffile.imwrite(folder / f"{name}.tif", pictures)
    units = {"TimeIncrement": FRAMES * FRAME_INTERVAL, "PhysicalSizeX": PIXEL_SIZE, "PhysicalSizeY": PIXEL_SIZE}
    snapshots = camera.expose(tracers(SNAPSHOTS * FRAMES))
    tifffile.imwrite(folder / "snapshots.ome.tif", snapshots, metadata={"axes": "TYX", **units})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
