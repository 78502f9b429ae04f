"""One recording on several Dask workers, against one machine."""

import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from hypothesis import given, strategies as st

import sci_jax
from sci_jax.inference.refinement import with_their_windows
from sci_jax.models import GroupRefiner
from sci_jax.models.weights import load_weights, save_weights
from sci_jax.outputs.cluster.folder import SharedFolder, in_ranges
from sci_jax.outputs.unfinished import Tally
from tests.helpers import ROOT, finish, in_colour, start_python

distributed = pytest.importorskip("distributed")
zarr = pytest.importorskip("zarr")

MASK = sci_jax.random_mask((2, 24, 32))
EXACT = {"gain": 1, "noise": 0, "mask_check": "off", "sweep": "forward"}
SLEEPER = """
import time, jax, jax.numpy as jnp
from sci_jax.models import Estimate, Model, register_model

def slowly(y):
    time.sleep(0.15)
    return y

@register_model("sleeper")
class Sleeper(Model):
    has_weights = False
    def __call__(self, y, mask, noise):
        y = jax.pure_callback(slowly, jax.ShapeDtypeStruct(y.shape, y.dtype), y)
        return Estimate(mask * (y / jnp.maximum(mask.sum(1), 1))[:, None])
"""


@given(st.lists(st.tuples(st.integers(0, 199), st.integers(1, 60)), max_size=4), st.integers(1, 9), st.integers(0, 4))
def test_the_ranges_are_exactly_the_snapshots_that_no_tally_holds(tmp_path_factory, tallies, workers, neighbours):
    folder = SharedFolder(tmp_path_factory.mktemp("shared"))
    for start, done in dict(tallies).items():
        folder.save(start, Tally(done))
    held = {start + n for start, done in dict(tallies).items() for n in range(done)}
    ranges = list(in_ranges(folder.missing(200), workers, neighbours))
    assert list(itertools.chain(*ranges)) == [n for n in range(200) if n not in held]
    assert all(0 < len(each) <= 49 for each in ranges)


def test_a_hundred_workers_get_a_range_each_and_repeat_one_window():
    ranges = list(in_ranges([range(2000)], 100, 3))
    assert 90 < len(ranges) <= 100
    assert {len(with_their_windows(each, 3, 2000)) - len(each) for each in ranges[1:-1]} == {4}


def test_a_cluster_writes_only_zarr(cli, tmp_path):
    status, _, errors = cli("reconstruct", "absent.npz", "-o", tmp_path / "out.tif", "--workers", 2)
    assert status == 2 and "end the output's name in .ome.zarr" in errors


@pytest.fixture(scope="module")
def client():
    from sci_jax.outputs.cluster.connect import local_cluster

    with local_cluster(2) as client:
        yield client


