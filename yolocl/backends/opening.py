"""From a user's choice of device, backend, precision and bundle to what will run the network."""

from __future__ import annotations

from pathlib import Path

from yolocl.backends.device_bundle import open_device_bundle
from yolocl.backends.fpga.backend import FpgaBackend, open_from_source
from yolocl.backends.fpga.bundle import open_bundle
from yolocl.backends.registry import open_backend
from yolocl.engine.kernel_backend import Backend
from yolocl.errors import InputError
from yolocl.runtime.bundles import read_bundle
from yolocl.runtime.choice import choose_device
from yolocl.runtime.context import context_for, device_errors


def open_kernels(
    device: str | None, name: str | None, precision: str, threads: int | None, bundle: Path | None
) -> Backend | FpgaBackend | None:
    """None stands for the NumPy reference."""
    if device == "reference":
        if name not in (None, "reference") or precision not in ("fp32", "int8") or bundle:
            raise InputError(
                "The reference runs in fp32 or int8, and has no backends or bundles. Choose an OpenCL device."
            )
        return None
    if bundle:
        return _from_bundle(bundle, device, name, precision, threads)
    chosen = choose_device(device or ("fpga" if name == "fpga" else ""))
    with device_errors(chosen):
        context = context_for(chosen, threads)
        if chosen.kind == "fpga":
            if name not in (None, "fpga"):
                raise InputError(f"{chosen.name} is an FPGA, and runs only the fpga backend, not {name!r}.")
            return open_from_source(chosen, precision)
        if name == "fpga" or precision == "int8":
            raise InputError(
                f"The fpga backend and int8 do not run on {chosen.name}. Choose device 'fpga' or 'reference'."
            )
        return open_backend(context, name, precision)


def _from_bundle(
    path: Path, device: str | None, name: str | None, precision: str, threads: int | None
) -> Backend | FpgaBackend:
    bundle = read_bundle(path)
    fpga = bundle.fields["kind"] == "fpga"
    kernels = open_bundle(bundle, device, threads) if fpga else open_device_bundle(bundle, device, threads)
    if name not in (None, kernels.name, kernels.name.partition("-")[0]):
        raise InputError(f"{path} holds the {kernels.name} backend, not {name!r}. Leave the backend out.")
    if precision != kernels.precision:
        raise InputError(
            f"{path} was compiled for {kernels.precision}, not {precision}. Give --precision {kernels.precision}, "
            "or compile another bundle."
        )
    return kernels
