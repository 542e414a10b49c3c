"""Darknet's and OpenCV's ways of asking for a device. YOLOCL_DEVICE overrules both, since it needs no edit."""

from __future__ import annotations

from yolocl.errors import DeviceError
from yolocl.runtime.choice import choose_device, probe, requested_device
from yolocl.runtime.devices import list_devices


def device_of_kind(kind: str | None) -> str | None:
    """`kind` if such a device works, or else None for the default."""
    if kind is None or requested_device(None):
        return None
    return kind if any(device.kind == kind and probe(device) is None for device in list_devices()) else None


def is_gpu(device: str | None) -> bool:
    """Whether this request, or else the default, gives a GPU."""
    return requested_device(device) != "reference" and choose_device(device).kind == "gpu"


def numbered_gpu(number: int | None) -> str | None:
    """Darknet counts only GPUs, takes a negative number for the CPU, and ignores the number if it has no GPU."""
    if number is None or requested_device(None):
        return None
    if number < 0:
        return device_of_kind("cpu")
    gpus = [device for device in list_devices() if device.kind == "gpu"]
    if 0 < len(gpus) <= number:
        raise DeviceError(f"There is no GPU {number}: this machine has {len(gpus)}, counted from 0.")
    return str(gpus[number].index) if gpus else None
