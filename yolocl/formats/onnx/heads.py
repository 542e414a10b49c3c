"""Box decoding as ONNX nodes. Thresholds and NMS are left to the caller."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from yolocl.formats.onnx.graph import Graph
from yolocl.formats.onnx.layers import Value, refuse
from yolocl.graph.layers import Head, Region, Shape, Yolo, YoloV1

_FIELDS = 4  # the axis of fields, in [batch, height, width, anchors, fields]


class Decoded(NamedTuple):
    boxes: str  # [batch, count, 4]: centre and size, as fractions of the input
    scores: str  # [batch, count, classes]
    total: int


def emit_head(graph: Graph, head: Head, source: Value, input_shape: Shape) -> Decoded:
    if isinstance(head, YoloV1):
        return _detection(graph, head, source)
    assert isinstance(head, Yolo | Region)
    (channels, height, width), anchors = source.shape, len(head.anchors)
    fields = graph.op("Transpose", source.name, perm=[0, 2, 3, 1])
    fields = graph.reshape(fields, height, width, anchors, channels // anchors)
    decode = _yolo(graph, head, fields, input_shape) if isinstance(head, Yolo) else _region(graph, head, fields)
    return _flattened(graph, *decode, head.classes, height * width * anchors)


def _yolo(graph: Graph, head: Yolo, raw: str, input_shape: Shape) -> tuple[str, str, str]:
    step = 2 if head.gaussian else 1
    sigmoid, box = raw if head.new_coords else graph.op("Sigmoid", raw), 4 * step
    offsets = graph.op("Mul", graph.slice(sigmoid, _FIELDS, 0, box // 2, step), float(head.scale_xy))
    centres = _centres(graph, offsets, *head.shape[1:], shift=(1 - head.scale_xy) / 2)
    sizes = graph.slice(raw, _FIELDS, box // 2, box, step)
    anchors = np.divide(head.anchors, (input_shape.width, input_shape.height))
    growth = graph.op("Mul", sizes, sizes) if head.new_coords else graph.op("Exp", sizes)
    sizes = graph.op("Mul", growth, 4 * anchors if head.new_coords else anchors)
    if head.point != "center":
        centres = graph.op("Add", centres, graph.op("Mul", sizes, 0.5 if head.point == "left_top" else -0.5))
    objectness = graph.slice(sigmoid, _FIELDS, box, box + 1)
    if head.gaussian:
        uncertainty = graph.op("ReduceMean", graph.slice(sigmoid, _FIELDS, 1, box, step), [_FIELDS])
        objectness = graph.op("Mul", objectness, graph.op("Sub", 1.0, uncertainty))
    return centres, sizes, graph.op("Mul", objectness, graph.slice(sigmoid, _FIELDS, box + 1, box + 1 + head.classes))


def _region(graph: Graph, head: Region, raw: str) -> tuple[str, str, str]:
    if head.tree:
        refuse(head, "decoding with a class tree", " Export the network without decoding.")
    _, height, width = head.shape
    centres = _centres(graph, graph.op("Sigmoid", graph.slice(raw, _FIELDS, 0, 2)), height, width)
    sizes = graph.op("Mul", graph.op("Exp", graph.slice(raw, _FIELDS, 2, 4)), np.divide(head.anchors, (width, height)))
    objectness = graph.op("Sigmoid", graph.slice(raw, _FIELDS, 4, 5))
    classes = graph.slice(raw, _FIELDS, 5, 5 + head.classes)
    return centres, sizes, graph.op("Mul", objectness, graph.op("Softmax", classes) if head.softmax else classes)


def _detection(graph: Graph, head: YoloV1, source: Value) -> Decoded:
    flat, side = graph.reshape(source.name, source.shape.size), head.side

    def run(start: int, boxes: int, fields: int) -> str:
        values = graph.slice(flat, 1, side**2 * start, side**2 * (start + boxes * fields))
        return graph.reshape(values, side, side, boxes, fields)

    classes, confidences = run(0, 1, head.classes), run(head.classes, head.boxes, 1)
    boxes = run(head.classes + head.boxes, head.boxes, 4)
    centres, sizes = _centres(graph, graph.slice(boxes, _FIELDS, 0, 2), side, side), graph.slice(boxes, _FIELDS, 2, 4)
    scores = graph.op("Mul", confidences, graph.op("Softmax", classes) if head.softmax else classes)
    sizes = graph.op("Mul", sizes, sizes) if head.sqrt else sizes
    return _flattened(graph, centres, sizes, scores, head.classes, side**2 * head.boxes)


def _centres(graph: Graph, offsets: str, height: int, width: int, shift: float = 0.0) -> str:
    corners = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)[:, :, None] + shift
    return graph.op("Div", graph.op("Add", offsets, corners), [float(width), float(height)])


def _flattened(graph: Graph, centres: str, sizes: str, scores: str, classes: int, count: int) -> Decoded:
    boxes = graph.join([centres, sizes], axis=_FIELDS)
    return Decoded(graph.reshape(boxes, count, 4), graph.reshape(scores, count, classes), count)
