"""Runs that are stopped, moved or damaged end with the weights of one that was left alone."""

import json
import os
import shutil
import signal
import socket

import numpy as np
import pytest
from safetensors.numpy import load_file

from sci_jax import CaptureWarning, InputError
from sci_jax.models.weights import save_weights
from sci_jax.training import checkpoints, train_and_evaluate
from sci_jax.training.batches import BatchLoader
from tests.helpers import DATA, finish, run_python, start_python
from tests.small_run import TwoLayer, get_config

pytestmark = pytest.mark.filterwarnings("ignore:NO TRAINING DATA")

COMMAND = ("-m", "sci_jax.main", "--config", "tests/small_run.py", "--workdir")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    train_and_evaluate(get_config(), folder := tmp_path_factory.mktemp("undisturbed"))
    return folder


def assert_identical(folder, undisturbed):
    assert (folder / "weights.safetensors").read_bytes() == (undisturbed / "weights.safetensors").read_bytes()


def assert_close(folder, undisturbed):
    result = load_file(folder / "weights.safetensors")
    for name, expected in load_file(undisturbed / "weights.safetensors").items():
        np.testing.assert_allclose(result[name], expected, atol=2e-5)


def newest(folder):
    return folder / "checkpoints" / "stage-1-step-20"


@pytest.mark.slow
def test_killed_in_a_step_between_stages_and_in_a_save(undisturbed, tmp_path):
    script = """
import os, signal, sys
from sci_jax.main import main
from sci_jax.training import loop
from orbax.checkpoint import StandardCheckpointHandler

def die_after(owner, name, when):
    original = getattr(owner, name)
    def call(*arguments):
        result = original(*arguments)
        return os.kill(os.getpid(), signal.SIGKILL) if when(*arguments) else result
    setattr(owner, name, call)

die_after(*{
    "step": (loop.Run, "_log", lambda run, position, *_: position.step == 6),
    "stages": (loop.Run, "_begin", lambda run, stage, _: stage.trains),
    "save": (StandardCheckpointHandler, "finalize", lambda _, path: "step-16" in str(path)),
}[sys.argv[1]])
main(sys.argv[2:])
"""
    for moment in ("step", "stages", "save"):
        run_python("-c", script, moment, *COMMAND[2:], tmp_path, status=-signal.SIGKILL)
    assert list(tmp_path.glob("checkpoints/*step-16*tmp*"))
    train_and_evaluate(get_config(), tmp_path)
    assert_identical(tmp_path, undisturbed)
    rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [row["step"] for row in rows if "loss" in row] == list(range(2, 21, 2))


def stop_with_sigterm(folder, monkeypatch):
    original = BatchLoader.batches

    def batches(self, first_step):
        for step, batch in enumerate(original(self, first_step), first_step):
            if step == 6:
                os.kill(os.getpid(), signal.SIGTERM)
            yield batch

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(BatchLoader, "batches", batches)
        train_and_evaluate(get_config(), folder)


def test_sigterm_saves_first(undisturbed, tmp_path, monkeypatch):
    stop_with_sigterm(tmp_path, monkeypatch)
    assert (tmp_path / "checkpoints" / "stage-0-step-7").is_dir()
    train_and_evaluate(get_config(), tmp_path)
    assert_identical(tmp_path, undisturbed)


@pytest.mark.slow
def test_four_devices_resume_one_devices_run_and_give_its_result(undisturbed, tmp_path, monkeypatch):
    stop_with_sigterm(tmp_path, monkeypatch)
    output = run_python(*COMMAND, tmp_path, devices=4)
    assert "resuming at step 7" in output and "4 cpu device" in output
    assert_close(tmp_path, undisturbed)


@pytest.mark.slow
def test_two_processes_give_one_devices_result(undisturbed, tmp_path, tmp_path_factory, monkeypatch):
    cache = tmp_path_factory.mktemp("compiled")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(cache))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = "--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--processes", 2, "--process-id"
    processes = [start_python(*COMMAND, tmp_path, *cluster, number) for number in range(2)]
    try:
        assert "2 cpu device" in [finish(process) for process in processes][0]  # noqa: RUF015
    finally:
        processes[1].kill()
    assert_close(tmp_path, undisturbed)
    assert not list(cache.glob("jit_*"))  # a cached step would hang the next run


