"""How many workers this process may run: by CPU affinity, control groups, SLURM and memory."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

WORKER_BYTES = 2 << 30


def worker_count(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    cpus = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    cpus += [
        int(n) for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE") if (n := os.environ.get(name, "")).isdecimal()
    ]
    memory = [psutil.virtual_memory().available]
    if (megabytes := os.environ.get("SLURM_MEM_PER_NODE", "")).isdecimal() and int(megabytes):
        memory.append(int(megabytes) << 20)
    for folder in _folders(cgroups, membership):
        quota = _numbers(folder, "cpu.max") or _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        cpus += [quota[0] // quota[1]] if len(quota) == 2 else []
        memory += _numbers(folder, "memory.max") + _numbers(folder, "memory.limit_in_bytes")
    return max(1, min(*cpus, min(memory) // WORKER_BYTES))


def _folders(cgroups: Path, membership: Path) -> Iterator[Path]:
    """This process's control groups of either version, and those above them, any of which may hold a limit."""
    for line in membership.read_text().splitlines() if membership.is_file() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        yield from (cgroups / controllers / folder for folder in (group, *group.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in these files, or none if a file is absent or says that there is no limit."""
    words = [word for name in names if (folder / name).is_file() for word in (folder / name).read_text().split()]
    return [int(word) for word in words] if all(word.isdecimal() for word in words) else []
