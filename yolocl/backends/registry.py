"""Which backend runs on which device."""

from __future__ import annotations

import warnings
from functools import cache

from yolocl.engine.kernel_backend import Backend
from yolocl.errors import DeviceError, InputError, YoloclWarning
from yolocl.runtime.context import Context

BACKENDS = ("cpu", "gpu", "nvidia", "nvidia-mma")

_AMPERE, _HOPPER = 80, 90


def open_backend(context: Context, name: str | None, precision: str) -> Backend:
    """The named backend, or with None the one that suits the device and the precision."""
    device = context.device
    if name is not None:
        return _open_named(context, name, precision)
    if precision == "fp16" and device.compute_capability >= _AMPERE:
        try:
            return _open_named(context, "nvidia", precision)
        except DeviceError as error:
            warnings.warn(f"{error}. Using the portable kernels, which are slower.", YoloclWarning, stacklevel=2)
    return _open_named(context, "cpu" if device.kind == "cpu" and precision == "fp32" else "gpu", precision)


def _open_named(context: Context, name: str, precision: str) -> Backend:
    if name not in BACKENDS:
        raise InputError(f"There is no backend {name!r}. Choose from {', '.join(BACKENDS)}, fpga.")
    kind = _backend_type(name, context.device.compute_capability)
    if precision not in kind.precisions:
        raise InputError(f"The {name} backend has no precision {precision!r}. It offers {', '.join(kind.precisions)}.")
    if name.startswith("nvidia") and context.compiles and (fault := _tensor_core_fault(context, kind)):
        raise DeviceError(f"The tensor-core kernels do not work on {context.device.name}: {fault}")
    return kind(context, precision)


def _backend_type(name: str, compute_capability: int) -> type[Backend]:
    if name == "cpu":
        from yolocl.backends.cpu.backend import CpuBackend

        return CpuBackend
    if name == "gpu":
        from yolocl.backends.gpu.backend import GpuBackend

        return GpuBackend
    from yolocl.backends.nvidia.backend import HopperBackend, MmaBackend

    return HopperBackend if name == "nvidia" and compute_capability == _HOPPER else MmaBackend


@cache
def _tensor_core_fault(context: Context, kind: type[Backend]) -> str | None:
    from yolocl.backends.nvidia.self_test import self_test

    if context.device.compute_capability < _AMPERE:
        return "they need an NVIDIA GPU of compute capability 8.0 or later"
    # A kernel that fails can spoil its context, so the test has one of its own.
    return self_test(kind(Context(context.device, context.device.handle), "fp16"))
