"""How much of the machine this process may use, which in a container is less than the machine reports."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class Worker(threading.Thread):
    """One of a pipeline's threads, which together keep the cores busy."""


def cores_for_this_call() -> int:
    """A worker that shared out its work again would only add waits for Python's lock."""
    return 1 if isinstance(threading.current_thread(), Worker) else usable_cores()


@cache
def usable_cores() -> int:
    """Within the process's affinity, and within a quota such as that of `docker --cpus`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = (*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


@cache
def memory_limit() -> int | None:
    """In bytes, as `docker --memory` sets it."""
    limits = (*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes"))
    return min((limit for (limit,) in limits), default=None)


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for the process's control group and each above it. Version 2 has no controller."""
    try:
        lines = _OWN_CGROUPS.read_text(errors="replace").splitlines()
    except OSError:  # not Linux
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # no such group in a container's view, or "max"
                    texts = ((_CGROUPS / controller / folder / name).read_text() for name in files)
                    numbers = [int(word) for text in texts for word in text.split()]
                    if min(numbers) > 0:
                        yield numbers
