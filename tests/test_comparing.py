"""`evaluate` as a bench: other programs' frames, several methods, tables and the figure."""

import csv
import hashlib
import json
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.io

import sci_jax
from sci_jax import InputError
from sci_jax.evaluation.compare import Comparison
from sci_jax.evaluation.protocol import run_scene
from sci_jax.evaluation.saved_results import find_result
from sci_jax.evaluation.tables import write_table
from sci_jax.io.scenes import Scene
from sci_jax.io.writers import write_videos
from sci_jax.models.weights import SHIPPED

MASK = sci_jax.random_mask((4, 32, 40))
SCORES = {"psnr": 30.123, "ssim": 0.9, "seconds": 6, "snapshots": 3}


@pytest.fixture
def truth(video, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scenes").mkdir()
    (tmp_path / "theirs").mkdir()
    truth = {"cat8": video[:8, :32, :40], "dog": video[8:16, 60:92, :40]}
    for name, frames in truth.items():
        np.savez(f"scenes/{name}_cacti.npz", orig=frames, mask=MASK)
    return truth


def report():
    with open("scores.json") as file:
        return json.load(file)


SAVERS = {
    "floats": lambda name, truth, frames: np.save(f"theirs/{name}.npy", frames),
    "matlab, 0-255, beside the truth": lambda name, truth, frames: scipy.io.savemat(
        f"theirs/Net_{name.upper().rstrip('8')}_v2.mat",
        {"gt": truth.transpose(1, 2, 0), "v": 255 * frames.transpose(1, 2, 0)},
    ),
    "by snapshot": lambda name, truth, frames: np.savez(f"theirs/{name}.npz", pred=frames.reshape(2, *MASK.shape)),
    "pictures": lambda name, truth, frames: write_videos({f"theirs/{name}": frames}, {}),
}


@pytest.mark.parametrize("form", SAVERS)
def test_saved_frames_score_alike_in_any_form(form, truth, cli):
    for error, (name, frames) in zip((0.1, 0.05), truth.items(), strict=True):
        SAVERS[form](name, frames, np.where(frames > 0.5, frames - error, frames + error))
    assert cli("evaluate", "scenes", "--results", "Net=theirs", "--results-only", "--json", "scores.json")[0] == 0
    scenes = report()["methods"]["Net"]["scenes"]
    assert [scenes[name]["psnr"] for name in truth] == pytest.approx(
        [20, 26.02], abs=0.2 if form == "pictures" else 0.01
    )


def test_a_result_that_overshoots_is_not_taken_for_bytes(truth, cli):
    frames = truth["dog"].copy()
    frames[:, 0, 0] += 8
    np.save("one.npy", frames)
    cli("evaluate", "scenes/dog_cacti.npz", "--results", "Net=one.npy", "--results-only", "--json", "scores.json")
    assert report()["mean"]["psnr"] == pytest.approx(-10 * np.log10(64 / (32 * 40)))


def test_the_record_names_the_weights_of_a_borrowed_refiner():
    runs = {"alone": {"method": "ctm-sci"}, "refined": {"method": "ctm-sci", "refine": 2}}
    methods = Comparison({}, runs, {}, {}).record({name: {"dog": SCORES} for name in runs}, None)["methods"]
    assert methods["alone"]["borrowed_weights_sha256"] == []
    assert methods["refined"]["borrowed_weights_sha256"] == [hashlib.sha256(SHIPPED.read_bytes()).hexdigest()]


def test_several_runs_are_recorded_saved_and_drawn(truth, cli, tiny_weights, tmp_path):
    odd = "$a_1$ <b>"
    runs = "--run", f"{odd}=--method gap-tv --phases 5", "--run", f"net=--weights '{tiny_weights}'"
    outputs = "--json", "scores.json", "--save-frames", "frames", "--figure", "page.svg", "--table", "table.csv"
    assert cli("evaluate", "scenes", *runs, *outputs)[0] == 0
    first = report()
    assert first["methods"][odd]["options"] == {"method": "gap-tv", "phases": 5}
    assert first["methods"]["net"]["weights_sha256"] == hashlib.sha256(tiny_weights.read_bytes()).hexdigest()
    scene = tmp_path / "scenes" / "dog_cacti.npz"
    assert hashlib.sha256(scene.read_bytes()).hexdigest() in first["inputs_sha256"].values()
    assert first["versions"]["numpy"] == np.__version__ and first["device"]["count"] >= 1
    texts = [text.text for text in ElementTree.parse("page.svg").iterfind(".//{*}text")]
    assert texts.count(odd) == texts.count("net") == 2

    assert cli("evaluate", "scenes", "--results", "again=frames/net", "--results-only", "--json", "scores.json")[0] == 0
    assert report()["mean"]["psnr"] == pytest.approx(first["methods"]["net"]["mean"]["psnr"])
    assert first["methods"]["net"]["mean"]["psnr"] != first["mean"]["psnr"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--results", "theirs"], "NAME=PATH"),
        (["--results", "a=nowhere"], "no such file"),
        (["--results", "a=theirs"], "name of the scene cat8"),
        (["--run", "a=--refine many"], "--refine"),
        (["--run", "a=--roi 1"], "only model options"),
        (["--run", "a=", "--run", "A="], "name of its own"),
        (["--table", "a.doc"], "a table must be"),
        (["--table", "a.md", "--json", "a.md"], "same name"),
        (["--results-only"], "needs --results"),
    ],
)
def test_a_mistake_gets_one_message(flags, cause, truth, cli):
    status, _, errors = cli("evaluate", "scenes", *flags)
    assert status == 2 and cause in errors and errors.count("\n") == 1


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": 1, "b": 0.9}, "could be any of a, b"),
        ({"a": 20}, "no usual scale"),
        ({"orig": 1}, "no result of 8 frames"),
    ],
)
def test_an_unclear_result_is_not_guessed(arrays, cause, truth, cli):
    np.savez("one.npz", **{name: scale * truth["dog"] for name, scale in arrays.items()})
    status, _, errors = cli("evaluate", "scenes/dog_cacti.npz", "--results", "a=one.npz", "--results-only")
    assert status == 2 and cause in errors


