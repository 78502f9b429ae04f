"""What a GPU runs, checked on a CPU."""

import functools

import jax
import numpy as np
import pytest

from sci_jax.inference.methods import infer, refine
from sci_jax.models import CompactNetwork, GroupRefiner, PaperNetwork, Runtime, SteeredRefiner
from sci_jax.models.refiners import block_matching, low_rank
from tests.helpers import random_snapshot, refiner_inputs, run_python


def lowered_for_cuda(function, method, *inputs):
    weights = {name: jax.ShapeDtypeStruct(shape, "f4") for name, shape in method.weight_shapes().items()}
    traced = jax.jit(functools.partial(function, method)).trace(weights, *inputs)
    return traced.lower(lowering_platforms=("cuda",)).as_text()


def float32_products(text):
    products = [line for line in text.splitlines() if "stablehlo.convolution" in line or "dot_general" in line]
    return [line for line in products if "bf16" not in line]


@pytest.mark.parametrize("network", [CompactNetwork(1, 32), PaperNetwork(1, 16, 1, 2)], ids=["compact", "paper"])
def test_float32_asks_a_gpu_for_full_precision(network):
    model = network.clone(runtime=Runtime.tuned("cuda", "float32"))
    products = float32_products(lowered_for_cuda(infer, model, *random_snapshot(1, 4, 32, 32)))
    assert products and all("HIGHEST" in line for line in products)


@pytest.mark.parametrize("refiner", [GroupRefiner, SteeredRefiner])
def test_a_refiner_lowers_with_exact_products_and_no_scatter_of_patches_as_floats(refiner, video):
    y, mask, noise, first = refiner_inputs(video[:8, :32, :32])
    text = lowered_for_cuda(refine, refiner(runtime=Runtime.tuned("cuda")), y, mask, noise, first[:2])
    assert (products := float32_products(text)) and all("HIGHEST" in line for line in products)
    assert "x10x10xi32>) -> tensor<8x32x32xi32>" in text and "x10x10xf32>) -> tensor<8x32x32xf32>" not in text
    assert "potrf" in text and "k = 16" in text and "k = 48" not in text


def test_the_solver_inverts_as_numpy_does():
    halves = np.random.default_rng(0).standard_normal((48, 48), np.float32)
    matrix = halves @ halves.T + np.eye(48, dtype=np.float32)
    (factor,) = low_rank.whitening_by_solver(matrix[None])
    np.testing.assert_allclose(factor.T @ factor, np.linalg.inv(matrix), atol=1e-5)


@pytest.mark.parametrize("length", [50, 1100])
def test_selecting_in_turns_gives_what_a_sort_does(length):
    scores = np.random.default_rng(0).integers(-200, 1, (2, 3, length)).astype(np.float32)  # with ties
    found = jax.vmap(functools.partial(block_matching.largest_in_turns, count=40))(scores)
    assert np.array_equal(found, np.argsort(-scores, kind="stable")[..., :40])


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_exact_sums_match_a_plain_loop_in_any_order(scale):
    rng = np.random.default_rng(0)
    shape = (2, 9, 9)
    taper = np.outer(*2 * [np.kaiser(4, 2.5)])
    corners = rng.integers(0, (2, 6, 6), (500, 3))
    values = scale * rng.random((500, 4, 4), np.float32)
    expected, cover = np.zeros((2, *shape))
    for (t, row, column), patch in zip(corners, values, strict=True):
        expected[t, row : row + 4, column : column + 4] += taper * patch
        cover[t, row : row + 4, column : column + 4] += taper
    total, backwards = (
        block_matching.exact_sum(shape, corners[::step], values[::step], cover.max()) for step in (1, -1)
    )
    np.testing.assert_allclose(total, expected, atol=1e-6 * expected.max())
    assert np.array_equal(total, backwards)
    gradient = jax.grad(lambda values: block_matching.exact_sum(shape, corners, values, cover.max()).sum())(values)
    np.testing.assert_allclose(gradient, np.broadcast_to(taper, values.shape), rtol=1e-6)


@pytest.mark.slow
def test_exact_sums_refine_as_plain_ones_do(video):
    inputs = refiner_inputs(video[:8, :24, :24])
    refiners = (GroupRefiner(rounds=1, runtime=Runtime(cpu_kernels=True, exact_sums=exact)) for exact in (False, True))
    np.testing.assert_allclose(*(jax.jit(refiner.run)({}, *inputs).frames for refiner in refiners), atol=1e-4)


@pytest.mark.slow
def test_batches_on_several_devices_are_padded_little_and_keep_their_order():
    script = """
import numpy as np
from sci_jax.inference.compiled import Compiled
from sci_jax.types import Job
class Doubling(Compiled):
    _inputs = lambda self, job: job.mask
    _full_batch = lambda self, voxels: 32
for count, sizes in {1: [4], 5: [8], 41: [32, 16], 52: [32]}.items():
    compiled = Doubling(lambda weights, mask: (2 * mask, None), {})
    answers = compiled.map(Job(None, np.full((2, 8, 8), n), 0) for n in range(count))
    assert [answer.frames.mean() for answer in answers] == list(range(0, 2 * count, 2))
    assert [key[0] for key in compiled.programs] == sizes, compiled.programs
"""
    run_python("-c", script, devices=4)
