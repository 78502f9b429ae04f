"""What the calibrating machine does: it hands out ranges of snapshots and follows their tallies. It sees no frames."""

import contextlib
import sys
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError

from distributed import Client, KilledWorker, WorkerPlugin
from distributed.comm import CommClosedError

from sci_jax.errors import InputError, warn
from sci_jax.inference import Reconstructor
from sci_jax.inference.progress import progress
from sci_jax.outputs.cluster import worker
from sci_jax.outputs.cluster.folder import in_ranges
from sci_jax.outputs.cluster.worker import Plan

POLL_SECONDS = 0.5
RESUME = "the same command goes on from here"


def _check_workers(client: Client, plan: Plan) -> None:
    """Before the plan is sent, which another version may be unable to read. Later workers check themselves."""
    for address, error in client.run(worker.check_versions, plan.versions, plan.options, on_error="return").items():
        if isinstance(error, InputError):
            raise error
        if error is not None:
            raise InputError(f"the worker at {address} cannot run this version of sci-jax: {error!r}")


@contextlib.contextmanager
def registered(client: Client, plugin: WorkerPlugin, name: str) -> Iterator[None]:
    """On all workers, present and future, for as long as the block lasts."""
    client.register_plugin(plugin, name)
    try:
        yield
    finally:
        if client.status == "running":
            with contextlib.suppress(OSError):
                client.unregister_worker_plugin(name)


@contextlib.contextmanager
def _on_all_workers(client: Client, plan: Plan) -> Iterator[None]:
    try:
        _check_workers(client, plan)
        plan.folder.give_to(plan.run)
        with registered(client, plan, plan.name):
            yield
    except KilledWorker as error:
        raise InputError(f"several workers died on one range, perhaps for lack of memory; {RESUME}") from error
    except (CancelledError, CommClosedError) as error:
        raise InputError(f"the cluster's scheduler was lost, or the work was cancelled; {RESUME}") from error
    finally:
        plan.folder.give_to(None)


def _solve_ranges(client: Client, plan: Plan, tile_voxels: int, ranges: list[range], show_progress: bool) -> None:
    def solved(places: range) -> int:
        return min(plan.folder.tally(places.start).done, len(places))

    total = len(plan.capture.numbers)
    shown = finished = total - sum(map(len, ranges))
    if finished and show_progress:
        print(f"resuming after {finished} of {total} snapshots", file=sys.stderr)
    running = {client.submit(worker.solve_range, plan.name, tile_voxels, each, pure=False): each for each in ranges}
    has_warned = False
    try:
        with progress(total, finished, show_progress) as advance:
            while running:
                time.sleep(POLL_SECONDS)
                for future in [future for future in running if future.done()]:
                    if (messages := future.result()) and not has_warned:
                        has_warned = True
                        warn(messages[0])
                    finished += len(running.pop(future))
                if (done := finished + sum(map(solved, running.values()))) > shown:
                    advance(done - shown)
                    shown = done
    finally:
        for future in running:
            future.release()


def solve_on_cluster(client: Client, plan: Plan, run: Reconstructor) -> dict[str, float]:
    """Fill the plan's store, and return the recording's residual and white."""
    folder = plan.folder
    total = len(plan.capture.numbers)
    with _on_all_workers(client, plan):
        if run.progress and not client.nthreads():
            print("waiting for a worker to join", file=sys.stderr)
        budget = client.submit(worker.tile_budget, plan.name, pure=False).result()
        if not (tile_voxels := folder.saved_tile_voxels()):
            tile_voxels = budget
            folder.begin(total, plan.capture.frames_shape, tile_voxels)
        ranges = in_ranges(folder.missing(total), len(client.nthreads()) or 1, run.neighbours(plan.capture))
        _solve_ranges(client, plan, tile_voxels, list(ranges), run.progress)
        tallies = folder.tallies().values()
        white = client.submit(worker.white, plan.name, max(tally.white for tally in tallies), pure=False).result()
    return {"residual": max(tally.residual for tally in tallies), "white": white}
