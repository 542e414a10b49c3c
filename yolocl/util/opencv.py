"""The late import of OpenCV, which is slow to load and which arrays that are already right never need."""

from typing import Any

from yolocl.errors import YoloclError


def opencv() -> Any:
    """The `cv2` module."""
    try:
        import cv2
    except ImportError as error:
        raise YoloclError(
            f"OpenCV cannot be loaded: {error}\n"
            "On a machine without a screen: pip uninstall -y opencv-python && pip install opencv-python-headless"
        ) from error
    return cv2
