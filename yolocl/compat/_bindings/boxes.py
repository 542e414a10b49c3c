"""The steps below `detect_image`: boxes with a score for each class, and NMS that sets scores to 0 in place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from yolocl.api.model import Model
from yolocl.compat._bindings.images import IMAGE, view
from yolocl.compat._bindings.networks import Network, latest_outputs, loaded
from yolocl.compat._bindings.reports import NamedBox
from yolocl.errors import InputError
from yolocl.graph.decode import decode
from yolocl.graph.heads import yolo_fields
from yolocl.graph.layers import Head, Region, Yolo, YoloV1
from yolocl.graph.network import Floats
from yolocl.pipeline.runner import Runner
from yolocl.results.boxes import BoxSettings, to_detections
from yolocl.results.nms import suppress
from yolocl.util import arguments
from yolocl.util.limits import MAX_BATCH, MAX_PIXELS


@dataclass
class BOX:
    x: float  # the centre, as is y
    y: float
    w: float
    h: float


@dataclass
class DETECTION:
    bbox: BOX
    classes: int
    best_class_idx: int
    prob: list[float]
    objectness: float


class DETNUMPAIR(NamedTuple):
    num: int
    dets: list[DETECTION]


def get_network_boxes(
    net: Network, w: int, h: int, thresh: float, hier: float, map: Any, relative: int, num: Any, letter: int = 0
) -> list[DETECTION]:
    """The boxes of the last prediction, for an image of w x h. Their count goes to the pointer `num`."""
    boxes = _boxes(loaded(net), [x[0] for x in latest_outputs(net)], (w, h), thresh, relative, letter)
    if hasattr(num, "_obj"):  # from ctypes.byref
        num._obj.value = len(boxes)
    elif num:
        num[0] = len(boxes)
    return boxes


def network_predict_batch(
    net: Network,
    image: IMAGE,
    batch_size: int,
    w: int,
    h: int,
    thresh: float,
    hier: float,
    map: Any,
    relative: int,
    letter: int,
) -> list[DETNUMPAIR]:
    """`image.data` points to `batch_size` inputs of the network's own size, whatever size `image` states."""
    runner, count = loaded(net), arguments.whole_number("batch_size", batch_size, 1, MAX_BATCH)
    outputs = Model(runner).forward(view(image, (count, *runner.network.input_shape)))
    images = (_boxes(runner, inputs, (w, h), thresh, relative, letter) for inputs in zip(*outputs, strict=True))
    return [DETNUMPAIR(len(boxes), boxes) for boxes in images]


def do_nms_sort(dets: Sequence[DETECTION], total: int, classes: int, thresh: float) -> None:
    """Within each class."""
    boxes = dets[:total]
    rows = [(score, box, index) for box in boxes for index, score in enumerate(box.prob[:classes]) if score > 0]
    for box, index in _losers(rows, thresh):
        box.prob[index] = 0.0


def do_nms_obj(dets: Sequence[DETECTION], total: int, classes: int, thresh: float) -> None:
    """Across classes, by objectness."""
    for box, _ in _losers([(box.objectness, box, 0) for box in dets[:total] if box.objectness], thresh):
        box.objectness, box.prob = 0.0, [0.0] * box.classes


def remove_negatives(detections: Sequence[DETECTION], class_names: Sequence[str], num: int) -> list[NamedBox[float]]:
    """(name, score, box) for each score that is not 0."""
    return [
        (name, score, _numbers(box))
        for box in detections[:num]
        for name, score in zip(class_names, box.prob, strict=False)
        if score > 0
    ]


def free_detections(dets: object, n: int) -> None:
    """Has no effect."""


def free_batch_detections(pairs: object, n: int) -> None:
    """Has no effect."""


def _numbers(box: DETECTION) -> tuple[float, ...]:
    return box.bbox.x, box.bbox.y, box.bbox.w, box.bbox.h


def _losers(rows: list[tuple[float, DETECTION, int]], overlap: float) -> list[tuple[DETECTION, int]]:
    """Of (score, box, group), the boxes and groups that NMS removes."""
    rows = sorted(rows, key=lambda row: -row[0])
    boxes = np.array([_numbers(box) for _, box, _ in rows])
    scores, groups = np.array([row[0] for row in rows]), np.array([row[2] for row in rows])
    # Here 0 does not turn NMS off, but removes at any overlap.
    kept = set(suppress(boxes, scores, groups, max(overlap, 1e-30), "default", 0).tolist())
    return [(box, group) for place, (_, box, group) in enumerate(rows) if place not in kept]


def _boxes(
    runner: Runner, inputs: Sequence[Floats], size: tuple[int, int], thresh: float, relative: int, letter: int
) -> list[DETECTION]:
    network, names = runner.network, runner.names
    if not network.heads:
        raise InputError(f"{runner.name} has no detection head; read what predict_image returns")
    size = arguments.width_and_height("the image", size, MAX_PIXELS)
    rows = decode(network, [x[np.newaxis] for x in inputs], arguments.fraction("thresh", thresh))
    found = to_detections(rows, size, BoxSettings(thresh, 0, "default", 0, bool(letter)), network, names)
    corners = found.xyxy / np.array(2 * size) if relative else found.xyxy
    objectness = np.concatenate([_objectness(head, x) for head, x in zip(network.heads, inputs, strict=True)])
    boxes: dict[int, DETECTION] = {}
    columns = rows["origin"].tolist(), rows["class_id"].tolist(), rows["score"].tolist(), corners.tolist()
    for origin, class_id, score, (left, top, right, bottom) in zip(*columns, strict=True):
        if origin not in boxes:
            bbox = BOX((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
            boxes[origin] = DETECTION(bbox, len(names), class_id, [0.0] * len(names), float(objectness[origin]))
        box = boxes[origin]
        box.prob[class_id] = score
        if score > box.prob[box.best_class_idx]:
            box.best_class_idx = class_id
    return list(boxes.values())


def _objectness(head: Head, x: Floats) -> Floats:
    """By cell and then anchor. Darknet reports 1 for every box of a region head."""
    if isinstance(head, Yolo):
        return yolo_fields(head, x)[:, -head.classes - 1].transpose(1, 2, 0).reshape(-1)
    if isinstance(head, Region):
        return np.ones(head.shape.pixels * len(head.anchors), np.float32)
    assert isinstance(head, YoloV1)
    return x.reshape(-1)[head.side**2 * head.classes :][: head.side**2 * head.boxes]
