"""The cores and memory that this process may use, which in a container or a Slurm job are fewer than the host's."""

import contextlib
import ctypes
import math
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import psutil

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def _groups(controller: str) -> Iterator[Path]:
    """This process's control groups and those above them, each of which may set a limit."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 lists none
            own = Path(name.lstrip("/"))
            yield from (GROUPS / controllers / group for group in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """Empty for a missing file, and for a limit of "max"."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for file in files for word in file.read_text().split()]
    return []


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _groups("cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def available_memory() -> int:
    """In bytes. Cached files count as free, since the kernel gives them up."""
    available = psutil.virtual_memory().available
    for group in _groups("memory"):
        if limit := _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes"):
            counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
            available = min(available, limit[0] - int(counts.get("anon") or counts.get("total_rss") or 0))
    return max(available, 0)


def keep_freed_memory() -> None:
    """XLA's products allocate at every call. Where glibc hands that back each time, some run several times slower."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in ((M_MMAP_THRESHOLD, 2**25), (M_TRIM_THRESHOLD, 2**26)):
            ctypes.CDLL(None).mallopt(setting, size)
