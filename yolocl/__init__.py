"""Run Darknet YOLO models on any OpenCL device.

The names in `__all__` are the public interface. Every submodule is internal and may change.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from yolocl.errors import DeviceError, InputError, ModelError, YoloclError, YoloclWarning

if TYPE_CHECKING:
    from yolocl import compat
    from yolocl.api.loading import load
    from yolocl.api.model import Model
    from yolocl.api.ray_data import RayDetector
    from yolocl.pipeline.classifier import Classification
    from yolocl.results.detections import Detection, Detections

__version__ = "0.1.0"
__all__ = [
    "Classification",
    "Detection",
    "Detections",
    "DeviceError",
    "InputError",
    "Model",
    "ModelError",
    "RayDetector",
    "YoloclError",
    "YoloclWarning",
    "compat",
    "load",
]

_MODULES = {
    "Classification": "pipeline.classifier",
    "Detection": "results.detections",
    "Detections": "results.detections",
    "Model": "api.model",
    "RayDetector": "api.ray_data",
    "load": "api.loading",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `yolocl --help` and the NumPy parts need no OpenCL."""
    if name == "compat":
        return import_module("yolocl.compat")
    if name not in _MODULES:
        raise AttributeError(f"module 'yolocl' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"yolocl.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