def test_names_stay_text_in_every_table(tmp_path):
    for suffix in ("md", "tex", "csv"):
        write_table(tmp_path / f"a.{suffix}", {"=A1|<i>*\\x_&%": {"-cat": SCORES}})
    row = r"| =A1\|\<i\>\*\\x\_\&% | 30.12, 0.900 | 30.12, 0.900 | 2 |"
    assert (tmp_path / "a.md").read_text().splitlines()[2:] == [row]
    name = r"=A1\textbar{}\textless{}i\textgreater{}{*}\textbackslash{}x\_\&\%"
    assert rf"{name} & 30.12, 0.900 & 30.12, 0.900 & 2 \\" in (tmp_path / "a.tex").read_text()
    head, line = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert head[2] == "'-cat PSNR" and line[:3] == ["'=A1|<i>*\\x_&%", "measured", "30.123"]


def test_published_rows_stand_only_beside_the_six_scenes(tmp_path):
    six = dict.fromkeys(["aerial32", "crash32", "drop8", "kobe32", "runner8", "traffic"], SCORES)
    write_table(tmp_path / "six.md", {"ours": six})
    assert (
        "| CTM-SCI (published) | 31.64 | 31.33 | 45.49 | 35.97 | 42.10 | 32.59 | 36.52 |  |"
        in (tmp_path / "six.md").read_text()
    )
    write_table(tmp_path / "five.md", {"ours": dict(list(six.items())[:5])})
    assert "published" not in (tmp_path / "five.md").read_text()


def test_frames_too_small_to_score_are_refused_before_any_work(monkeypatch):
    monkeypatch.setattr("sci_jax.evaluation.protocol.Reconstructor", None)
    with pytest.raises(sci_jax.InputError, match="cannot be scored"):
        run_scene(Scene(np.ones((2, 8, 8), "f4"), np.ones((2, 8, 8), "f4")))


@pytest.mark.parametrize(
    ("scenes", "files", "expected"),
    [
        ("clip1 clip2 clip10", "net_clip10 net_clip02 net_clip1", "net_clip1 net_clip02 net_clip10"),
        ("clip1 clip2", "clip1", "clip1 -"),
        ("clip2", "clip1", "-"),
        ("clip1 clip2", "clip", "- -"),
        ("run run_fast", "net_run_fast", "- net_run_fast"),
        ("kobe32 drop8", "Net_Kobe Net_Drop", "Net_Kobe Net_Drop"),
    ],
)
def test_each_scene_gets_its_own_result_or_none(scenes, files, expected, tmp_path):
    for name in files.split():
        (tmp_path / f"{name}.npy").touch()
    for scene, name in zip(scenes.split(), expected.split(), strict=True):
        if name == "-":
            with pytest.raises(InputError, match=f"scene {scene}; it has none"):
                find_result(str(tmp_path), scene, scenes.split())
        else:
            assert find_result(str(tmp_path), scene, scenes.split()) == str(tmp_path / f"{name}.npy")
