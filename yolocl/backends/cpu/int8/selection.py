"""Chooses the fastest instruction set that the processor claims and that passes its self-test."""

from __future__ import annotations

import logging
import os
import signal
import subprocess
import sys
import tempfile
import warnings
from functools import cache

from yolocl.backends.cpu.int8.instructions import (
    INSTRUCTION_SETS,
    SOURCE,
    InstructionSet,
    may_use_tiles,
    processor_features,
)
from yolocl.backends.cpu.machine import Machine
from yolocl.errors import DeviceError, InputError, YoloclWarning
from yolocl.runtime.binaries import cache_path, driver_identity, load_binary, store_binary
from yolocl.runtime.context import Context
from yolocl.runtime.devices import Device
from yolocl.runtime.sources import program_text
from yolocl.util.paths import home

VARIABLE = "YOLOCL_CPU_INT8"

_SELF_TEST = "yolocl.backends.cpu.int8.self_test"
_PASSED, _ILLEGAL = "passed", "the processor does not run them"


def candidates(context: Context) -> list[InstructionSet]:
    """The fastest first, or only the one that the environment names. None has been tried."""
    vector = Machine.of(context).vector
    if "Intel" in context.device.platform:  # its compiler crashes on the 512-bit intrinsics, and has no assembly
        vector = min(vector, 8)
    offered = {
        name: entry
        for name, entry in INSTRUCTION_SETS.items()
        if processor_features() >= set(entry.features) and entry.vector <= vector
    }
    forced = os.environ.get(VARIABLE, "").strip().lower()
    if forced and forced not in offered:
        raise InputError(f"{VARIABLE} is {forced!r}, and {context.device.name} offers {', '.join(offered)}.")
    return [offered[forced]] if forced else list(offered.values())


def first_working(device: Device, entries: list[InstructionSet]) -> InstructionSet:
    faults: list[str] = []
    for entry in entries:
        outcome = _outcome(device, entry)
        if outcome == _PASSED and entry.macro == "AMX" and not may_use_tiles():  # each process must ask
            outcome = "the system does not let this process use them"
        if outcome == _PASSED:
            if faults:
                warnings.warn(f"{'; '.join(faults)}. Using {entry.name}, which is slower.", YoloclWarning, stacklevel=2)
            return entry
        faults.append(f"int8's {entry.name} instructions failed their self-test ({outcome})")
    raise DeviceError(f"{'; '.join(faults)}.\nUse fp32 on {device.name}.")


@cache
def _outcome(device: Device, entry: InstructionSet) -> str:
    """A lasting one is stored beside the compiled kernels, which the self-test has left there too."""
    driver = driver_identity(device)
    path = cache_path("self-test", *driver, *sorted(processor_features()), repr(entry), program_text(SOURCE, {}))
    if stored := load_binary(path):
        return stored.decode()
    logging.getLogger("yolocl").info("compiling and testing int8's %s kernels; later runs reuse them", entry.name)
    outcome = _run_self_test(device, entry)
    if outcome in (_PASSED, _ILLEGAL):
        store_binary(path, outcome.encode())
    return outcome


def _run_self_test(device: Device, entry: InstructionSet) -> str:
    """From a temporary folder, which takes any core dump with it."""
    paths = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "YOLOCL_HOME": str(home().absolute())}
    command = [sys.executable, "-m", _SELF_TEST, str(device.index), entry.name]
    with tempfile.TemporaryDirectory() as folder:
        ended = subprocess.run(
            command, cwd=folder, env=os.environ | paths, input="", capture_output=True, errors="replace", check=False
        )
    if ended.returncode in (0, -signal.SIGILL):
        return _ILLEGAL if ended.returncode else _PASSED
    return ended.stderr.strip().rpartition("\n")[2] or f"exit status {ended.returncode}"
