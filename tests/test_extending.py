"""What docs/extending.md promises: one row for an option, and public names for a part of the block."""

import copy
import dataclasses
import re
import runpy

import flax.linen as nn
import jax
import numpy as np
import pytest

import sci_jax
from sci_jax import InputError, options
from sci_jax.calibration import calibrate
from sci_jax.cli.parser import build_parser
from sci_jax.models import (
    CompactNetwork,
    CTMBlock,
    Estimate,
    FeatureFusion,
    Model,
    PaperNetwork,
    Runtime,
    register_model,
)
from sci_jax.models.weights import load_weights, save_weights
from sci_jax.outputs.long_run import _source_files
from tests.helpers import ROOT, random_snapshot, random_weights

MASK = sci_jax.random_mask((2, 32, 32))


def test_every_keyword_is_a_flag_that_is_absent_unless_given():
    command = "reconstruct", "a.npz", "-o", "b.npz"
    assert not vars(build_parser().parse_args(command)).keys() & options.TABLE.keys()
    for name, row in (options.rows(options.FileOptions) | options.rows(options.CaptureOptions)).items():
        flag = f"--{name.replace('_', '-')}"
        assert name in build_parser().parse_args([*command, f"{flag}=3" if row.metavar else flag])


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="'ensembel'"):
        sci_jax.Reconstructor(ensembel=2)


def test_a_camera_is_frozen_and_works_without_its_recording(video):
    y = 100 + 50 * sci_jax.simulate(video[:4, :32, :32], MASK)
    camera = calibrate(y, MASK, dark=100, gain=50, sweep="reverse-odd")
    with pytest.raises(dataclasses.FrozenInstanceError):
        camera.dark = 0
    assert not any(np.shares_memory(y, value) for value in vars(camera).values() if isinstance(value, np.ndarray))
    job = copy.deepcopy(camera).job(y[1], 1)
    assert np.array_equal(job.mask[0], MASK[::-1])
    np.testing.assert_allclose(job.y[0] * camera.output_scale / job.boost, (y[1] - 100) / 50, atol=1e-5)


@register_model("grey")
class Grey(Model):
    has_weights = False

    def __call__(self, y, mask, noise):
        return Estimate(0 * mask + 0.5)


def test_a_registered_model_without_weights_is_a_method():
    assert sci_jax.reconstruct(0.5 * MASK.sum(0), MASK, method="grey", gain=1).frames == pytest.approx(0.5)
    with pytest.raises(InputError, match=r"one of default, ctm, ctm-sci, gap-tv, .*grey"):
        sci_jax.Reconstructor(method="compact")


@pytest.fixture(scope="module")
def sigmoid_plugin(tmp_path_factory):
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    path = tmp_path_factory.mktemp("plugin") / "sigmoid.py"
    path.write_text(next(code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "Sigmoid" in code))
    return path


def test_the_manuals_attention_runs_on_the_fast_path_and_is_stored_by_name(sigmoid_plugin, tmp_path):
    model = runpy.run_path(sigmoid_plugin)["SigmoidNetwork"](1, 32)
    weights = random_weights(model.weight_shapes())
    save_weights(tmp_path / "w", model, weights)
    inputs = random_snapshot(1, 2, 32, 32)
    own = jax.jit(load_weights(tmp_path / "w", Runtime.tuned("cpu"))[0].run)(weights, *inputs)
    usual = jax.jit(CompactNetwork(1, 32).run)(weights, *inputs)
    assert np.abs(own.frames - usual.frames).mean() > 1e-3
    assert sigmoid_plugin in _source_files(type(model))  # so an edit to it starts a stopped run again


class PlainFusion(FeatureFusion):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(x.shape[-1], name="own")(x)


class BlockWithPlainFusion(CTMBlock):
    fusion_class = PlainFusion


class PlainBlock(CTMBlock):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(x.shape[-1], name="own")(x)


@pytest.mark.parametrize(("block", "attends"), [(BlockWithPlainFusion, True), (PlainBlock, False)])
@pytest.mark.parametrize(("network", "sizes"), [(CompactNetwork, (1, 32)), (PaperNetwork, (1, 8, 1, 1))])
def test_the_fusion_or_the_block_is_replaced_in_either_network(network, sizes, block, attends):
    class Own(network):
        block_class = block

    names = " ".join(Own(*sizes).weight_shapes())
    assert "own.kernel" in names and "fusion.f1" not in names and ("attention1" in names) == attends
    with pytest.raises(InputError, match="a name of its own"):
        Own(*sizes).settings()
