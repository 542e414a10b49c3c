"""The table of backends: where each is found, and on which devices it is the default."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple, Protocol

from yolocl.engine.interface import Backend
from yolocl.errors import DeviceError, InputError, YoloclWarning
from yolocl.plan.precision import FP16, INT8, Precision
from yolocl.runtime.context import Context
from yolocl.runtime.devices import Device

# The Turing cards that run the tensor cores' instructions, but on their ordinary cores.
_NO_TENSOR_CORES = re.compile(r"GTX 16|MX[45]50|\bT(400|500|550|600|1000|1200|2000)\b")


class SelfTestError(DeviceError):
    """A vendor's kernels cannot be trusted on this device."""


class BackendType(Protocol):
    @property
    def precisions(self) -> tuple[Precision, ...]: ...

    def open(self, context: Context, precision: Precision) -> Backend:
        """Raises a DeviceError if the backend does not work on that device."""


class Registered(NamedTuple):
    module: str  # below yolocl.backends. It is imported only if it is used
    type_name: str
    suits: Callable[[Device, Precision], bool] = lambda device, precision: False
    in_int8: tuple[str, str] | None = None  # the module and the type for that precision, if they are others
    wins: Callable[[Backend], bool] = lambda backend: True  # once opened, whether it deserves to be the default

    def load(self, precision: Precision) -> BackendType:
        module, name = self.in_int8 if self.in_int8 and precision == INT8 else (self.module, self.type_name)
        kind: BackendType = getattr(import_module(f"yolocl.backends.{module}"), name)
        return kind


def _for_cpu_kernels(device: Device, precision: Precision) -> bool:
    return device.kind == "cpu" and not device.is_rusticl


def _for_portable_kernels(device: Device, precision: Precision) -> bool:
    return device.kind != "fpga" and not _for_cpu_kernels(device, precision)


def _for_tensor_cores(device: Device, precision: Precision) -> bool:
    return device.compute_capability >= 75 and precision == FP16 and not _NO_TENSOR_CORES.search(device.name)


def _for_matrix_cores(device: Device, precision: Precision) -> bool:
    return device.rdna > 0 and precision == FP16


def _beats_portable_kernels(backend: Backend) -> bool:
    from yolocl.backends.amd.race import beats_portable_kernels

    return beats_portable_kernels(backend)


# With no name given, the last that suits the device and works on it is used.
BACKENDS = {
    "cpu": Registered("cpu.backend", "CpuBackend", _for_cpu_kernels, ("cpu.int8.backend", "Int8CpuBackend")),
    "gpu": Registered("gpu.backend", "GpuBackend", _for_portable_kernels, ("gpu.int8.backend", "Int8GpuBackend")),
    "nvidia": Registered("nvidia.backend", "HopperBackend", _for_tensor_cores),
    "nvidia-mma": Registered("nvidia.backend", "MmaBackend"),
    "nvidia-turing": Registered("nvidia.backend", "TuringBackend"),
    "amd": Registered("amd.backend", "AmdBackend", _for_matrix_cores, wins=_beats_portable_kernels),
    "fpga": Registered("fpga.backend", "FpgaBackend", lambda device, _: device.kind == "fpga"),
}


def open_backend(context: Context, name: str | None, precision: Precision) -> Backend:
    """The named backend, or with None the one that suits the device and the precision."""
    if name is None:
        name, *faster = (key for key, entry in BACKENDS.items() if entry.suits(context.device, precision))
        for other in reversed(faster):
            try:
                if BACKENDS[other].wins(backend := open_backend(context, other, precision)):
                    return backend
            except DeviceError as error:
                warnings.warn(f"{error}. Using the portable kernels, which are slower.", YoloclWarning, stacklevel=2)
    if name not in BACKENDS:
        raise InputError(f"There is no backend {name!r}. Choose from {', '.join(BACKENDS)}.")
    kind = BACKENDS[name].load(precision)
    if precision not in kind.precisions:
        offered = ", ".join(map(str, kind.precisions))
        advice = " For int8, leave the backend out." * (precision == INT8)
        raise InputError(f"The {name} backend has no precision {precision.name!r}. It offers {offered}.{advice}")
    return kind.open(context, precision)
