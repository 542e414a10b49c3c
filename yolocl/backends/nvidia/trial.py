"""Runs the self-test while a model compiles, and remembers a pass.

NVIDIA's driver compiles one program at a time in a process, so the test gets another. That only saves time: unless it
reports a pass, the test is run in this process, which then learns what is wrong.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from yolocl.backends.gpu import self_test
from yolocl.backends.registry import SelfTestError, open_backend
from yolocl.backends.release import release_checksum
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.plan.precision import FP16
from yolocl.runtime.binaries import cache_path, load_binary, store_binary
from yolocl.runtime.context import Context, context_for
from yolocl.runtime.devices import list_devices
from yolocl.util.python import is_plain_python, python_command

_PROGRAM = "from yolocl.backends.nvidia.trial import report; report()"
_PASSED = b"passed"

_faults: dict[Path, str | None] = {}  # of the tests that this process has seen end


@contextmanager
def on_trial(backend: KernelBackend) -> Iterator[None]:
    """The block may build the backend's kernels, but not run them. After it, a failed test raises SelfTestError."""
    record = _record(backend)
    if record in _faults or load_binary(record) == _PASSED:
        _raise_if_failed(backend, _faults.get(record))
        yield
        return
    with ExitStack() as stack:
        answer = _start(stack, backend)
        yield
        passed = answer and record.name.encode() in map(bytes.strip, answer)
    # A kernel that fails can spoil its context, so the test has one of its own.
    fault = None if passed else self_test.self_test(type(backend)(Context(backend.device, backend.device.handle), FP16))
    _faults[record] = fault
    _raise_if_failed(backend, fault)
    store_binary(record, _PASSED)


def report() -> None:
    """The other process's program. It names the record that it has earned, in case it sees other devices."""
    backend = open_backend(context_for(list_devices()[int(sys.argv[1])]), sys.argv[2], FP16)
    assert isinstance(backend, KernelBackend)
    if not self_test.self_test(backend):
        print(_record(backend).name, flush=True)


def _start(stack: ExitStack, backend: KernelBackend) -> IO[bytes] | None:
    if not is_plain_python():
        return None
    command = python_command(_PROGRAM, str(backend.device.index), backend.name)
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    except OSError:
        return None
    stack.enter_context(process)
    stack.callback(process.kill)
    return process.stdout


def _record(backend: KernelBackend) -> Path:
    device = backend.device
    driver = device.name, device.handle.platform.version, device.driver
    return cache_path("self-test", *driver, backend.name, release_checksum())


def _raise_if_failed(backend: KernelBackend, fault: str | None) -> None:
    if fault:
        raise SelfTestError(f"The tensor-core kernels do not work on {backend.device.name}: {fault}")
