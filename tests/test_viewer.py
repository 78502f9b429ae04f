"""The napari plugin: its layers, and its panel in a real window."""

import importlib.util
import shutil
import subprocess
import sys

import numpy as np
import pytest

import sci_jax
from sci_jax.io.layout import Stack
from tests.helpers import ROOT, in_colour, run_python

pytest.importorskip("dask.array")
pytest.importorskip("zarr")
from sci_jax.viewer.layers import read_layers

MASK = sci_jax.random_mask((8, 16, 24))
EXACT = {"gain": 1, "noise": 0, "mask_check": "off", "sweep": "forward"}


@pytest.mark.filterwarnings("ignore:the result leaves")
@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("suffix", ["npz", "mat", "h5", "tif", "ome.tif", "ome.zarr"])
def test_a_result_opens_with_its_uncertainty_at_its_place(suffix, colour, video, tiny_weights, tmp_path):
    """It has as many frames as rows and columns, so only the record can tell its axes."""
    truth = video[:24, :16, :24]
    part = {"snapshots": "1:", "roi": "4,0,16,16", "frame_interval": "50us", "pixel_size": 20}
    y = sci_jax.simulate(in_colour(truth) if colour else truth, MASK)
    result = sci_jax.reconstruct(y, MASK, weights=tiny_weights, **EXACT, **part)
    sci_jax.save_video(path := f"{tmp_path}/out.{suffix}", result, uncertainty=True)
    for (data, settings, _), values in zip(read_layers(path), (result.frames, result.uncertainty), strict=True):
        assert np.array_equal(data.compute(), result.as_video(values)) and settings["rgb"] == colour
        assert [*settings["scale"], *settings["translate"]] == pytest.approx([50, 20, 20, 400, 0, 80])
        assert settings["units"] == ("µs", "µm", "µm")


def test_a_capture_is_read_a_picture_at_a_time(tmp_path, monkeypatch):
    y = np.random.default_rng(0).random((16, 24, 50), "f4")
    np.savez(tmp_path / "capture.npz", meas=y, mask=MASK)
    asked = []
    part = Stack.part
    monkeypatch.setattr(Stack, "part", lambda stack, number, area: asked.append(number) or part(stack, number, area))
    ((data, _, _),) = read_layers(str(tmp_path / "capture.npz"))
    assert np.array_equal(data[31].compute(), y[..., 31]) and data.shape == (50, 16, 24) and asked == [0, 31]


@pytest.mark.slow
@pytest.mark.skipif(
    not (shutil.which("xvfb-run") and importlib.util.find_spec("napari")), reason="needs Xvfb and napari"
)
def test_the_panel_in_a_window(cli, tmp_path, monkeypatch):
    run_python("examples/simulated_camera.py", tmp_path)
    pictures = [tmp_path / f"{name}.tif" for name in ("patterns", "dark", "white")]
    assert cli("mask", pictures[0], "--dark", pictures[1], "--white", pictures[2], "-o", tmp_path / "mask.npz")[0] == 0
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    command = ["xvfb-run", "--auto-servernum", sys.executable, "-m", "tests.in_a_window", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert "all is well" in done.stdout and "Destroyed while" not in done.stderr, done.stderr
