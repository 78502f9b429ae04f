"""From a camera's own units and faults to jobs in [0, 1]."""

from sci_jax.calibration.camera import Camera, Snapshots, normalized_mask
from sci_jax.calibration.findings import Calibration
from sci_jax.calibration.options import CameraOptions

__all__ = ["Calibration", "Camera", "CameraOptions", "Snapshots", "normalized_mask"]
