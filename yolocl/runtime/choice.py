"""Choosing a device: the fastest of those asked for that really builds and runs a kernel."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np
import pyopencl as cl

from yolocl.errors import DeviceError, YoloclWarning
from yolocl.runtime.context import PROBE, BuildError, context_for
from yolocl.runtime.devices import Device, list_devices
from yolocl.runtime.drivers import FPGA_HINT, gpu_hint, install_hint
from yolocl.runtime.launch import Launch

Outcome = TypeVar("Outcome")


def requested_device(request: str | int | None) -> str | None:
    """The request itself, or else YOLOCL_DEVICE."""
    text = os.environ.get("YOLOCL_DEVICE", "") if request is None else str(request)
    return text.strip() or None


def matching_devices(wanted: str | None) -> list[Device]:
    """At least one device. None of them has been tried."""
    devices, kind = list_devices(), (wanted or "cpu").lower()
    if not devices:
        raise DeviceError(f"No OpenCL device was found. {FPGA_HINT if kind == 'fpga' else install_hint()}")
    matching = [device for device in devices if _matches(device, wanted)]
    if not matching:
        known = "; ".join(f"{device.index}: {device.name} ({device.kind})" for device in devices)
        hints = {"fpga": FPGA_HINT, "gpu": gpu_hint(), "cpu": install_hint()}
        hint = f"\n{hints[kind]}" if kind in hints else ""
        raise DeviceError(f"No OpenCL device matches {wanted or 'a CPU or GPU'!r}. This machine has {known}.{hint}")
    return matching


def choose_device(request: str | int | None = None) -> Device:
    """`request` is a kind, an index or part of a name. Passing over a broken device gives a warning."""
    return on_first_device(request, lambda device, is_last: device)


def on_first_device(request: str | int | None, use: Callable[[Device, bool], Outcome]) -> Outcome:
    """Calls `use` with the fastest matching device, and whether that is the last. After a BuildError, with the next."""
    faults: list[str] = []
    devices = sorted(matching_devices(requested_device(request)), key=_speed, reverse=True)
    for device in devices:
        if fault := probe(device):
            faults.append(f"{device.name} does not work ({fault})")
            continue
        try:
            outcome = use(device, device is devices[-1])
        except BuildError as error:
            faults.append(str(error).rstrip("."))
            continue
        if faults:
            warnings.warn(f"{'; '.join(faults)}. Using {device.name}.", YoloclWarning, stacklevel=2)
        return outcome
    raise DeviceError(f"{'; '.join(faults)}.\n{install_hint()}")


def _matches(device: Device, wanted: str | None) -> bool:
    if wanted is None:
        return device.kind in ("gpu", "cpu")
    if wanted.lower() in ("gpu", "cpu", "fpga"):
        return device.kind == wanted.lower()
    if wanted.isdecimal() and len(wanted) <= 2:  # a longer number is part of a name, such as 4090
        return device.index == int(wanted)
    return wanted.lower() in f"{device.name} {device.platform}".lower()


def _speed(device: Device) -> tuple[bool, bool, int]:
    """A guess that needs no benchmark: cards, then integrated GPUs, then CPUs, each by units times clock."""
    gpu = device.kind == "gpu" and not device.is_software
    rate = 0 if device.is_software else device.compute_units * max(device.handle.max_clock_frequency, 1)
    return gpu, gpu and not device.shares_host_memory, rate


@cache
def probe(device: Device) -> str | None:
    """Why the device cannot be used, or None if it built a test kernel and got the right answer."""
    values = np.linspace(-2, 2, 16, dtype=np.float32)
    result = np.empty_like(values)
    try:
        context = context_for(device)
        if not device.can_be_probed:
            return None
        if fault := _known_fault(device):
            return fault
        queue, buffer = context.new_queue(), context.upload(values)
        kernel = context.kernel(PROBE, "probe", {}, buffer)
        Launch(kernel, (len(values),), (1,)).enqueue(queue, 1)
        cl.enqueue_copy(queue, result, buffer)
    except (cl.Error, DeviceError) as error:
        return str(error).splitlines()[0]
    return None if np.allclose(result, np.exp(values) + values, atol=1e-4) else "it computes wrong results"


def _known_fault(device: Device) -> str | None:
    """Of devices that pass the test kernel, and then fail on the real ones."""
    if re.match(r"OpenCL C 1\.[01]\b", device.language):
        return f"it has only {device.language}, and the kernels need 1.2"
    if "basic render" in device.name.lower():
        return "it is Microsoft's software renderer, which cannot run the kernels"
    return None
