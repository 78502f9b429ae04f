"""Results as files: videos, figures, and runs that go on after a stop."""

from sci_jax.results.figure import save_figure
from sci_jax.results.long_run import reconstruct_to_file
from sci_jax.results.video import save_video

__all__ = ["reconstruct_to_file", "save_figure", "save_video"]
