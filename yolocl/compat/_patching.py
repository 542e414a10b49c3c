"""Puts the readers and the model classes into the installed OpenCV."""

from yolocl.compat import dnn
from yolocl.compat._opencv.originals import DROPPED_CONSTANTS, original_names
from yolocl.util.opencv import opencv


def patch_opencv() -> None:
    original_names()  # remembers what is about to be replaced
    cv2 = opencv()
    for name in (*dnn.__all__, *DROPPED_CONSTANTS):
        setattr(cv2.dnn, name, getattr(dnn, name))
        if name.endswith("Model"):
            setattr(cv2, f"dnn_{name}", getattr(dnn, name))
