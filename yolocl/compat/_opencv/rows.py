"""A head's output as OpenCV gives it: a row for each cell and anchor, of the box, its objectness and its scores."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from yolocl.formats.darknet.sections import Section
from yolocl.graph.activations import logistic
from yolocl.graph.heads import softmax
from yolocl.graph.layers import Region, Shape, Yolo
from yolocl.graph.network import Floats
from yolocl.results.nms import suppress

_REGION_NMS = 0.4


class Cutoffs(NamedTuple):
    """OpenCV sets to 0 the scores up to `thresh`, and those that lose an NMS within the head."""

    thresh: float
    nms: float


def read_cutoffs(section: Section) -> Cutoffs:
    """Darknet uses neither key for inference."""
    if section.name == "region":
        return Cutoffs(section.real("thresh", 0.001), _REGION_NMS)
    return Cutoffs(section.real("thresh", 0.2), section.real("nms_threshold", 0))


def head_rows(head: Yolo | Region, x: Floats, input_shape: Shape, cutoffs: Cutoffs) -> Floats:
    """[rows, 5 + classes], from the head's [C, H, W] input."""
    _, height, width = x.shape
    fields = x.reshape(len(head.anchors), -1, height, width).transpose(2, 3, 0, 1)
    rows = np.zeros(fields.shape, np.float32)
    with np.errstate(all="ignore"):  # a box's size is an exponential, and may be infinite
        rows[..., :4] = _boxes(head, fields, input_shape)
        rows[..., 4] = fields[..., 4] if _is_activated(head) else logistic(fields[..., 4])
        # No score exceeds its objectness, so nearly all rows need no more work.
        likely = np.nonzero(rows[..., 4] > cutoffs.thresh)
        scores = rows[..., 4:5][likely] * _probabilities(head, fields[..., 5:][likely])
        rows[..., 5:][likely] = np.where(scores > cutoffs.thresh, scores, 0)
    flat = rows.reshape(-1, 5 + head.classes)
    if cutoffs.nms:
        _zero_overlaps(flat, cutoffs.nms)
    return flat


def _is_activated(head: Yolo | Region) -> bool:
    return isinstance(head, Yolo) and head.new_coords


def _boxes(head: Yolo | Region, fields: Floats, input_shape: Shape) -> Floats:
    height, width = fields.shape[:2]
    offsets, sizes = fields[..., :2], fields[..., 2:4]
    offsets, growth = (offsets, 4 * sizes**2) if _is_activated(head) else (logistic(offsets), np.exp(sizes))
    anchor_scale = width, height
    if isinstance(head, Yolo):
        offsets = np.asarray((offsets - 0.5) * head.scale_xy + 0.5, np.float32)
        anchor_scale = input_shape.width, input_shape.height
    cells = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)[:, :, None]
    boxes = [(cells + offsets) / (width, height), growth * np.divide(head.anchors, anchor_scale)]
    return np.concatenate(boxes, axis=-1, dtype=np.float32)


def _probabilities(head: Yolo | Region, raw: Floats) -> Floats:
    if isinstance(head, Region):
        return softmax(raw) if head.softmax else raw
    return raw if head.new_coords else logistic(raw)


def _zero_overlaps(rows: Floats, overlap: float) -> None:
    scores = rows[:, 5:]
    boxes, classes = np.nonzero(scores)
    order = np.argsort(-scores[boxes, classes], kind="stable")
    boxes, classes = boxes[order], classes[order]
    kept = suppress(rows[boxes, :4], scores[boxes, classes], classes, overlap, "default", 0)
    scores[np.delete(boxes, kept), np.delete(classes, kept)] = 0
