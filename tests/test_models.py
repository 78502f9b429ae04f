import functools
import itertools
import json
import math
import zlib

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from experiments import compact_reference
from sci_jax.inference.methods import infer
from sci_jax.models import CompactNetwork, CTMBlock, GroupAttention, PaperNetwork, Runtime, cpu_kernels
from sci_jax.models.convert import convert
from sci_jax.models.ctm_block import Grouping
from sci_jax.models.gap_tv import denoise_tv
from tests.helpers import DATA, random_snapshot, random_weights, relative_error

RUNTIMES = {"plain": Runtime(), "cpu": Runtime.tuned("cpu")}


def parity_state():
    """The weights that parity.npz was computed with, under the authors' names."""
    state = {}
    for name, shape in json.loads((DATA / "parity_shapes.json").read_text()).items():
        draw = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        if name.endswith("bias"):
            draw = 0.05 * draw
        elif not name.endswith("bias_table"):
            draw = 1 + 0.1 * draw if len(shape) == 1 else draw / np.sqrt(np.prod(shape[1:]))
        state[name] = draw.astype(np.float32)
    return state


def test_paper_network_has_the_published_parameter_count():
    assert sum(map(math.prod, PaperNetwork().weight_shapes().values())) == 81_934_904


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_converted_state_dict_matches_the_authors_outputs(runtime, tmp_path):
    prefix = "module." if runtime == "cpu" else ""
    save_file({prefix + name: tensor for name, tensor in parity_state().items()}, tmp_path / "state")
    model, weights = convert(tmp_path / "state")
    model = model.clone(runtime=RUNTIMES[runtime])
    golden = np.load(DATA / "parity.npz")
    inputs = weights, golden["y"].astype("f4"), golden["mask"].astype("f4"), np.zeros(1, "f4")
    first, last = jax.jit(lambda *inputs: (model.run(*inputs, "first_estimate"), model.run(*inputs)))(*inputs)
    assert relative_error(first.frames, golden["estimate"]) < 1e-4
    assert relative_error(last.log_variance, golden["log_variance"]) < 1e-4
    assert relative_error(last.phases.frames, golden["phases"]) < 1e-4
    assert relative_error(last.frames, golden["phases"][-1]) < 1e-4


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_compact_network_matches_the_reference(runtime, tmp_path):
    recipe_weights = random_weights(compact_reference.shapes(2, 64), 0.6)
    inputs = random_snapshot(2, 6, 32, 64)
    save_file(recipe_weights, tmp_path / "recipe")
    model, weights = convert(tmp_path / "recipe")
    frames, log_variance = jax.jit(compact_reference.forward)(recipe_weights, *inputs)
    estimate = jax.jit(model.clone(runtime=RUNTIMES[runtime]).run)(weights, *inputs)
    assert relative_error(estimate.phases.frames, frames) < 1e-4
    assert relative_error(estimate.frames, frames[-1]) < 1e-4
    assert relative_error(estimate.log_variance, log_variance[-1]) < 1e-4


@pytest.mark.parametrize(
    ("change", "missing"),
    [
        ({"attention": ("dilated",)}, "attention2"),
        ({"fusion": False}, "fusion"),
        ({"uncertainty": False}, "estimator"),
        ({"uncertainty": False}, "uncertainty_features"),
    ],
)
def test_ablations_remove_their_weights(change, missing):
    small = PaperNetwork(channels=8, blocks=1, heads=1)
    assert any(missing in name for name in small.weight_shapes())
    assert not any(missing in name for name in small.clone(**change).weight_shapes())


@pytest.mark.parametrize(
    ("kinds", "reached"), [(("blocked",), {0, 1}), (("dilated",), {0, 4}), (("dilated", "blocked"), {0, 1, 4, 5})]
)
def test_attention_reaches_only_its_groups(kinds, reached):
    block = CTMBlock(1, (1, 1, 2), attention=kinds, fusion=False)
    x = np.random.default_rng(0).standard_normal((1, 1, 1, 8, 4), np.float32)

    def influence(x):
        variables = block.init(jax.random.key(0), x)
        return jax.grad(lambda x: block.apply(variables, x)[0, 0, 0, 0, 0])(x)

    assert set(np.nonzero(np.abs(jax.jit(influence)(x)).sum(-1).ravel())[0]) == reached


