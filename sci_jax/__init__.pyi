from . import (
    calibration as calibration,
    evaluation as evaluation,
    inference as inference,
    models as models,
    physics as physics,
    training as training,
)
from .calibration.masks.making import RecordedMask as RecordedMask, make_mask as make_mask
from .errors import CaptureWarning as CaptureWarning, InputError as InputError
from .inference import Reconstruction as Reconstruction, Reconstructor as Reconstructor, reconstruct as reconstruct
from .inference.pure_function import pure as pure
from .io.capture import Capture as Capture, read_capture as read_capture
from .outputs.cluster import cluster_keys as cluster_keys
from .outputs.figure import save_figure as save_figure
from .outputs.long_run import reconstruct_to_file as reconstruct_to_file
from .outputs.mask import save_mask as save_mask
from .outputs.video import save_video as save_video
from .physics import random_mask as random_mask, shifting_mask as shifting_mask, simulate as simulate

__version__: str
