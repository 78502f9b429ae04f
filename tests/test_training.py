import json

import jax
import numpy as np
import pytest
from jax.sharding import Mesh
from safetensors.numpy import load_file
from threadpoolctl import threadpool_info

import sci_jax
from sci_jax import CaptureWarning
from sci_jax.main import load_config, main
from sci_jax.models import CompactNetwork, Estimate, GroupRefiner, PaperNetwork, Runtime, build_model
from sci_jax.models.weights import load_refiner, load_weights, save_weights
from sci_jax.training import losses, optimizers, train_and_evaluate
from sci_jax.training.batches import Batch
from sci_jax.training.finetune import finetune
from sci_jax.training.loop import Run
from sci_jax.training.starts import grow
from sci_jax.training.step import initial_state, make_step
from tests.helpers import ROOT, psnr, random_snapshot, random_weights, relative_error
from tests.small_run import TwoLayer, get_config

pytestmark = pytest.mark.filterwarnings("ignore:NO TRAINING DATA")
PAPER, COMPACT = (str(ROOT / "configs" / name) for name in ("ctm_dun.py", "compact.py"))


@pytest.mark.slow
def test_the_papers_stages_train_copy_and_freeze(tmp_path, monkeypatch):
    config = load_config(f"{PAPER}:tiny")
    config.model.update(phases=2, channels=4, attention=("blocked",), fusion=False)
    config.data.update(crop=8, frames=(2,), synthetic_clips=4)
    config.validation.update(crop=8, crops=1)
    config.weights_dtype = "float32"
    for name in config.schedule:
        config.stages[name] = load_config(f"{PAPER}:full").stages[name]
        config.stages[name].update(steps=3, rate=0.01)
    starts = []
    train_stage = Run._train_stage

    def watch(run, position, state):
        starts.append(jax.tree.map(np.array, state.weights))
        return train_stage(run, position, state)

    monkeypatch.setattr(Run, "_train_stage", watch)
    monkeypatch.setattr("sci_jax.training.loop.training_runtime", lambda config: Runtime())  # compiles sooner
    train_and_evaluate(config, tmp_path)
    first, second, third = starts
    last = load_weights(tmp_path / "weights.safetensors")[1]

    def moved(before, after):
        return {".".join(name.split(".")[:2]) for name in before if not np.array_equal(before[name], after[name])}

    assert moved(first, second) == {"estimator.backbone", "estimator.decoder"}
    assert "estimator.variance_decoder" in moved(second, third)
    assert moved(third, last) == {"unfolding.phases"}
    copied = [name for name in third if name.startswith(("estimator.backbone", "estimator.decoder"))]
    assert len(copied) > 16
    for name in copied:
        for phase in third[name.replace("estimator", "unfolding.phases")]:
            if name.endswith("encoder.conv1.kernel"):
                assert not phase[..., 2, :].any()
                phase = phase[..., :2, :]
            assert np.array_equal(phase, third[name])
    assert json.loads((tmp_path / "config.json").read_text())["stages"]["variance"]["loss"] == "uncertainty"
    assert list(tmp_path.glob("tensorboard/events*")) and len(list(tmp_path.glob("samples/*.png"))) == 3


def test_bare_config_says_that_it_is_small_and_full_insists():
    with pytest.warns(CaptureWarning, match=r"SMALL VARIANT.*:full"):
        assert load_config(PAPER).model.channels == 32
    full = load_config(f"{PAPER}:full")
    assert sum(map(np.prod, build_model(full.model.to_dict()).weight_shapes().values())) == 81_934_904  # as published
    assert (full.stages.phases.steps * full.batch, full.stages.phases.rate) == (20 * 52_000, 5e-5)