@pytest.mark.parametrize(("kind", "dilation"), [("blocked", None), ("dilated", None), ("dilated", 2)])
def test_groups_hold_the_tokens_that_loops_give(kind, dilation):
    shape = (4, 12, 8)
    size = (2, 3, 2)
    ids = np.arange(math.prod(shape)).reshape(1, *shape, 1)
    strides = (1, 1, 1) if kind == "blocked" else (2, dilation or 4, dilation or 4)
    expected = set()
    for corner in itertools.product(*map(range, shape)):
        if all(at % (n * stride) < stride for at, n, stride in zip(corner, size, strides, strict=True)):
            members = (slice(at, at + n * s, s) for at, n, s in zip(corner, size, strides, strict=True))
            expected.add(tuple(ids[(0, *members)].ravel()))
    grouping = Grouping(kind, size, dilation)
    assert {tuple(group.ravel()) for group in grouping.split(ids)} == expected
    assert np.array_equal(grouping.merge(grouping.split(ids), ids.shape), ids)


def assert_same_values_and_gradients(fast, plain, *inputs):
    def with_gradients(function):
        out, pull_back = jax.vjp(function, *inputs)
        return jax.tree.leaves((out, pull_back(jax.numpy.cos(out))))

    for result, expected in zip(*jax.jit(lambda: (with_gradients(fast), with_gradients(plain)))(), strict=True):
        assert relative_error(result, np.asarray(expected)) < 1e-4


NARROW = [((3, 3, 3), 8, 3), ((1, 3, 3), 2, 3), ((5, 5, 5), 3, 3)]
WIDE = [((3, 3, 3), 5, 128), ((1, 3, 3), 2, 32), ((1, 3, 1), 1, 96)]


@pytest.mark.parametrize(
    ("size", "frames", "channels", "stride"),
    [*((*case, 1) for case in NARROW + WIDE), ((3, 3, 3), 5, 32, 2), ((1, 3, 5), 2, 3, 2)],
)
def test_cpu_convolution_matches_xla(size, frames, channels, stride):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, frames, 6, 7, channels), "f4")
    kernel = 0.1 * rng.standard_normal((*size, channels, 4), "f4")
    axes = ("NDHWC", "DHWIO", "NDHWC")
    padding = [(taps // 2, taps // 2) for taps in size]
    plain = functools.partial(
        jax.lax.conv_general_dilated, window_strides=(1, stride, stride), padding=padding, dimension_numbers=axes
    )
    assert_same_values_and_gradients(functools.partial(cpu_kernels.conv, stride=stride), plain, x, kernel)


def test_attention_in_chunks_matches_attention_on_all_groups_at_once(monkeypatch):
    monkeypatch.setattr(cpu_kernels, "CHUNK_VALUES", 4 * 5 * 8)
    x = np.random.default_rng(0).standard_normal((1, 2, 3, 5, 8), "f4")
    chunked, whole = (GroupAttention(Grouping("blocked", (1, 1, 5)), 2, RUNTIMES[name]) for name in ("cpu", "plain"))
    variables = jax.jit(whole.init)(jax.random.key(0), x)
    assert "scan" in str(jax.make_jaxpr(chunked.apply)(variables, x))
    assert_same_values_and_gradients(chunked.apply, whole.apply, variables, x)


def test_tv_denoising_converges_to_scikit_image():
    from skimage.restoration import denoise_tv_chambolle

    noisy = np.random.default_rng(0).random((1, 1, 12, 15), np.float32)
    expected = denoise_tv_chambolle(noisy[0, 0].astype(float), 0.1, eps=1e-12, max_num_iter=2000)
    np.testing.assert_allclose(denoise_tv(noisy, 0.1, 2000)[0, 0], expected, atol=2e-3)


@pytest.mark.parametrize("network", [CompactNetwork(2, 32), PaperNetwork(2, 16, 2, 2)], ids=["compact", "paper"])
def test_gpu_paths_lower_for_cuda_in_bfloat16(network):
    model = network.clone(runtime=Runtime.tuned("cuda"))
    weights = {name: jax.ShapeDtypeStruct(shape, "f4") for name, shape in model.weight_shapes().items()}
    traced = jax.jit(functools.partial(infer, model)).trace(weights, *random_snapshot(1, 8, 32, 32))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    heavy = [line for line in text.splitlines() if "stablehlo.convolution" in line or "dot_general" in line]
    assert heavy and all("bf16" in line and "f32" not in line for line in heavy)
    assert "stablehlo.while" not in text
