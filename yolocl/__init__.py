"""Run Darknet YOLO models on any OpenCL device.

The names in `__all__` are the public interface. Every submodule is internal and may change.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from yolocl.errors import YoloclError, YoloclWarning

if TYPE_CHECKING:
    from yolocl.detections import Detections
    from yolocl.loading import load
    from yolocl.model import Classification, Model

__version__ = "0.1.0"
__all__ = ["Classification", "Detections", "Model", "YoloclError", "YoloclWarning", "load"]

_MODULES = {"Classification": "model", "Detections": "detections", "Model": "model", "load": "loading"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `yolocl --help` and the NumPy parts need no OpenCL."""
    if name not in _MODULES:
        raise AttributeError(f"module 'yolocl' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"yolocl.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
