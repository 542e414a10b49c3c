"""`cv2.dnn` as it was before `install` changed it."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from typing import Any

from yolocl.util.opencv import opencv

DROPPED_CONSTANTS = {"DNN_BACKEND_HALIDE": 1}  # gone from OpenCV 5, but many scripts list every backend


@cache
def _originals() -> dict[str, Any]:
    public = {name: value for name, value in vars(opencv().dnn).items() if not name.startswith("_")}
    return DROPPED_CONSTANTS | public


def original_names() -> Collection[str]:
    return _originals().keys()


def original(name: str) -> Any:
    return _originals()[name]
