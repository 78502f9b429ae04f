"""Scores, timings and figures."""

from sci_jax.lazy import submodules

__getattr__ = submodules(__name__)