@pytest.mark.slow
def test_accumulation_gives_the_whole_batchs_result(undisturbed, tmp_path):
    (config := get_config()).accumulate = 2
    train_and_evaluate(config, tmp_path)
    assert_close(tmp_path, undisturbed)


def test_a_finished_run_is_left_as_it_is(undisturbed, tmp_path):
    train_and_evaluate(get_config(), shutil.copytree(undisturbed, tmp_path / "run"))
    assert_identical(tmp_path / "run", undisturbed)
    assert (tmp_path / "run/metrics.jsonl").read_text() == (undisturbed / "metrics.jsonl").read_text()


def test_another_models_folder_is_refused_untouched(undisturbed):
    before = {path: path.read_bytes() for path in undisturbed.rglob("*") if path.is_file()}
    (config := get_config()).model.width = 5
    with pytest.raises(InputError, match="another model"):
        train_and_evaluate(config, undisturbed)
    assert {path: path.read_bytes() for path in undisturbed.rglob("*") if path.is_file()} == before


def test_a_run_from_shipped_weights_resumes_when_another_size_is_shipped(tmp_path, monkeypatch):
    def ship(width):
        save_weights(tmp_path / "shipped", TwoLayer(width), TwoLayer(width).initial_weights())

    monkeypatch.setattr("sci_jax.models.weights.SHIPPED", tmp_path / "shipped")
    (config := get_config()).init_from = "shipped"
    ship(4)
    train_and_evaluate(config, tmp_path / "whole")
    shutil.rmtree(newest(shutil.copytree(tmp_path / "whole", tmp_path / "stopped")))
    ship(6)
    train_and_evaluate(config, tmp_path / "stopped")
    assert newest(tmp_path / "stopped").is_dir()
    assert_identical(tmp_path / "stopped", tmp_path / "whole")


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:40] + bytes(200) + data[240:]]
)
def test_a_damaged_checkpoint_falls_back_to_the_last_good_one(damage, undisturbed, tmp_path):
    folder = shutil.copytree(undisturbed, tmp_path / "run")
    for path in newest(folder).glob("**/d/*"):
        path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(CaptureWarning, match=r"step-20: this checkpoint is damaged.*resumes from .*step-16"):
        train_and_evaluate(get_config(), folder)
    assert_identical(folder, undisturbed)


def test_a_full_disk_keeps_the_last_checkpoint(undisturbed, tmp_path, monkeypatch):
    folder = shutil.copytree(undisturbed, tmp_path / "run")
    shutil.rmtree(newest(folder))

    def fail(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"No space left.*intact"):
        patch.setattr(checkpoints.ocp.StandardCheckpointHandler, "finalize", fail)
        train_and_evaluate(get_config(), folder)
    assert [path.name for path in (folder / "checkpoints").iterdir()] == ["stage-1-step-16"]


def test_format_1_checkpoints_still_resume(tmp_path):
    """Never regenerate this folder: it stands for runs that users hold. It was stopped in its second stage."""
    folder = shutil.copytree(DATA / "format1" / "run", tmp_path / "run")
    train_and_evaluate(get_config(), folder)
    assert json.loads((folder / "metrics.jsonl").read_text().splitlines()[0])["step"] == 18
    result = load_file(folder / "weights.safetensors")
    for name, expected in load_file(folder / "finished.safetensors").items():
        np.testing.assert_allclose(result[name], expected, atol=1e-3)


@pytest.mark.parametrize(("part", "field", "default"), [("model", "width", 4), ("refiner", "rounds", 1)])
def test_a_run_from_before_a_field_was_added_resumes_only_with_its_default(part, field, default, tmp_path):
    config = get_config("refiner")
    config.refiner.rounds = 1
    config.schedule = ("a",)
    config.stages.a.steps = 4
    train_and_evaluate(config, tmp_path)
    recorded = json.loads((tmp_path / "config.json").read_text())
    del recorded[part][field]
    (tmp_path / "config.json").write_text(json.dumps(recorded))

    config[part][field] = default + 1
    with pytest.raises(InputError, match=f"another {part}"):
        train_and_evaluate(config, tmp_path)
    config[part][field] = default
    config.stages.a.steps = 6
    train_and_evaluate(config, tmp_path)
    assert (tmp_path / "checkpoints" / "stage-0-step-6").is_dir()