@pytest.fixture(scope="module")
def refined(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "refined.safetensors"
    save_weights(path, *load_weights(), (GroupRefiner(rounds=1, members=8), {}))
    return path


def recording(folder, video, snapshots, bayer=None):
    frames = np.concatenate([video, video[::-1]] * (1 + snapshots // 32))[: 2 * snapshots, 40:64, 40:72]
    y = sci_jax.simulate(in_colour(frames) if bayer else frames, MASK, bayer=bayer)
    np.savez(folder / "capture.npz", meas=y, mask=MASK)
    return folder / "capture.npz"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the result leaves")
@pytest.mark.parametrize("options", [{}, {"bayer": "rggb", "context": 2, "snapshots": "1:", "roi": "4,2,20,16"}])
def test_the_frames_are_a_single_machines(options, client, refined, video, tmp_path):
    capture = sci_jax.read_capture(recording(tmp_path, video, 14, options.get("bayer")))
    options = EXACT | options | {"weights": refined}
    record = sci_jax.reconstruct_to_file(capture, tmp_path / "out.ome.zarr", client=client, **options)
    alone = sci_jax.reconstruct(capture, **options)
    for path, expected in (("0", alone.frames), ("uncertainty/0", alone.uncertainty)):
        stored = zarr.open_array(tmp_path / "out.ome.zarr" / path)[:]
        stored = np.moveaxis(stored, 1, -1) if stored.ndim == 4 else stored
        np.testing.assert_allclose(stored, alone.as_video(expected), rtol=0, atol=1e-5)
    assert np.abs(sci_jax.reconstruct(capture, **options | {"context": 0}).frames - alone.frames).max() > 1e-3
    assert (record["residual"], record["white"]) == pytest.approx((alone.residual, alone.white), rel=1e-4)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["capture.npz", "out.ome.zarr"]


@pytest.mark.slow
def test_a_local_cluster_listens_on_loopback_asks_for_its_key_and_shares_the_cores(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = [each for pid in pids for each in psutil.Process(pid).net_connections() if each.status == "LISTEN"]
    assert sockets and {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    with pytest.raises(OSError):
        distributed.Client(client.scheduler.address.replace("tls://", "tcp://"), timeout=1)
    if hasattr(os, "sched_getaffinity") and sci_jax.machine.usable_cores() == len(os.sched_getaffinity(0)) > 1:
        first, second = client.run(os.sched_getaffinity, 0).values()
        assert not first & second


@pytest.mark.slow
def test_peers_that_hang_up_end_no_other_connection(client):
    context = client.security.get_connection_args("client")["ssl_context"]
    host, port = client.scheduler.address.removeprefix("tls://").split(":")
    for _ in range(40):
        context.wrap_socket(socket.create_connection((host, port))).close()
        assert len(client.nthreads()) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("import sci_jax; sci_jax.__version__ += 'x'", "version of sci-jax"),
        ("import sci_jax.inference.methods as m; m.SHIPPED = __import__('pathlib').Path(m.__file__)", "set of weights"),
    ],
)
def test_a_worker_that_differs_is_refused_by_name(change, named, client, video, tmp_path):
    address, info = max(client.scheduler_info()["workers"].items())
    client.run(lambda: exec(change, {}), workers=[address])
    capture = sci_jax.read_capture(recording(tmp_path, video, 4))
    try:
        with pytest.raises(sci_jax.InputError, match=f"worker {info['name']} at {address} has another {named}"):
            sci_jax.reconstruct_to_file(capture, tmp_path / "out.ome.zarr", client=client, **EXACT)
    finally:
        client.restart_workers([address])
    assert [file.name for file in tmp_path.iterdir()] == ["capture.npz"]


def tallied(folder):
    return sum(json.loads(file.read_bytes())["done"] for file in folder.glob("*.unfinished-*/*-tally.json"))


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
def test_a_killed_worker_loses_nothing_and_a_killed_client_resumes(video, tmp_path):
    capture = recording(tmp_path, video, 160)
    (plugin := tmp_path / "sleeper.py").write_text(SLEEPER)
    output = tmp_path / "out.ome.zarr"
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **settings) as cluster, distributed.Client(cluster) as client:
        command = "-m", "sci_jax", "reconstruct", capture, "-o", output, "--scheduler", cluster.scheduler_address
        command += "--plugin", plugin, "--method", "sleeper", "--gain", 1, "--noise", 0, "--mask-check", "off"
        first = start_python(*command)
        wait_until(lambda: tallied(tmp_path) or first.poll())
        first.kill()
        finish(first, -signal.SIGKILL)
        (store,) = tmp_path.glob("*.unfinished-*/store")
        assert not output.exists() and not (store / "zarr.json").exists()

        before = set(tmp_path.glob("*.unfinished-*/*-tally.json"))
        second = start_python(*command)
        wait_until(lambda: set(tmp_path.glob("*.unfinished-*/*-tally.json")) - before or second.poll())
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        assert "resuming after" in finish(second)
    y = np.load(capture)["meas"]
    expected = MASK * (y / np.maximum(MASK.sum(0), 1))[:, None]
    np.testing.assert_allclose(zarr.open_array(output / "0")[:], np.concatenate(expected), atol=1e-5)
    assert not (output / "uncertainty").exists() and not list(tmp_path.glob("*.unfinished-*"))


def recipe(language, marker):
    page = (ROOT / "docs" / "cluster.md").read_text(encoding="utf-8")
    (code,) = (code for code in re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL) if marker in code)
    return code


@pytest.fixture
def demo_folder(video, tmp_path, monkeypatch):
    """With this environment's commands on the path."""
    (tmp_path / "demo").mkdir()
    recording(tmp_path / "demo", video, 4)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), os.path.dirname(sys.executable)]), prepend=os.pathsep)
    return tmp_path


def holds_gap_tvs_frames(store):
    expected = sci_jax.reconstruct(sci_jax.read_capture("demo/capture.npz"), method="gap-tv")
    return np.allclose(zarr.open_array(store / "0")[:], expected.as_video(expected.frames), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("gpu", [False, True])
def test_the_slurm_recipe_runs_through_a_stand_in(gpu, demo_folder):
    dask = pytest.importorskip("dask")
    pytest.importorskip("dask_jobqueue")  # it brings its own settings
    stand_ins = {
        "sbatch": 'cp "$1" job$$.sh; setsid bash job$$.sh >job.log 2>&1 & echo "Submitted batch job $!"',
        "scancel": 'kill -- "-$1"',
    }
    for name, script in stand_ins.items():
        (demo_folder / name).write_text(f"#!/bin/bash\n{script}\n")
        (demo_folder / name).chmod(0o755)
    code = recipe("python", "SLURM").replace("10", "1").replace("progress=True", "method='gap-tv'")
    if gpu:
        code = code.replace(
            "job = {", "job = {" + re.search('`("job_extra.*?)`', (ROOT / "docs/cluster.md").read_text())[1] + ","
        )
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    on_loopback = {"scheduler-options": loopback, "worker-extra-args": ["--host 127.0.0.1"]}
    with dask.config.set({f"jobqueue.slurm.{name}": value for name, value in on_loopback.items()}):
        exec(code, {})
    (script,) = (file.read_text() for file in demo_folder.glob("job*.sh"))
    assert "--cpus-per-task=4" in script and "--nthreads 1" in script and "tls://" in script
    assert ("#SBATCH --gres=gpu:1" in script) == gpu and holds_gap_tvs_frames(demo_folder / "video.ome.zarr")


@pytest.mark.slow
def test_the_recipe_without_slurm_runs(cli, demo_folder):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    loopback = " --host 127.0.0.1 --dashboard-address 127.0.0.1:0"
    lines = "dask scheduler --scheduler-file dask.json --port 0", recipe("sh", "dask worker").strip()
    started = [subprocess.Popen(line + loopback, shell=True, **quiet) for line in lines]
    try:
        wait_until((demo_folder / "dask.json").exists)
        flags = "-o", "video.ome.zarr", "--scheduler", "dask.json", "--method", "gap-tv", "--figure", "page.png"
        assert cli("reconstruct", "demo/capture.npz", *flags)[0] == 0
    finally:
        for process in started:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    assert holds_gap_tvs_frames(demo_folder / "video.ome.zarr") and (demo_folder / "page.png").exists()
