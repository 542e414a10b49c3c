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
from yolocl.errors import DeviceError
from yolocl.plan.precision import FP16
from yolocl.runtime.binaries import cache_path, driver_identity, load_binary, store_binary
from yolocl.runtime.context import Context, device_errors
from yolocl.runtime.devices import Device, list_devices
from yolocl.util.python import is_plain_python, python_command

UNITS = 8  # so few that the small network gets a large tile too, as real ones do

_PROGRAM = "from yolocl.backends.nvidia.trial import report; report()"
_PASSED = b"passed"

_passed: set[Path] = set()  # for a home that cannot be written


@contextmanager
def on_trial(backend: KernelBackend) -> Iterator[None]:
    """The block may build the backend's kernels, but not run them. After it, a failed test raises SelfTestError."""
    record = _record(backend)
    if record in _passed or load_binary(record) == _PASSED:
        yield
        return
    with ExitStack() as stack:
        answer = _start(stack, backend)
        try:
            yield
        except DeviceError:  # which a failed test explains better
            _conclude(backend, answer)
            raise
        _conclude(backend, answer)


def report() -> None:
    """The other process's program. It names the record that it has earned, in case it sees other devices."""
    backend = _for_self_test(list_devices()[int(sys.argv[1])], sys.argv[2])
    if not self_test.self_test(backend):
        print(_record(backend).name, flush=True)


def _for_self_test(device: Device, name: str) -> KernelBackend:
    """In a context of its own, since a kernel that fails can spoil it."""
    with device_errors(device):
        context = Context(device, device.handle)
    context.compute_units = UNITS
    backend = open_backend(context, name, FP16)
    assert isinstance(backend, KernelBackend)
    return backend


def _conclude(backend: KernelBackend, answer: IO[bytes] | None) -> None:
    record = _record(backend)
    passed = answer and record.name.encode() in map(bytes.strip, answer)
    if not passed and (fault := self_test.self_test(_for_self_test(backend.device, backend.name))):
        raise SelfTestError(f"The tensor-core kernels do not work on {backend.device.name}: {fault.rstrip('.')}")
    _passed.add(record)
    store_binary(record, _PASSED)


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
    return cache_path("self-test", *driver_identity(backend.device), backend.name, release_checksum())