@pytest.mark.slow
def test_compact_config_learns_and_leaves_usable_weights(video, tmp_path, capsys):
    overrides = ["model.phases=1", "data.crop=32", "data.frames=(4,)", "data.synthetic_clips=8", "validation.crop=32"]
    # Rounding differs by CPU and moves the gain by tenths of a dB. This seed's clips teach about 2 dB.
    overrides += ["stages.main.steps=1500", "checkpoint_every=1500", "seed=2"]
    assert main(["--config", f"{COMPACT}:tiny", "--workdir", str(tmp_path), *(f"--config.{o}" for o in overrides)]) == 0
    assert "SYNTHETIC CLIPS" in capsys.readouterr().err
    truth = video[:4]
    mask = sci_jax.random_mask((4, 128, 128))
    y = sci_jax.simulate(truth, mask)
    trained = sci_jax.reconstruct(y, mask, weights=tmp_path / "weights.safetensors")
    model = CompactNetwork(1, 32)
    save_weights(tmp_path / "untrained", model, model.initial_weights())
    untrained = sci_jax.reconstruct(y, mask, weights=tmp_path / "untrained")
    assert psnr(truth, trained.frames) > psnr(truth, untrained.frames) + 0.4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--config.data.corp=64"], "corp"),
        (["--config.batch=many"], "many"),
        (["--config.remat", "false"], "FIELD=VALUE"),
        (["--config.batch=0"], "config.batch must be positive"),
        (["--config.accumulate=2"], "multiple of config.accumulate"),
        (["--config.data.crop=50"], "multiple of 32"),
        (["--config.stages.main.loss=l7"], "one of"),
        (["--config.model.channels=50"], "channels"),
        (["--config.init_from=nowhere"], "no such file"),
        (["--config", f"{COMPACT}:huge"], "variants"),
        (["--config", "nowhere.py"], "no such config"),
    ],
)
def test_config_mistakes_get_one_message(arguments, cause, tmp_path, capsys):
    small = "--config.data.synthetic_clips=2"
    assert main(["--config", f"{COMPACT}:tiny", "--workdir", str(tmp_path / "run"), small, *arguments]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1] and not (tmp_path / "run").exists()


def test_a_non_finite_step_is_skipped_and_counted():
    config = get_config()
    model = TwoLayer()
    step = make_step(model, config, config.stages.a, Mesh(jax.devices()[:1], ("batch",)))
    state = initial_state(model.initial_weights(), config.stages.a)
    before = jax.tree.map(np.array, state)
    crops = np.full((1, 4, 2, 8, 8), 90, "u1")
    state, loss = step(state, Batch(crops, np.full(crops.shape, np.inf, "f4")), 0, 0.1)
    assert not np.isfinite(loss) and state.skipped == 1
    jax.tree.map(np.testing.assert_array_equal, state[:2], before[:2])
    state, _ = step(state, Batch(crops, np.ones(crops.shape, "f4")), 1, 0.1)
    assert state.skipped == 1 and not np.array_equal(state.weights["first.kernel"], before.weights["first.kernel"])


@pytest.mark.slow
def test_remat_leaves_the_gradients_unchanged():
    plain = PaperNetwork(2, 4, 2, 1, (2, 2, 2), ("dilated",), fusion=False, uncertainty=False)
    weights = random_weights(plain.weight_shapes())
    inputs = random_snapshot(1, 2, 8, 8)
    expected, result = (
        jax.jit(jax.grad(lambda w, model=model: (model.run(w, *inputs).frames ** 2).sum()))(weights)
        for model in (plain, plain.clone(runtime=Runtime(remat=True)))
    )
    assert all(relative_error(result[name], np.asarray(expected[name])) < 1e-4 for name in weights)


def test_losses_follow_their_formulas():
    truth = np.zeros((2, 1, 1, 1))
    frames = np.array([0.1, 0.3]).reshape(2, 1, 1, 1)
    estimate = Estimate(frames, np.full_like(frames, np.log(0.04)))
    assert losses.mse(estimate, truth) == pytest.approx(0.05)
    assert losses.uncertainty(estimate, truth) == pytest.approx(0.05 / 0.04 + np.log(0.04))
    each = np.log([0.01004, 0.09004]).mean(), np.log([0.04004, 0.36004]).mean()
    two_phases = Estimate(frames, phases=Estimate(np.stack([2 * frames, frames])))
    assert losses.log_mse(two_phases, truth) == pytest.approx(each[0] + 0.1 * each[1], rel=1e-5)
    assert losses.LOSSES["anytime_log_mse"](two_phases, truth) == pytest.approx(each[0] + 0.6 * each[1], rel=1e-5)


