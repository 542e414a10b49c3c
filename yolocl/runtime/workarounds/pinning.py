"""Gives each of PoCL's threads a core of its own, on Linux.

Linux often wakes two of them on the same core, and takes longer to move one than a small network takes to run.
PoCL's own POCL_AFFINITY cannot be undone, and would put every process that limits its threads on the same few cores.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_driver_threads: list[int] = []


@contextmanager
def noting_driver_threads() -> Iterator[None]:
    """Remembers the threads that start within the block."""
    before = _threads()
    yield
    _driver_threads.extend(sorted(_threads() - before))


def pin_driver_threads(pinned: bool) -> None:
    """Pins them or sets them free, if there is exactly one for each core that this process may use."""
    if sys.platform == "linux" and "POCL_AFFINITY" not in os.environ:
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) == len(_driver_threads):
            with suppress(OSError):
                for thread, core in zip(_driver_threads, cores, strict=True):
                    os.sched_setaffinity(thread, [core] if pinned else cores)


def _threads() -> set[int]:
    try:
        return {int(task.name) for task in Path("/proc/self/task").iterdir()}
    except OSError:
        return set()
