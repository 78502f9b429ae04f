"""Files to arrays and back. Import from the modules: each loads only the libraries that it needs."""

from sci_jax.lazy import submodules

__getattr__ = submodules(__name__)
