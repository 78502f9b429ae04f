"""Which value of a result an 8-bit picture shows as white."""

import numpy as np

from sci_jax.calibration.local_fit import box_mean

USUAL_PEAKS = (0.5, 1.2)


def peak_of(frames: np.ndarray) -> float:
    """The brightest that frames (t, h, w[, 3]) get, a few stray pixels aside."""
    planes = (np.moveaxis(frame, -1, 0) if frame.ndim == 3 else frame for frame in frames)
    return max(float(np.percentile(frames, 99.9)), *(float(box_mean(plane).max()) for plane in planes))


def white_for(peak: float) -> float:
    return 1.0 if peak <= 0 or USUAL_PEAKS[0] <= peak <= USUAL_PEAKS[1] else peak
