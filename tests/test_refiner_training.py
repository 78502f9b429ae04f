"""A refiner trains in the loop that trains models, and keeps its guarantees."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import sci_jax
from configs import refiner as refiner_config
from sci_jax import InputError
from sci_jax.models import Runtime
from sci_jax.models.refiners.steered import SteeredRefiner
from sci_jax.models.weights import load_refiner, load_weights, save_weights
from sci_jax.training import losses, train_and_evaluate
from sci_jax.training.finetune import finetune
from sci_jax.training.loop import Run
from sci_jax.training.starts import first_refiner
from tests.helpers import random_weights, run_python
from tests.small_run import Nudge, TwoLayer, get_config

pytestmark = pytest.mark.filterwarnings("ignore:NO TRAINING DATA")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    train_and_evaluate(get_config("refiner"), folder := tmp_path_factory.mktemp("undisturbed"))
    return folder


def test_each_stage_moves_only_its_own_weights(undisturbed, tmp_path):
    (config := get_config("refiner")).schedule = ("a",)
    train_and_evaluate(config, tmp_path)
    first, last = (load_file(folder / "weights.safetensors") for folder in (tmp_path, undisturbed))
    assert [name for name in first if not np.array_equal(first[name], last[name])] == ["refiner/pulls"]
    assert not first["refiner/pulls"].any()
    assert load_refiner(undisturbed / "weights.safetensors")[0].settings() == {"name": "nudge", "rounds": 2}


@pytest.mark.slow
@pytest.mark.parametrize(("long_share", "trained_rounds"), [(0.0, 2), (1.0, 4)])
def test_rounds_past_the_usual_ones_learn_only_in_long_steps(long_share, trained_rounds, tmp_path):
    config = get_config("refiner")
    config.schedule = ("b",)
    config.stages.b.long_share = long_share
    train_and_evaluate(config, tmp_path)
    assert np.flatnonzero(load_file(tmp_path / "weights.safetensors")["refiner/pulls"]).tolist() == [
        *range(trained_rounds)
    ]


@pytest.mark.slow
def test_two_devices_resume_in_the_refiners_stage_and_give_one_devices_result(undisturbed, tmp_path):
    folder = shutil.copytree(undisturbed, tmp_path / "run")
    shutil.rmtree(folder / "checkpoints" / "stage-1-step-20")
    output = run_python("-m", "sci_jax.main", "--config", "tests/small_run.py:refiner", "--workdir", folder, devices=2)
    assert "resuming at step 16" in output and "2 cpu device" in output
    result, expected = (load_file(run / "weights.safetensors")["refiner/pulls"] for run in (folder, undisturbed))
    np.testing.assert_allclose(result, expected, atol=2e-5)


def test_another_refiners_folder_is_refused(undisturbed):
    (config := get_config("refiner")).refiner.rounds = 3
    with pytest.raises(InputError, match="another refiner"):
        train_and_evaluate(config, undisturbed)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"refiner.name": "groups"}, "'groups' cannot be trained"),
        ({"accumulate": 2}, "accumulate must be 1"),
        ({"stages.b.window": 0}, "window must be positive"),
        ({"data.snapshots": (0,)}, "snapshots must be positive"),
    ],
)
def test_mistakes_are_named(changes, cause, tmp_path):
    (config := get_config("refiner")).update_from_flattened_dict(changes)
    with pytest.raises(InputError, match=cause):
        train_and_evaluate(config, tmp_path / "run")


def test_a_refiner_must_be_named_somewhere(tmp_path):
    (config := get_config()).stages.b.trains = "refiner/"
    with pytest.raises(InputError, match=r"neither config\.refiner nor config\.init_from"):
        train_and_evaluate(config, tmp_path / "run")


def test_set_fields_replace_a_stored_refiners_and_only_other_sizes_start_afresh(tmp_path):
    model = TwoLayer()
    stored = SteeredRefiner(rounds=3, channels=8, coarse_channels=0, depth=1, steps=1)
    ones = {name: np.ones(shape, "f4") for name, shape in stored.weight_shapes().items()}
    save_weights(tmp_path / "start", model, model.initial_weights(), refiner=(stored, ones))
    (config := refiner_config.get_config("cpu")).init_from = str(tmp_path / "start")
    assert first_refiner(config, Runtime())[0] == stored

    config.refiner.rounds = 5
    refiner, weights = first_refiner(config, Runtime())
    assert (refiner.rounds, refiner.channels) == (5, 8) and all(tensor.all() for tensor in weights.values())

    config.refiner.channels = 4
    with pytest.warns(UserWarning, match="starts untrained"):
        refiner, weights = first_refiner(config, Runtime())
    assert (refiner.channels, refiner.depth) == (4, 1) and not weights["blocks.knobs"].any()


def test_rounds_that_gain_networks_of_their_own_start_from_the_shared_ones(tmp_path):
    model = TwoLayer()
    stored = SteeredRefiner(channels=8, coarse_channels=0, depth=1, steps=1, unshared_rounds=1)
    before = random_weights(stored.weight_shapes())
    save_weights(tmp_path / "start", model, model.initial_weights(), refiner=(stored, before))
    (config := refiner_config.get_config("cpu")).init_from = str(tmp_path / "start")
    config.refiner.unshared_rounds = 3
    own, shared = before["phases.blocks.decode.kernel"][0], before["blocks.decode.kernel"]
    after = first_refiner(config, Runtime())[1]
    np.testing.assert_array_equal(after["phases.blocks.decode.kernel"], [own, shared, shared])
    np.testing.assert_array_equal(after["blocks.decode.kernel"], shared)


def test_consecutive_snapshots_are_one_stretch_of_a_clip(tmp_path):
    recorded = get_config()
    long = get_config()
    recorded.data.snapshots = (3,)
    long.data.frames = (6,)
    snapshots, whole = (np.asarray(Run(config, tmp_path).loader.batch(5).crops) for config in (recorded, long))
    assert snapshots.shape == (1, 4, 3, 2, 8, 8) and np.array_equal(snapshots.ravel(), whole.ravel())


@pytest.mark.slow
def test_every_weight_of_the_steered_refiner_learns(tmp_path):
    config = get_config("refiner")
    config.refiner.update(name="steered", channels=8, coarse_channels=8, depth=1, steps=1, members=8, distinct_rounds=2)
    config.update(schedule=("b",), batch=2, checkpoint_every=1000)
    config.stages.b.update(steps=300, optimizer="muon", rate=0.03, window=2, long_rounds=0)
    run = Run(config, tmp_path)
    before = run.validation(run.model, run.first_weights, refiner=run.refiner)[0]["psnr"]
    assert run.finish()["psnr"] > before + 0.5
    after = load_file(tmp_path / "weights.safetensors")
    assert all((after[name] != start).any() == name.startswith("refiner/") for name, start in run.first_weights.items())
    assert json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-2])["skipped"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "improves"), [("log_mse", True), ("backward", False)])
def test_finetune_adapts_network_and_refiner_or_keeps_both(loss, improves, tmp_path, monkeypatch):
    monkeypatch.setitem(losses.LOSSES, "backward", lambda estimate, truth: -losses.mse(estimate, truth))
    model = TwoLayer()
    refiner = Nudge(rounds=2)
    save_weights(start := tmp_path / "start", model, model.initial_weights(), refiner=(refiner, {"pulls": np.zeros(5)}))
    np.save(tmp_path / "mask.npy", sci_jax.random_mask((2, 12, 20)))
    overrides = {"data.crop": 16, "validation.crop": 16, "data.synthetic_clips": 4}
    overrides |= {"stages.main.rate": 0.02, "stages.main.loss": loss}
    result = finetune(tmp_path / "mask.npy", tmp_path / "out", weights=start, noise=0.02, steps=60, overrides=overrides)
    kernels = [load_weights(file)[1]["first.kernel"] for file in (start, tmp_path / "out")]
    pulls = load_refiner(tmp_path / "out")[1]["pulls"]
    assert [result.improved, not np.array_equal(*kernels), pulls.any()] == [improves] * 3
