"""Which backend runs on which device."""

from __future__ import annotations

from yolocl.backends.base import Backend
from yolocl.errors import InputError
from yolocl.runtime.context import Context

BACKENDS = ("cpu", "gpu")


def open_backend(context: Context, name: str | None, precision: str) -> Backend:
    """The named backend, or with None the one that suits the device and the precision."""
    if name is None:
        name = "cpu" if context.device.kind == "cpu" and precision == "fp32" else "gpu"
    kind = _backend_type(name)
    if precision not in kind.precisions:
        raise InputError(f"The {name} backend has no precision {precision!r}. It offers {', '.join(kind.precisions)}.")
    return kind(context, precision)


def _backend_type(name: str) -> type[Backend]:
    if name == "cpu":
        from yolocl.backends.cpu.backend import CpuBackend

        return CpuBackend
    if name == "gpu":
        from yolocl.backends.gpu.backend import GpuBackend

        return GpuBackend
    raise InputError(f"There is no backend {name!r}. Choose from {', '.join(BACKENDS)}.")
