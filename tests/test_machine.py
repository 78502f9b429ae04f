"""Limits as Docker and Slurm set them, in a copy of the kernel's files."""

import os

import psutil
import pytest

from sci_jax import machine

MIB = 2**20
VERSION_2 = (
    "0::/slurm/job/step",
    {
        "slurm/job/memory.max": 300 * MIB,
        "slurm/job/memory.stat": f"anon {100 * MIB}\nfile {150 * MIB}",
        "slurm/job/cpu.max": "250000 100000",
        "slurm/job/step/memory.max": "max",
        "slurm/job/step/cpu.max": "max 100000",
    },
)
# A container sees its own group as the root, under the host's name for it.
VERSION_1 = (
    "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/",
    {
        "memory/memory.limit_in_bytes": 300 * MIB,
        "memory/memory.stat": f"total_cache {150 * MIB}\ntotal_rss {100 * MIB}",
        "cpu,cpuacct/cpu.cfs_quota_us": 250000,
        "cpu,cpuacct/cpu.cfs_period_us": 100000,
    },
)
UNLIMITED = "1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}


@pytest.fixture
def inside(tmp_path, monkeypatch):
    def enter(own, files):
        for name, content in (files | {"own": own}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        monkeypatch.setattr(machine, "GROUPS", tmp_path)
        monkeypatch.setattr(machine, "OWN_GROUPS", tmp_path / "own")
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(5)), raising=False)

    return enter


@pytest.mark.parametrize("groups", [VERSION_1, VERSION_2], ids=["version 1", "version 2"])
def test_a_limit_on_any_group_above_counts_and_cached_files_do_not(groups, inside):
    inside(*groups)
    assert (machine.usable_cores(), machine.available_memory()) == (3, 200 * MIB)


def test_without_limits_the_affinity_and_the_hosts_memory_count(inside):
    inside(*UNLIMITED)
    assert machine.usable_cores() == 5
    assert machine.available_memory() == pytest.approx(psutil.virtual_memory().available, rel=0.3)


def test_threads_and_tiles_follow_the_limits(inside):
    from sci_jax.inference.compiled import CompiledModel
    from sci_jax.models import CompactNetwork

    inside(*VERSION_2)
    compiled = CompiledModel(model := CompactNetwork(1, 64), {})
    assert compiled.workers == 3 and 50 * MIB < 3 * compiled.voxel_budget() * model.bytes_per_voxel < 200 * MIB
