"""A mask from raw pictures of its patterns."""

from sci_jax.mask_making.making import RecordedMask, make_mask
from sci_jax.mask_making.saving import save_mask

__all__ = ["RecordedMask", "make_mask", "save_mask"]
