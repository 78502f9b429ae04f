"""What a cluster gains and costs: two one-core workers against one, and the overhead of a snapshot.

python -m experiments.cluster scaling|overhead [--snapshots N]
"""

import argparse
import os
import shutil
import tempfile
import threading
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from distributed import Client

import sci_jax
from sci_jax.data.synthetic import demo_video
from sci_jax.outputs.cluster.connect import local_cluster

KNOWN_CAMERA: dict[str, Any] = {"gain": 1, "noise": 0, "mask_check": "off", "sweep": "forward"}


def recording(folder: Path, snapshots: int, side: int) -> sci_jax.Capture:
    """A video that swings to and fro, so that it has no cuts."""
    mask = sci_jax.random_mask((8, side, side))
    video = demo_video(48)[:, 96 : 96 + side, 96 : 96 + side]
    y = sci_jax.simulate(np.concatenate([video, video[::-1]]), mask)
    np.save(folder / f"{snapshots}.npy", y[np.arange(snapshots) % len(y)])
    np.save(folder / "mask.npy", mask)
    return sci_jax.read_capture(folder / f"{snapshots}.npy", folder / "mask.npy", time_axis="first")


def seconds(capture: sci_jax.Capture, output: Path, client: Client, **options: Any) -> float:
    began = time.perf_counter()
    sci_jax.reconstruct_to_file(capture, output, client=client, **KNOWN_CAMERA, **options)
    taken = time.perf_counter() - began
    shutil.rmtree(output)
    return taken


def scaling(folder: Path, snapshots: int) -> None:
    capture = recording(folder, snapshots or 97, 96)
    cores = sorted(os.sched_getaffinity(0))
    taken = []
    for workers in (1, 2):
        os.sched_setaffinity(0, cores[:workers])
        with local_cluster(workers) as client:
            seconds(capture, folder / "out.ome.zarr", client, snapshots="0:13")  # it compiles
            taken.append(seconds(capture, folder / "out.ome.zarr", client))
        print(f"{workers} one-core worker(s): {taken[-1]:.1f} s", flush=True)
    print(f"two are {taken[0] / taken[1]:.2f} times as fast as one")


def overhead(folder: Path, snapshots: int) -> None:
    """One iteration of GAP-TV on 32x32 pixels stands for no work at all."""
    warnings.simplefilter("ignore", sci_jax.CaptureWarning)  # so little work leaves the snapshots unexplained
    with local_cluster(2) as client:
        processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
        samples = list[list[int]]()

        def watch() -> None:
            while client.status == "running":
                samples.append([process.memory_info().rss for process in processes if process.is_running()])
                time.sleep(0.2)

        threading.Thread(target=watch, daemon=True).start()
        for count in (100, (snapshots or 10_000) // 10, snapshots or 10_000):
            capture = recording(folder, count, 32)
            samples.clear()
            taken = seconds(capture, folder / "out.ome.zarr", client, method="gap-tv", phases=1)
            own, *workers = np.max(samples, 0) / 2**20
            memory = f"at most {own:.0f} MiB in the client and {max(workers):.0f} in a worker"
            print(f"{count} snapshots on two workers: {1000 * taken / count:.1f} ms each, {memory}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=("scaling", "overhead"))
    parser.add_argument("--snapshots", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"scaling": scaling, "overhead": overhead}[arguments.study](Path(folder), arguments.snapshots)


if __name__ == "__main__":
    main()
