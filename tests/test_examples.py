import importlib.util
import json
import subprocess

import nbclient
import nbformat
import numpy as np
import pytest
from safetensors.numpy import load_file

import sci_jax
from tests.helpers import ROOT, psnr, run_python

pytestmark = pytest.mark.slow


@pytest.fixture
def scene(video, tmp_path):
    truth = video[:8, :32, :32]
    mask = sci_jax.random_mask((8, 32, 32))
    np.savez(tmp_path / "scene.npz", orig=truth, mask=mask, meas=sci_jax.simulate(truth, mask))
    return tmp_path / "scene.npz"


def test_notebook_runs(tiny_weights, tmp_path, monkeypatch):
    monkeypatch.setenv("SCI_JAX_SMALL", str(tiny_weights))
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 6
    softmax, sigmoid = (load_file(tmp_path / "runs" / name / "weights.safetensors") for name in ("softmax", "sigmoid"))
    assert any((softmax[name] != sigmoid[name]).any() for name in softmax)
    assert (tmp_path / "tuned.safetensors").exists()


@pytest.mark.parametrize(
    ("installed", "wanted"),
    [("jax_cuda12_plugin", ["..", "jax[cuda12]"]), ("jax_cuda13_plugin", ["..", "jax[cuda13]"]), ("jax", [".."])],
)
def test_the_notebook_upgrades_a_gpu_plugin_together_with_jax(installed, wanted, monkeypatch):
    cells = nbformat.read(ROOT / "examples" / "tour.ipynb", 4).cells
    commands = []
    with monkeypatch.context() as patch:
        patch.setattr(importlib.util, "find_spec", lambda name: name == installed or None)
        patch.setattr(subprocess, "run", lambda command, check: commands.append(command))
        exec(next(cell.source for cell in cells if cell.cell_type == "code"), {})
    assert [command[2:] for command in commands] == [["pip", "install", "--quiet", *wanted]]


def test_own_prior_trains_evaluates_and_reconstructs(scene, tmp_path):
    plugin = ROOT / "examples" / "own_prior.py"
    assert len(plugin.read_text().splitlines()) < 40
    small = "--config.stages.main.steps=5", "--config.data.synthetic_clips=2", "--config.model.steps=1"
    run_python("-m", "sci_jax.main", "--config", plugin, "--workdir", tmp_path / "run", *small)
    weights = "--weights", tmp_path / "run" / "weights.safetensors"
    assert "--plugin" in run_python("-m", "sci_jax", "evaluate", scene, *weights, status=2)
    assert "mean" in run_python("-m", "sci_jax", "evaluate", scene, *weights, "--plugin", plugin)
    run_python("-m", "sci_jax", "reconstruct", scene, *weights, "--plugin", plugin, "-o", tmp_path / "out.npz")
    assert json.loads(str(np.load(tmp_path / "out.npz")["record"]))["model"]["name"] == "small-cnn"


def test_learned_mask_is_binary_and_scored(tiny_weights, tmp_path):
    output = run_python("examples/learned_mask.py", "--weights", tiny_weights, "--steps", 3, "-o", tmp_path)
    assert "random mask" in output and "learned mask" in output
    assert set(np.unique(np.load(tmp_path / "mask.npy"))) == {0, 1}


def test_a_table_of_the_paper(scene, tmp_path):
    small = ["--config.schedule=('phases',)", "--config.stages.phases.steps=1", "--config.model.phases=1"]
    small += ["--config.model.channels=4", "--config.model.fusion=False", "--config.data.synthetic_clips=2"]
    places = "--scenes", scene, "--workdir", tmp_path
    printed = run_python("-m", "experiments.paper", "table3", "--scale", "small", *places, *small)
    rows = json.loads((tmp_path / "small" / "seed0" / "table3.json").read_text())
    stored = np.load(scene)
    weights = tmp_path / "small" / "seed0" / "whole" / "weights.safetensors"
    frames = sci_jax.reconstruct(stored["meas"], stored["mask"], weights=weights, gain=1, noise=0).frames
    assert f"| the training mask | {np.mean(list(map(psnr, stored['orig'], frames))):.2f} | " in printed
    assert len({row["psnr"] for row in rows.values()}) == len({row["ssim"] for row in rows.values()}) == 4


def test_first_contact_with_a_gpu_rehearses(tmp_path):
    run_python("-m", "experiments.accelerator", "--json", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["refiner"]["repeats_exactly"] and 0 < report["paper's network, float32"]["relative_error"] < 1e-4
    assert report["network, bfloat16"]["relative_error"] > 10 * report["network, float32"]["relative_error"]


def test_the_benchmark_draws_its_curve(tiny_weights, tmp_path):
    flags = "--methods", "default", "--shape", "2,16,16", "--repeats", 1, "--weights", tiny_weights
    run_python("-m", "sci_jax", "benchmark", *flags, "--figure", tmp_path / "a.svg", "--json", tmp_path / "a.json")
    report = json.loads((tmp_path / "a.json").read_text())
    points = {(point["option"], point["value"]): (point["psnr"], point["seconds"]) for point in report["curve"]}
    assert points["refine", 0] == points["ensemble", 1]
    assert len({psnr for psnr, _ in points.values()}) == len(points) - 1
    assert "network_seconds" in report["cases"][0] and "measured elsewhere" in (tmp_path / "a.svg").read_text()
