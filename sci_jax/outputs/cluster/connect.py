"""A client of a running Dask cluster, or of a new one on this machine."""

import contextlib
import dataclasses
import logging
import os
import runpy
from collections.abc import Iterator

from distributed import Client, LocalCluster, Worker, WorkerPlugin

from sci_jax.errors import InputError
from sci_jax.machine import usable_cores
from sci_jax.outputs.cluster import cluster_keys
from sci_jax.outputs.cluster.client import registered

LOOPBACK = "127.0.0.1"


@dataclasses.dataclass
class _RunsFile(WorkerPlugin):
    path: str

    def setup(self, worker: Worker) -> None:
        runpy.run_path(self.path)


@dataclasses.dataclass
class _SharesCores(WorkerPlugin):
    """Each worker keeps to its share of the cores, which its threads and tiles then follow."""

    cores: list[int]
    workers: int

    def setup(self, worker: Worker) -> None:
        number = int(str(worker.name))
        own = self.cores[number :: self.workers] or [self.cores[number % len(self.cores)]]
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), own)


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator[Client]:
    """Whoever reaches a scheduler can run code on it, so it listens on loopback and asks for this run's own key."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=LOOPBACK,
            security=cluster_keys(),
            dashboard_address=f"{LOOPBACK}:0",
            worker_dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # Dask would pause a worker to spill its data, and ours hold none
            silence_logs=logging.CRITICAL,
            env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        if hasattr(os, "sched_setaffinity") and len(cores := sorted(os.sched_getaffinity(0))) == usable_cores():
            client.register_plugin(_SharesCores(cores, workers))
        yield client


def _running_cluster(address: str) -> Client:
    """At an address, or at the one in a scheduler's JSON file."""
    is_file = address.endswith(".json")
    if is_file and not os.path.isfile(address):
        raise InputError(f"{address}: no such file")
    try:
        return Client(None if is_file else address, scheduler_file=address if is_file else None, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from error


@contextlib.contextmanager
def connected(scheduler: str | None, workers: int, plugin: str | None) -> Iterator[Client]:
    """Every worker first runs the `plugin` file, which registers a user's model."""
    with contextlib.ExitStack() as held:
        client = held.enter_context(_running_cluster(scheduler) if scheduler else local_cluster(workers))
        if plugin:
            path = os.path.abspath(plugin)
            held.enter_context(registered(client, _RunsFile(path), f"sci-jax {path}"))
        yield client
