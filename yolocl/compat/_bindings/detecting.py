"""From an IMAGE to (name, score, box), in the way of each Darknet. Boxes are in the image's pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from yolocl.compat._bindings.boxes import do_nms_obj, network_boxes, remove_negatives
from yolocl.compat._bindings.images import IMAGE, stretched
from yolocl.compat._bindings.networks import NetworkHandle
from yolocl.compat._bindings.reports import NamedBox
from yolocl.graph import resize


def detect_as_alexeyab(
    handle: NetworkHandle, names: Sequence[Any], image: IMAGE, thresh: float, nms: float
) -> list[NamedBox[float]]:
    """Stretched, with NMS within each class. Best first."""
    prediction = handle.start(stretched(handle.planes(image), *handle.runner.size))
    found = prediction.model.detect_tensor(prediction.x, (image.w, image.h), thresh, nms or 0, "default", False)
    starts, ends = found.xyxy[:, :2], found.xyxy[:, 2:]
    with np.errstate(invalid="ignore"):  # an infinite box has no centre
        boxes = np.hstack([(starts + ends) / 2, ends - starts]).tolist()
    return [
        (names[index], score, tuple(box))
        for index, score, box in zip(found.class_id.tolist(), found.confidence.tolist(), boxes, strict=True)
        if index < len(names) and index not in handle.skipped_classes
    ]


def detect_as_pjreddie(
    handle: NetworkHandle, names: Sequence[Any], image: IMAGE, thresh: float, nms: float
) -> list[NamedBox[float]]:
    """Letterboxed, with NMS across classes. Best first."""
    outputs = handle.start(resize.letterbox(handle.planes(image), *handle.runner.size)).outputs
    boxes = network_boxes(handle, [x[0] for x in outputs], (image.w, image.h), thresh, pjreddie=True)
    if nms:
        do_nms_obj(boxes, len(boxes), len(names), nms)
    return sorted(remove_negatives(boxes, names, len(boxes)), key=lambda report: -report[1])
