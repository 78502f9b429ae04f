# For type checkers, which do not follow `sci_jax.moved`.
from sci_jax.models.weights import load_weights as load_weights
from sci_jax.models.weights import save_weights as save_weights
