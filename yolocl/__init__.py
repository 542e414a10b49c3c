"""Run Darknet YOLO models on any OpenCL device.

The names in `__all__` are the public interface. Every submodule is internal and may change.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from yolocl.errors import YoloclError, YoloclWarning

if TYPE_CHECKING:
    from yolocl import compat
    from yolocl.detections import Detection, Detections
    from yolocl.loading import load
    from yolocl.model import Classification, Model
    from yolocl.pipelines.ray_data import RayDetector

__version__ = "0.1.0"
__all__ = [
    "Classification",
    "Detection",
    "Detections",
    "Model",
    "RayDetector",
    "YoloclError",
    "YoloclWarning",
    "compat",
    "load",
]

_MODULES = {
    "Classification": "model",
    "Detection": "detections",
    "Detections": "detections",
    "Model": "model",
    "RayDetector": "pipelines.ray_data",
    "load": "loading",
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
