"""docs/camera.md, run as it is written."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
import tifffile

from tests.helpers import ROOT


@pytest.mark.slow
def test_patterns_become_a_stack_a_figure_a_velocity_and_a_matlab_array(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "camera.md").read_text(encoding="utf-8")
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "matlab":
            (tmp_path / "from_matlab.m").write_text(code + "save('-v7', 'loaded.mat', 'video', 'record');")
        elif (words := shlex.split(code))[0] == "python":
            monkeypatch.setattr(sys, "argv", words[1:])
            runpy.run_path(str(ROOT / words[1]), run_name="__main__")
        else:
            status, printed, errors = cli(*words[1:])
            assert status == 0 and errors.count("warning") == errors.count("unequal light") == (
                words[1] not in ("mask", "design")
            )
            assert words[1] != "inspect" or "mask check: fits\n" in printed
    assert names["speed"] == pytest.approx(0.6, rel=0.05)
    assert tifffile.imread("flow.tif").shape == (32, 128, 160)
    assert (tmp_path / "flow.pdf").read_bytes().startswith(b"%PDF") and (tmp_path / "mask_report.png").exists()
    designed, recorded = (np.load(file)["mask"].ravel() for file in ("patterns/mask.npz", "mask.npz"))
    assert np.corrcoef(designed, recorded)[0, 1] > 0.95

    if not shutil.which("octave-cli"):
        pytest.skip("the call from MATLAB needs Octave")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    subprocess.run(["octave-cli", "from_matlab.m"], check=True)
    loaded = scipy.io.loadmat("loaded.mat", simplify_cells=True)
    np.testing.assert_allclose(np.moveaxis(loaded["video"]["frames"], -1, 0), tifffile.imread("flow.tif"), atol=1e-5)
    assert loaded["record"]["snapshots"] == 4
