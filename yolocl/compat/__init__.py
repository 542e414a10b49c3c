"""For scripts that were written for Darknet or for OpenCV 4: the modules `darknet` and `dnn`, and `install`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yolocl.compat import darknet, dnn

__all__ = ["darknet", "dnn", "install"]


def install() -> None:
    """Make `cv2.dnn` run Darknet models with yolocl. Models in other formats still go to OpenCV."""
    from yolocl.compat._patching import patch_opencv

    patch_opencv()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'yolocl.compat' has no attribute {name!r}")
    return import_module(f"yolocl.compat.{name}")


def __dir__() -> list[str]:
    return list(__all__)
