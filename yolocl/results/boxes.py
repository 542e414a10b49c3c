"""From a batch's candidates to its Detections: back to the image's proportions, NMS, then pixels."""

from __future__ import annotations

import itertools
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
    thresh: float  # the lowest of any class
    nms: float
    nms_kind: NmsKind
    nms_beta: float
    letterbox: bool
    classes: tuple[int, ...] | None = None  # those to keep
    agnostic: bool = False  # a box has only its best class, and NMS runs across classes
    class_thresh: tuple[float, ...] | None = None  # for each class, if they differ


def to_detections(
    candidates: NDArray[Any],
    image_sizes: Sequence[tuple[int, int]],
    settings: BoxSettings,
    network: Network,
    names: Sequence[str],
    model: str | None = None,
) -> list[Detections]:
    """One for each image. The work is done for the whole batch at once, since NumPy's calls cost more than its rows."""
    rows = _in_order(candidates, settings)
    images, boxes, scores, class_ids = rows["image"], rows["box"], rows["score"], rows["class_id"]
    with np.errstate(all="ignore"):  # a box's size is an exponential, and may be infinite
        # Darknet leaves YOLOv1's boxes as they are.
        if settings.letterbox and not isinstance(network.heads[-1], YoloV1):
            boxes = _without_letterbox(boxes, images, image_sizes, network)
        if settings.nms:
            rivals = images if settings.agnostic else class_ids * np.int64(len(image_sizes)) + images
            kept = suppress(boxes, scores, rivals, settings.nms, settings.nms_kind, settings.nms_beta)
            images, boxes, scores, class_ids = (
                column.take(kept, axis=0) for column in (images, boxes, scores, class_ids)
            )
        if settings.class_thresh:  # after NMS, so that one class's threshold changes no other's boxes
            kept = np.flatnonzero(scores > np.array(settings.class_thresh, np.float32).take(class_ids))
            images, boxes, scores, class_ids = (
                column.take(kept, axis=0) for column in (images, boxes, scores, class_ids)
            )
        centres, halves = boxes[:, :2], boxes[:, 2:] * np.float32(0.5)
        sides = np.array([2 * size for size in image_sizes], np.float32).take(images, axis=0)
        xyxy = np.concatenate([centres - halves, centres + halves], axis=1) * sides
    row_names = [names[i] for i in class_ids.tolist()]
    bounds = itertools.pairwise(np.searchsorted(images, np.arange(len(image_sizes) + 1)).tolist())
    return [
        Detections(xyxy[a:b].copy(), scores[a:b].copy(), class_ids[a:b].copy(), row_names[a:b], size, model=model)
        for (a, b), size in zip(bounds, image_sizes, strict=True)
    ]


def _in_order(rows: NDArray[Any], settings: BoxSettings) -> NDArray[Any]:
    """The wanted rows by image and falling score. Ties go by box and class, since the device's order is arbitrary."""
    if settings.classes is not None:
        rows = rows[np.isin(rows["class_id"], settings.classes)]
    rows = rows.take(np.lexsort((rows["class_id"], rows["origin"], -rows["score"], rows["image"])))
    if settings.agnostic:
        _, best = np.unique(rows["image"].astype(np.int64) << 32 | rows["origin"], return_index=True)
        rows = rows.take(np.sort(best))
    return rows


def _without_letterbox(
    boxes: NDArray[np.float32], images: NDArray[np.int32], image_sizes: Sequence[tuple[int, int]], network: Network
) -> NDArray[Any]:
    """The margin is not rounded here, although it was when the image was placed. That is Darknet's rule."""
    _, height, width = network.input_shape
    inner = (letterbox_placement(*size, width, height) for size in image_sizes)
    growth = np.array([(width / place.width, height / place.height) for place in inner]).take(images, axis=0)
    unboxed = boxes * np.tile(growth, 2).astype(np.float32)
    unboxed[:, :2] -= ((growth - 1) / 2).astype(np.float32)
    return unboxed
