"""A driver's threads do not survive a fork, and a call in the child would wait for them for ever."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from typing import Any
from weakref import WeakSet

from yolocl.errors import DeviceError

_holders: WeakSet[Any] = WeakSet()


def forked() -> bool:
    """Whether this process inherited OpenCL. The first process to ask is the one that owns it."""
    return _owner() != os.getpid()


def check_process() -> None:
    if forked():
        raise DeviceError(
            "OpenCL cannot be used in a process forked after it was started. "
            "Load the model after the fork, or start processes with multiprocessing's 'spawn' method."
        )


def keep_after_fork(holder: object) -> None:
    """A child never frees `holder`, not even at exit: freeing its OpenCL objects would call the driver too."""
    _holders.add(holder)


@cache
def _owner() -> int:
    return os.getpid()


def _keep_holders() -> None:
    for holder in _holders:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_holders)
