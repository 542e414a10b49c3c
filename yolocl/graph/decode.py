"""The reference for turning the heads' inputs into candidate boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.graph import heads
from yolocl.graph.activations import logistic
from yolocl.graph.candidates import CANDIDATE
from yolocl.graph.layers import Head, Region, Shape, Yolo, YoloV1
from yolocl.graph.network import Floats, Network


class HeadBoxes(NamedTuple):
    """Every box of one head for one image, by cell and then by anchor."""

    boxes: Floats  # [n, 4]
    objectness: Floats  # [n]
    scores: Floats  # [n, classes]
    passed: NDArray[np.bool_]  # [n, classes]


def decode(network: Network, head_inputs: Sequence[Floats], thresh: float) -> NDArray[np.void]:
    """CANDIDATE rows for the [N, C, H, W] input of each head, ordered by image, origin and class."""
    parts = [np.empty(0, CANDIDATE)]
    for image, inputs in enumerate(zip(*head_inputs, strict=True)):
        first_origin = 0
        for head, x in zip(network.heads, inputs, strict=True):
            boxes, _, scores, passed = decode_head(head, x, network.input_shape, thresh)
            origins, class_ids = np.nonzero(passed)
            rows = np.empty(len(origins), CANDIDATE)
            rows["image"], rows["origin"], rows["class_id"] = image, first_origin + origins, class_ids
            rows["score"], rows["box"] = scores[origins, class_ids], boxes[origins]
            parts.append(rows)
            first_origin += len(boxes)
    return np.concatenate(parts)


def decode_head(head: Head, x: Floats, input_shape: Shape, thresh: float) -> HeadBoxes:
    with np.errstate(all="ignore"):  # a huge raw size gives an infinite box, as in Darknet
        if isinstance(head, Yolo):
            return _yolo(head, x, input_shape, np.float32(thresh))
        if isinstance(head, Region):
            return _region(head, x, np.float32(thresh))
        assert isinstance(head, YoloV1)
        return _detection(head, x, np.float32(thresh))


def _yolo(head: Yolo, x: Floats, input_shape: Shape, thresh: np.float32) -> HeadBoxes:
    fields = heads.yolo_fields(head, x).transpose(2, 3, 0, 1)
    box = fields[..., 0:8:2] if head.gaussian else fields[..., :4]
    objectness, classes = fields[..., -head.classes - 1, None], fields[..., -head.classes :]
    growth = 4 * box[..., 2:] ** 2 if head.new_coords else np.exp(box[..., 2:])
    sizes = growth * _floats(head.anchors) / _floats((input_shape.width, input_shape.height))
    centres = _centres(box[..., :2])
    if head.point != "center":
        centres += sizes / 2 if head.point == "left_top" else -sizes / 2
    scores = objectness * classes
    if head.gaussian:
        scores *= 1 - fields[..., 1:8:2].mean(axis=-1, keepdims=True)
    return _flattened(centres, sizes, objectness, scores, (objectness > thresh) & (scores > thresh))


def _region(head: Region, x: Floats, thresh: np.float32) -> HeadBoxes:
    fields = heads.region_fields(head, x)
    centres = _centres(logistic(fields[..., :2]))
    sizes = np.exp(fields[..., 2:4]) * _floats(head.anchors) / _floats((head.shape.width, head.shape.height))
    objectness, classes = fields[..., 4:5], fields[..., 5:]
    if head.tree is None:
        scores = objectness * classes
        return _flattened(centres, sizes, objectness, scores, scores > thresh)
    # The one class reported is the last that is more likely than not. Its score leaves objectness out.
    scores = heads.path_products(classes, head.tree)
    likely = scores > 0.5
    last = head.classes - 1 - likely[..., ::-1].argmax(axis=-1)[..., None]
    return _flattened(
        centres, sizes, objectness, scores, likely & (np.arange(head.classes) == last) & (objectness > thresh)
    )


def _detection(head: YoloV1, x: Floats, thresh: np.float32) -> HeadBoxes:
    side, cells = head.side, head.side**2
    ends = [cells * head.classes, cells * (head.classes + head.boxes)]
    classes, confidences, boxes = np.split(heads.detection_fields(head, x), ends)
    boxes = boxes.reshape(side, side, head.boxes, 4)
    scores = confidences.reshape(side, side, -1, 1) * classes.reshape(side, side, 1, -1)
    sizes = boxes[..., 2:] ** 2 if head.sqrt else boxes[..., 2:]
    return _flattened(_centres(boxes[..., :2]), sizes, confidences, scores, scores > thresh)


def _centres(offsets: Floats) -> Floats:
    """From (x, y) within each cell, [H, W, anchors, 2], to fractions of the grid."""
    height, width = offsets.shape[:2]
    corners = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).astype(np.float32)
    centres: Floats = (corners[:, :, None] + offsets) / _floats((width, height))
    return centres


def _flattened(
    centres: Floats, sizes: Floats, objectness: Floats, scores: Floats, passed: NDArray[np.bool_]
) -> HeadBoxes:
    boxes = np.concatenate([centres, sizes], axis=-1).reshape(-1, 4)
    return HeadBoxes(boxes, objectness.reshape(-1), scores.reshape(len(boxes), -1), passed.reshape(len(boxes), -1))


def _floats(values: Sequence[float] | Sequence[tuple[float, float]]) -> Floats:
    return np.array(values, np.float32)
