"""A run that is stopped goes on where it was, and ends as one that was not."""

import itertools
import os
import runpy
import time

import numpy as np
import pytest

import sci_jax
from sci_jax import InputError, Reconstructor, simulate
from sci_jax.inference import progress
from sci_jax.inference.compiled import CompiledModel
from sci_jax.models.weights import save_weights
from sci_jax.outputs import unfinished
from tests.helpers import in_colour, run_python, start_python
from tests.test_whole_recordings import write_in_two_parts

pytestmark = pytest.mark.filterwarnings("ignore:the result leaves")  # the methods here are cut short

MASK = sci_jax.random_mask((2, 32, 32))
QUICK = {"method": "gap-tv", "phases": 2}


@pytest.fixture
def capture(video, tmp_path):
    np.savez(tmp_path / "a.npz", meas=simulate(video[:, :32, :32], MASK), mask=MASK)
    return sci_jax.read_capture(tmp_path / "a.npz")


@pytest.fixture
def solved(monkeypatch):
    """The numbers of the snapshots that runs finish. A run is interrupted when there are as many as `stop`."""

    class Numbers(list):
        stop = None

    numbers = Numbers()
    solve = Reconstructor.solve

    def watched(*given):
        for result in solve(*given):
            if len(numbers) == numbers.stop:
                numbers.stop = None
                raise KeyboardInterrupt
            numbers.append(result.settings["snapshot_range"][0])
            yield result

    monkeypatch.setattr(Reconstructor, "solve", watched)
    monkeypatch.setattr(unfinished, "SAVE_SECONDS", 0)
    return numbers


def interrupt(solved, capture, output, **options):
    solved.stop = 7
    with pytest.raises(KeyboardInterrupt):
        sci_jax.reconstruct_to_file(capture, output, **options)
    assert not output.exists()
    (folder,) = output.parent.glob("*.unfinished-*")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("bayer", [None, "rggb"])
def test_a_start_in_the_middle_gives_what_a_whole_run_does(bayer, video, tiny_weights, monkeypatch):
    monkeypatch.setattr("sci_jax.inference.refinement.continues", lambda _, later: later[0].number != 3)  # one cut
    truth = video[:, :32, :32]
    y = simulate(in_colour(truth) if bayer else truth, MASK, bayer=bayer)
    run = Reconstructor(weights=tiny_weights, refine=1, context=2, bayer=bayer, sweep="forward")
    whole = run(y, MASK).frames
    for start in (7, 8, 9):
        later = [result.frames for result in itertools.islice(run.solve(run.calibrated(y, MASK), start), 3)]
        assert np.array_equal(later, whole[start : start + 3])


def test_an_interrupted_run_solves_only_the_rest(capture, solved, tmp_path):
    folder = interrupt(solved, capture, tmp_path / "out.npz", **QUICK)
    with (folder / "frames").open("ab") as file:
        file.write(b"half a frame")
    record = sci_jax.reconstruct_to_file(capture, tmp_path / "out.npz", **QUICK)
    assert solved == list(range(16)) and sorted(path.name for path in tmp_path.iterdir()) == ["a.npz", "out.npz"]
    whole = sci_jax.reconstruct(capture, **QUICK)
    assert np.array_equal(np.load(tmp_path / "out.npz")["frames"], np.concatenate(whole.frames))
    assert record == whole.record


@pytest.mark.parametrize("change", ["option", "input", "damage"])
def test_work_that_no_longer_fits_is_not_used(change, capture, solved, tmp_path):
    folder = interrupt(solved, capture, tmp_path / "out.npz", **QUICK)
    if change == "input":
        np.savez(tmp_path / "a.npz", meas=capture.y[[0, 2, 1, *range(3, 16)]], mask=MASK)
    if change == "damage":
        (folder / "frames").write_bytes(b"")
    options = QUICK | {"phases": 3} if change == "option" else QUICK
    sci_jax.reconstruct_to_file(sci_jax.read_capture(tmp_path / "a.npz"), tmp_path / "out.npz", **options)
    assert solved[7:] == list(range(16)) and folder.exists() == (change == "option")