def test_muon_turns_each_phases_columns_by_the_rate_and_only_adam_changes_their_length():
    rng = np.random.default_rng(0)
    muon = optimizers.muon()
    before, gradient = ({"phases.conv.kernel": rng.standard_normal((2, 3, 3, 40, 6), "f4")} for _ in range(2))
    gradient["phases.conv.kernel"][1] *= 1e-3
    after, _ = jax.jit(muon.update)(before, gradient, muon.init(before), 0.05)
    old, new, slope = (np.reshape(w["phases.conv.kernel"], (2, -1, 6)) for w in (before, after, gradient))
    old_length, new_length = (np.linalg.norm(w, axis=1, keepdims=True) for w in (old, new))
    np.testing.assert_allclose(np.abs(new_length - old_length), 0.05 * 0.13, rtol=0.02)
    turn = new / new_length - old / old_length
    np.testing.assert_allclose(np.linalg.norm(turn, axis=1), 0.05, rtol=0.02)
    assert ((turn * slope).sum(1) < 0).all()


@pytest.mark.parametrize("stack", ["phases", "refiner/blocks"])
def test_soap_fits_each_layer_of_a_stack_to_inputs_that_are_nearly_all_alike_where_adam_stalls(stack):
    rng = np.random.default_rng(0)
    steps = 2500
    batches = (rng.random((steps, 2, 16, 1)) + 0.005 * rng.standard_normal((steps, 2, 16, 12))).astype("f4")
    kernel, bias = rng.standard_normal((2, 3, 4, 2), "f4") / 3, rng.standard_normal((2, 2), "f4") / 3

    def loss(weights, inputs):
        errors = inputs @ (weights[f"{stack}.kernel"] - kernel).reshape(2, 12, 2)
        return ((errors + (weights[f"{stack}.bias"] - bias)[:, None]) ** 2).mean()

    def kernel_error(optimizer, rate):
        def step(carry, given):
            weights, state = carry
            return optimizer.update(weights, jax.grad(loss)(weights, given[0]), state, given[1]), None

        start = {f"{stack}.kernel": 0 * kernel, f"{stack}.bias": 0 * bias}
        rates = np.linspace(rate, 0, steps, dtype="f4")
        (weights, _), _ = jax.lax.scan(step, (start, optimizer.init(start)), (batches, rates))
        return np.std(weights[f"{stack}.kernel"] - kernel) / np.std(kernel)

    assert kernel_error(optimizers.soap(), 0.1) < 0.01
    assert kernel_error(optimizers.adam(), 0.03) > 0.5


def test_lapack_has_one_thread_while_soap_trains(tmp_path, monkeypatch):
    threads = set()

    def decay(spent):
        threads.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return 1.0

    monkeypatch.setitem(optimizers.DECAYS, "linear", decay)
    config = get_config()
    config.schedule = ("a",)
    config.stages.a.update(optimizer="soap", steps=2)
    train_and_evaluate(config, tmp_path)
    assert threads <= {1}  # Apple's library shows no pool


def test_a_grown_network_starts_where_it_was(tiny_weights):
    model, weights = load_weights(tiny_weights)
    grown, more = grow(model, weights, 1)
    y, mask, noise = random_snapshot(1, 4, 32, 32)
    phases = jax.jit(grown.run)(more, y, mask, noise).phases.frames
    assert grown.settings() == CompactNetwork(3, 32).settings()
    assert relative_error(phases[2], np.asarray(sci_jax.physics.project(phases[1], y, mask, 0.01))) < 0.005


@pytest.mark.parametrize(("loss", "improves"), [("log_mse", True), ("backward", False)])
def test_finetune_never_returns_worse_weights(loss, improves, tmp_path, monkeypatch):
    monkeypatch.setitem(losses.LOSSES, "backward", lambda estimate, truth: -losses.mse(estimate, truth))
    model = TwoLayer()
    save_weights(start := tmp_path / "start", model, model.initial_weights(), refiner=(GroupRefiner(rounds=5), {}))
    np.save(tmp_path / "mask.npy", 200 * sci_jax.random_mask((2, 12, 20)))
    overrides = {"data.crop": 16, "validation.crop": 16, "data.synthetic_clips": 4}
    overrides |= {"stages.main.rate": 0.02, "stages.main.loss": loss}
    result = finetune(tmp_path / "mask.npy", tmp_path / "out", weights=start, noise=0.02, steps=60, overrides=overrides)
    unchanged = np.array_equal(load_file(start)["first.kernel"], load_file(tmp_path / "out")["first.kernel"])
    assert (result.after > result.before, unchanged, result.noise) == (improves, not improves, 0.02)
    assert load_refiner(tmp_path / "out")[0].rounds == 5
