"""The reference for softmax, and for the buffer that each detection head holds in Darknet."""

from __future__ import annotations

import numpy as np

from yolocl.graph.activations import logistic
from yolocl.graph.layers import Region, Tree, Yolo, YoloV1
from yolocl.graph.network import Floats


def softmax(x: Floats, tree: Tree | None = None) -> Floats:
    """Along the last axis: all of it, or each run of a tree's siblings."""
    runs = np.array(tree.sibling_runs if tree else [(0, x.shape[-1])])
    starts, lengths = runs[:, 0], runs[:, 1] - runs[:, 0]
    powers = np.exp(x - np.maximum.reduceat(x, starts, axis=-1).repeat(lengths, axis=-1))
    sums = np.add.reduceat(powers, starts, axis=-1, dtype=np.float64).repeat(lengths, axis=-1)
    return np.asarray(powers / sums, np.float32)


def path_products(conditional: Floats, tree: Tree) -> Floats:
    """Multiplies each class's probability, along the last axis, by those of its ancestors."""
    products = np.moveaxis(conditional, -1, 0).copy()
    for child, parent in enumerate(tree.parents):
        if parent >= 0:
            products[child] *= products[parent]
    return np.moveaxis(products, 0, -1)


def yolo_fields(head: Yolo, x: Floats) -> Floats:
    """[anchors, fields, H, W]. Widths and heights stay raw."""
    raw = x.reshape(len(head.anchors), -1, *x.shape[1:])
    centre, size = ([0, 2], [4, 6]) if head.gaussian else ([0, 1], [2, 3])
    fields = raw.copy() if head.new_coords else logistic(raw)
    fields[:, size] = raw[:, size]
    fields[:, centre] = fields[:, centre] * head.scale_xy - (head.scale_xy - 1) / 2
    return fields


def region_fields(head: Region, x: Floats) -> Floats:
    """[H, W, anchors, fields]. The box stays raw."""
    fields = x.reshape(len(head.anchors), -1, *x.shape[1:]).transpose(2, 3, 0, 1).copy()
    fields[..., 4] = logistic(fields[..., 4])
    if head.softmax or head.tree:
        fields[..., 5:] = softmax(fields[..., 5:], head.tree)
    return fields


def detection_fields(head: YoloV1, x: Floats) -> Floats:
    """Flat: classes [cells, classes], confidences [cells, boxes], boxes [cells, boxes, 4]."""
    fields = x.flatten()
    if head.softmax:
        classes = fields[: head.side**2 * head.classes].reshape(-1, head.classes)
        classes[:] = softmax(classes)
    return fields
