"""A bundle for a GPU or CPU: the programs that one model needs there, so that loading it compiles nothing."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path

import pyopencl as cl

from yolocl.backends.cpu.int8.instructions import INSTRUCTION_SETS, processor_features
from yolocl.backends.gpu.backend import GpuBackend
from yolocl.backends.gpu.rates import Rates
from yolocl.backends.registry import open_backend
from yolocl.backends.release import release_checksum
from yolocl.engine.interface import Backend
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.errors import DeviceError, InputError, YoloclWarning
from yolocl.plan.precision import PRECISIONS
from yolocl.runtime.bundles import MANIFEST, REMEDY, Bundle, checksum
from yolocl.runtime.choice import matching_devices
from yolocl.runtime.context import Context, context_for, device_errors
from yolocl.runtime.devices import Device, list_devices
from yolocl.runtime.sources import Recipe
from yolocl.runtime.tuning_format import table_from_json, table_to_json
from yolocl.util.stored import fields_of


class _BundledContext(Context):
    compiles = False

    def __init__(self, like: Context, bundle: Bundle) -> None:
        super().__init__(like.device, like.handle.devices[0])
        self._bundle, self._warned = bundle, False

    def _load_or_compile(self, recipe: Recipe, announced: bool) -> cl.Program:
        binary = self._bundle.files.get(_file_name(recipe))
        if binary:
            return self._build(recipe.options, self.handle.devices, [binary])
        if self._bundle.fields.get("release") == release_checksum():
            raise DeviceError(
                f"{self._bundle.path} lacks a kernel that this needs. It was made for "
                f"{self._bundle.fields.get('made_for')}.\nRun `yolocl compile` with the options that you use now."
            )
        if not self._warned:
            self._warned = True
            message = f"{self._bundle.path} is from another release of yolocl, so the kernels that differ are compiled"
            warnings.warn(f"{message} now. Run `yolocl compile` to renew it.", YoloclWarning, stacklevel=2)
        return super()._load_or_compile(recipe, announced)


def bundle_of(path: Path, backend: KernelBackend, made_for: str) -> Bundle:
    """All that the backend's context has built so far, and the tuning and the rates that chose it."""
    from yolocl.backends.cpu.int8.backend import Int8CpuBackend

    context = backend.context
    fields = {
        "kind": "device",
        "device": _identity(context.device),
        "made_for": made_for,
        "release": release_checksum(),
    }
    stages, choices = table_to_json(backend.tuning.known)
    settings = {"backend": backend.name, "precision": backend.precision.name, "tuning": choices, "tuned_stages": stages}
    if rates := vars(backend).get("rates"):  # only if a choice has needed them
        fields["rates"] = rates.to_json()
    if isinstance(backend, Int8CpuBackend):
        settings["instructions"] = backend.instructions.name
    return Bundle(path, fields | settings, {_file_name(recipe): binary for recipe, binary in context.binaries.items()})


def open_device_bundle(bundle: Bundle, request: str | None, threads: int | None) -> KernelBackend:
    with fields_of(bundle.path / MANIFEST, REMEDY):
        wanted, name = bundle.fields["device"], bundle.fields["backend"]
        precision = PRECISIONS[bundle.fields["precision"]]
        tuning = table_from_json(bundle.fields.get("tuned_stages", []), bundle.fields["tuning"])  # 0.1.0 has no stages
        rates = Rates.from_json(bundle.fields["rates"]) if "rates" in bundle.fields else None
        instructions = INSTRUCTION_SETS[bundle.fields["instructions"]] if "instructions" in bundle.fields else None
        target = _describe(wanted)
    offered = matching_devices(request) if request else list_devices()
    device = next((device for device in offered if _identity(device) == wanted), None)
    if device is None:
        found = ", ".join(_describe(_identity(device)) for device in offered) or "no device"
        raise InputError(f"{bundle.path} was compiled for {target}, not for {found}. Run `yolocl compile` here.")
    if instructions and not processor_features() >= set(instructions.features):
        raise InputError(f"{bundle.path} needs {instructions.name}, which this CPU lacks. Run `yolocl compile` here.")
    with device_errors(device):
        context = _BundledContext(context_for(device, threads), bundle)
        if instructions:  # they passed their self-test when the bundle was made, and another would have to compile
            from yolocl.backends.cpu.int8.backend import Int8CpuBackend

            backend: Backend = Int8CpuBackend(context, instructions)
        else:
            backend = open_backend(context, name, precision)
    assert isinstance(backend, KernelBackend)
    backend.tuning.pin(tuning)
    if isinstance(backend, GpuBackend):
        backend.rates = rates
    return backend


def _file_name(recipe: Recipe) -> str:
    return checksum("\n".join(recipe.identity).encode())[:32] + ".bin"


def _identity(device: Device) -> dict[str, str]:
    return {"name": device.name, "platform": device.handle.platform.version.strip(), "driver": device.driver}


def _describe(identity: Mapping[str, str]) -> str:
    return f"{identity['name']} with driver {identity['driver']}"
