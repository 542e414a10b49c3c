"""In place of `cv2.dnn`. Darknet models run on yolocl; every other name is the installed OpenCV's."""

from typing import Any

from yolocl.compat._opencv.models import ClassificationModel, DetectionModel, KeypointsModel, SegmentationModel
from yolocl.compat._opencv.models import DnnModel as Model
from yolocl.compat._opencv.originals import original, original_names
from yolocl.compat._opencv.readers import readNet, readNetFromDarknet

__all__ = [
    "ClassificationModel",
    "DetectionModel",
    "KeypointsModel",
    "Model",
    "SegmentationModel",
    "readNet",
    "readNetFromDarknet",
]


def __getattr__(name: str) -> Any:
    if name not in original_names():
        raise AttributeError(f"neither yolocl.compat.dnn nor the installed cv2.dnn has {name!r}")
    return original(name)


def __dir__() -> list[str]:
    return sorted({*__all__, *original_names()})