def test_progress_outlives_another_run_and_goes_on_with_its_own_tiles(capture, solved, tmp_path, monkeypatch):
    budgets = []
    tiling = CompiledModel.tiling
    monkeypatch.setattr(CompiledModel, "voxel_budget", lambda model: 10**6)
    interrupt(solved, capture, tmp_path / "out.npz", **QUICK)
    monkeypatch.setattr(CompiledModel, "voxel_budget", lambda model: 10**5)
    sci_jax.reconstruct_to_file(capture, tmp_path / "out.npz", snapshots=":1", **QUICK)
    solved.clear()
    monkeypatch.setattr(CompiledModel, "tiling", lambda *given: budgets.append(given[-1]) or tiling(*given))
    sci_jax.reconstruct_to_file(capture, tmp_path / "out.npz", **QUICK)
    assert solved == list(range(7, 16)) and budgets == [10**6] and not list(tmp_path.glob("*.unfinished-*"))


def test_a_mended_source_of_a_virtual_dataset_starts_the_run_again(capture, solved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_in_two_parts("y.h5", capture.y)
    interrupt(solved, sci_jax.read_capture("y.h5", "a.npz"), tmp_path / "out.npz", **QUICK)
    os.utime("part1.h5", (1, 1))
    sci_jax.reconstruct_to_file(sci_jax.read_capture("y.h5", "a.npz"), tmp_path / "out.npz", **QUICK)
    assert solved[7:] == list(range(16)) and not list(tmp_path.glob("*.unfinished-*"))


PLUGIN = """
from sci_jax.models import Estimate, Model, register_model

@register_model("flat")
class Flat(Model):
    def __call__(self, y, mask, noise):
        return Estimate(0 * mask + {level})
"""


def test_frames_from_a_plugin_are_not_kept_once_it_is_edited(capture, solved, tmp_path):
    plugin = tmp_path / "flat.py"
    options = {"weights": tmp_path / "flat.safetensors", "gain": 1}

    def load(level):
        plugin.write_text(PLUGIN.format(level=level))
        save_weights(options["weights"], runpy.run_path(plugin)["Flat"](), {})

    load(0.25)
    interrupt(solved, capture, tmp_path / "out.npz", **options)
    load(0.5)
    sci_jax.reconstruct_to_file(capture, tmp_path / "out.npz", **options)
    assert solved[7:] == list(range(16)) and np.load(tmp_path / "out.npz")["frames"][0] == pytest.approx(0.5)


def test_two_runs_cannot_make_one_output(tmp_path):
    with unfinished.work_folder(tmp_path / "out.npz", "asked", "inputs"):
        with (
            pytest.raises(InputError, match="another run"),
            unfinished.work_folder(tmp_path / "out.npz", "asked", "inputs"),
        ):
            pass
        assert list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_killed_run_of_a_thousand_snapshots_goes_on(video, tmp_path):
    y = simulate(video[:2, :32, :32], MASK) * np.linspace(0.6, 1, 1000, dtype="f4")[:, None, None]
    np.savez(tmp_path / "a.npz", meas=y, mask=MASK)
    command = "reconstruct", tmp_path / "a.npz", "-o", tmp_path / "out.npz", "--method", "gap-tv", "--phases", 2
    eager = (
        "import sys, sci_jax.cli, sci_jax.outputs.unfinished as u; u.SAVE_SECONDS = 0; sci_jax.cli.main(sys.argv[1:])"
    )
    with start_python("-c", eager, *command) as process:
        while process.poll() is None and not list(tmp_path.glob("*/tally.json")):
            time.sleep(0.01)
        process.kill()
    assert "resuming after" in run_python("-m", "sci_jax", *command)
    expected = sci_jax.reconstruct(y, MASK, **QUICK).frames
    assert np.array_equal(np.load(tmp_path / "out.npz")["frames"], np.concatenate(expected))


def test_a_log_file_gets_lines_with_the_time_left(monkeypatch, capsys):
    clock = iter([0, 5, 30, 31])
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with progress.progress(1000, 400, shown=True) as advance:
        for _ in range(3):
            advance(1)
    assert capsys.readouterr().err == "reconstructing: 402 of 1000 snapshots, 2:29:30 left\n"
