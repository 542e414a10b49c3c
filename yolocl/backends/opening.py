"""From a user's choice of device, backend, precision and bundle to what will run the network."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, TypeVar, runtime_checkable

from yolocl.backends.reference import ReferenceBackend
from yolocl.backends.registry import SelfTestError, open_backend
from yolocl.engine.interface import Backend
from yolocl.errors import DeviceError, InputError
from yolocl.plan.precision import FP32, Precision
from yolocl.runtime.bundles import read_bundle
from yolocl.runtime.choice import on_first_device, requested_device
from yolocl.runtime.context import BuildError, context_for, device_errors
from yolocl.runtime.devices import Device

Outcome = TypeVar("Outcome")


@runtime_checkable
class _HasPortableKernels(Protocol):
    """A vendor's backend. Its self-test cannot build every variant that a model may need."""

    def on_trial(self) -> AbstractContextManager[None]: ...

    def portable_instead(self, error: DeviceError) -> Backend: ...


def on_first_backend(
    use: Callable[[Backend, bool], Outcome],
    device: str | int | None = None,
    name: str | None = None,
    precision: Precision = FP32,
    threads: int | None = None,
    bundle: Path | None = None,
) -> Outcome:
    """Calls `use` with a backend, and whether no other device is left. One that cannot build is passed over.

    `use` may build a network's kernels but not run them, since the backend's self-test may still be under way.
    With no `device`, it is YOLOCL_DEVICE, or else the bundle's, or else the fastest.
    """
    device = requested_device(device)
    if device == "reference":
        if name not in (None, "reference") or precision not in ReferenceBackend.precisions or bundle:
            raise InputError(
                "The reference runs in fp32 or int8, and has no backends or bundles. Choose an OpenCL device."
            )
        return use(ReferenceBackend(precision), True)
    if bundle:
        return use(_from_bundle(bundle, device, name, precision, threads), True)

    def attempt(chosen: Device, is_last: bool) -> Outcome:
        backend = _on_device(chosen, name, precision, threads)
        if not isinstance(backend, _HasPortableKernels):
            return use(backend, is_last)
        try:
            with backend.on_trial():
                return use(backend, is_last)
        except (BuildError, SelfTestError) as error:
            if name is None:
                return use(backend.portable_instead(error), is_last)
            raise

    return on_first_device(device or ("fpga" if name == "fpga" else ""), attempt)


def _on_device(chosen: Device, name: str | None, precision: Precision, threads: int | None) -> Backend:
    with device_errors(chosen):
        context = context_for(chosen, threads)
        if chosen.kind == "fpga" and name not in (None, "fpga"):
            raise InputError(f"{chosen.name} is an FPGA, and runs only the fpga backend, not {name!r}.")
        if chosen.kind != "fpga" and name == "fpga":
            raise InputError(f"The fpga backend does not run on {chosen.name}. Choose device 'fpga'.")
        if chosen.is_rusticl and name == "cpu":
            raise BuildError(f"The cpu backend crashes Mesa's compiler on {chosen.name}. Leave the backend out.")
        return open_backend(context, name, precision)


def float32_device(backend: Backend) -> str:
    """The device on which to hold `backend` against float32: its own, unless that is a circuit of one precision."""
    if backend.device is None:
        return "reference"
    return "" if backend.device.kind == "fpga" else str(backend.device.index)


def _from_bundle(
    path: Path, device: str | None, name: str | None, precision: Precision, threads: int | None
) -> Backend:
    from yolocl.backends.device_bundle import open_device_bundle
    from yolocl.backends.fpga.bundle import open_bundle

    bundle = read_bundle(path)
    fpga = bundle.fields["kind"] == "fpga"
    backend = open_bundle(bundle, device, threads) if fpga else open_device_bundle(bundle, device, threads)
    if name not in (None, backend.name, backend.name.partition("-")[0]):
        raise InputError(f"{path} holds the {backend.name} backend, not {name!r}. Leave the backend out.")
    if precision != backend.precision:
        raise InputError(
            f"{path} was compiled for {backend.precision}, not {precision}. Give --precision {backend.precision}, "
            "or compile another bundle."
        )
    return backend
