"""From a user's choice of device, backend, precision and bundle to what will run the network."""

from __future__ import annotations

from pathlib import Path

from yolocl.backends.reference import ReferenceBackend
from yolocl.backends.registry import open_backend
from yolocl.engine.interface import Backend
from yolocl.errors import InputError
from yolocl.plan.precision import FP32, Precision
from yolocl.runtime.bundles import read_bundle
from yolocl.runtime.choice import choose_device, requested_device
from yolocl.runtime.context import context_for, device_errors


def choose_backend(
    device: str | int | None = None,
    name: str | None = None,
    precision: Precision = FP32,
    threads: int | None = None,
    bundle: Path | None = None,
) -> Backend:
    """With no `device`, it is YOLOCL_DEVICE, or else the bundle's, or else the fastest."""
    device = requested_device(device)
    if device == "reference":
        if name not in (None, "reference") or precision not in ReferenceBackend.precisions or bundle:
            raise InputError(
                "The reference runs in fp32 or int8, and has no backends or bundles. Choose an OpenCL device."
            )
        return ReferenceBackend(precision)
    if bundle:
        return _from_bundle(bundle, device, name, precision, threads)
    chosen = choose_device(device or ("fpga" if name == "fpga" else ""))
    with device_errors(chosen):
        context = context_for(chosen, threads)
        if chosen.kind == "fpga" and name not in (None, "fpga"):
            raise InputError(f"{chosen.name} is an FPGA, and runs only the fpga backend, not {name!r}.")
        if chosen.kind != "fpga" and (name == "fpga" or precision.calibrated):
            raise InputError(
                f"The fpga backend and int8 do not run on {chosen.name}. Choose device 'fpga' or 'reference'."
            )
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
