"""From an image's candidates to its Detections: back to the image's proportions, NMS, then pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.layers import NmsKind, YoloV1
from yolocl.graph.network import Network
from yolocl.graph.resize import letterbox_placement
from yolocl.results.detections import Detections
from yolocl.results.nms import suppress


class BoxSettings(NamedTuple):
    thresh: float
    nms: float
    nms_kind: NmsKind
    nms_beta: float
    letterbox: bool


def split_by_image(candidates: NDArray[Any], images: int) -> list[NDArray[Any]]:
    """Each image's rows by falling score. Ties go by box and class, since the device's order is arbitrary."""
    keys = candidates["class_id"], candidates["origin"], -candidates["score"], candidates["image"]
    ordered = candidates.take(np.lexsort(keys))
    return [ordered] if images == 1 else np.split(ordered, np.searchsorted(ordered["image"], np.arange(1, images)))


def to_detections(
    rows: NDArray[Any], image_size: tuple[int, int], settings: BoxSettings, network: Network, names: Sequence[str]
) -> Detections:
    boxes, scores, class_ids = rows["box"], rows["score"], rows["class_id"]
    with np.errstate(all="ignore"):  # a box's size is an exponential, and may be infinite
        # Darknet leaves YOLOv1's boxes as they are.
        if settings.letterbox and not isinstance(network.heads[-1], YoloV1):
            boxes = _without_letterbox(boxes, image_size, network)
        if settings.nms:
            kept = suppress(boxes, scores, class_ids, settings.nms, settings.nms_kind, settings.nms_beta)
            boxes, scores, class_ids = boxes.take(kept, axis=0), scores.take(kept), class_ids.take(kept)
        centres, halves = boxes[:, :2], boxes[:, 2:] * np.float32(0.5)
        xyxy = np.concatenate([centres - halves, centres + halves], axis=1) * np.array(2 * image_size, np.float32)
    return Detections(xyxy, scores.copy(), class_ids.copy(), [names[i] for i in class_ids.tolist()], image_size)


def _without_letterbox(boxes: NDArray[np.float32], image_size: tuple[int, int], network: Network) -> NDArray[Any]:
    """The margin is not rounded here, although it was when the image was placed. That is Darknet's rule."""
    _, height, width = network.input_shape
    inner = letterbox_placement(*image_size, width, height)
    across, down = width / inner.width, height / inner.height
    margins = np.array([(across - 1) / 2, (down - 1) / 2, 0, 0], np.float32)
    return boxes * np.array([across, down, across, down], np.float32) - margins
