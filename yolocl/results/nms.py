"""Non-maximum suppression, of Darknet's three kinds.

In order of falling score, each surviving box removes the later boxes of its class that overlap it by more than the
threshold. The overlap is IoU, less a penalty for the distance of the centres unless the kind is "default".

A frame usually has a few dozen candidates, for which a plain loop beats the fixed cost of NumPy's calls. For a batch,
all pairs within each class are compared at once. A class with many candidates is searched through a tree of boxes, so
that the cost follows the overlaps rather than all pairs.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.layers import NmsKind

Indices = NDArray[np.intp]
Doubles = NDArray[np.float64]

_GREEDY_EXPONENT = 0.6  # "greedynms" ignores beta
_FEW = 128  # up to this many boxes in all go through the plain loop, and so many of a class are compared in pairs
_ROWS_IN_PAIRS = 4096  # at once, which bounds the memory
_BATCH = 256  # boxes of a crowded class that are decided together
_FAN_OUT = 4
_MAX_PAIRS = 1 << 13  # (box, node) pairs expanded at once, which bounds the memory


def suppress(
    boxes: NDArray[Any], scores: NDArray[Any], class_ids: NDArray[Any], threshold: float, kind: NmsKind, beta: float
) -> Indices:
    """The ascending indices of the rows that survive. A threshold of 0 keeps all, as in Darknet; so does 1.

    `boxes` holds centre x, centre y, width and height. The rows of a class must be in order of falling `scores`.
    """
    if len(scores) < 2 or not 0 < threshold < 1:
        return np.arange(len(scores))
    exponent = None if kind == "default" else _GREEDY_EXPONENT if kind == "greedynms" else beta
    if len(scores) <= _FEW:
        return _suppress_few(boxes, class_ids, threshold, exponent)

    order = np.argsort(class_ids, kind="stable")
    ordered = class_ids[order]
    starts, stops = np.searchsorted(ordered, ordered), np.searchsorted(ordered, ordered, "right")
    crowded, ranks = stops - starts > _FEW, np.arange(len(order)) - starts
    alive = np.ones(len(order), np.bool_)
    for start in np.flatnonzero(crowded & (ranks == 0)).tolist():
        members = order[start : stops[start]]
        alive[members] = _suppress_crowd(boxes[members], threshold, exponent)
    sparse, ranks = order[~crowded], ranks[~crowded]
    cuts = [first - int(ranks[first]) for first in range(0, len(sparse), _ROWS_IN_PAIRS)]  # between classes
    for start, stop in itertools.pairwise([*cuts, len(sparse)]):
        alive[sparse[start:stop]] = _suppress_in_pairs(
            boxes[sparse[start:stop]], ranks[start:stop], threshold, exponent
        )
    return np.flatnonzero(alive)


def _suppress_few(boxes: NDArray[Any], class_ids: NDArray[Any], threshold: float, exponent: float | None) -> Indices:
    kept = []
    survivors: dict[int, list[tuple[float, ...]]] = {}
    for index, (class_id, (x, y, w, h)) in enumerate(zip(class_ids.tolist(), boxes.tolist(), strict=True)):
        left, right, top, bottom = x - w * 0.5, x + w * 0.5, y - h * 0.5, y + h * 0.5
        rivals = survivors.get(class_id)
        if rivals is None:
            rivals = survivors[class_id] = []
        for left2, right2, top2, bottom2, x2, y2, w2, h2 in rivals:
            if not (left < right2 and left2 < right and top < bottom2 and top2 < bottom):
                continue
            across = (right if right < right2 else right2) - (left if left > left2 else left2)
            down = (bottom if bottom < bottom2 else bottom2) - (top if top > top2 else top2)
            shared = across * down
            union = w * h + w2 * h2 - shared
            if not (across > 0 and union > 0 and shared > threshold * union):
                continue
            if exponent is None:
                break
            hull_w, hull_h, dx, dy = w + w2 - across, h + h2 - down, x - x2, y - y2
            if shared / union - ((dx * dx + dy * dy) / (hull_w * hull_w + hull_h * hull_h)) ** exponent > threshold:
                break
        else:
            rivals.append((left, right, top, bottom, x, y, w, h))
            kept.append(index)
    return np.array(kept, np.intp)


def _suppress_in_pairs(
    boxes: NDArray[Any], ranks: Indices, threshold: float, exponent: float | None
) -> NDArray[np.bool_]:
    """Which boxes survive. Each class is a run of rows, and `ranks` counts the rows of its class before a row."""
    later = np.repeat(np.arange(len(ranks)), ranks)
    earlier = later - (np.repeat(np.cumsum(ranks), ranks) - np.arange(len(later)))
    with np.errstate(all="ignore"):
        edges = _edges(boxes)
        close = _too_close(edges.take(earlier, axis=1), edges.take(later, axis=1), threshold, exponent)
    earlier, later = earlier[close], later[close]
    # A box goes if a surviving one is too close. Each round settles at least one more rank, and most settle all.
    alive = np.ones(len(ranks), np.bool_)
    while True:
        survivors = np.ones(len(ranks), np.bool_)
        survivors[later[alive[earlier]]] = False
        if np.array_equal(survivors, alive):
            return alive
        alive = survivors


def _edges(boxes: NDArray[Any]) -> Doubles:
    """Left, top, right and bottom along the first axis."""
    columns = boxes.T.astype(np.float64)
    return np.concatenate([columns[:2] - columns[2:] / 2, columns[:2] + columns[2:] / 2])


def _suppress_crowd(boxes: NDArray[Any], threshold: float, exponent: float | None) -> NDArray[np.bool_]:
    """Which boxes of one class survive."""
    alive = np.ones(len(boxes), np.bool_)
    with np.errstate(all="ignore"):
        edges = _edges(boxes)
        # A box that is empty, infinite or NaN overlaps nothing.
        pending = np.flatnonzero(np.isfinite(edges).all(axis=0) & (edges[2:] > edges[:2]).all(axis=0))
        tree = None
        while len(pending):
            batch, pending = pending[:_BATCH], pending[_BATCH:]
            own = edges[:, batch]
            removes = np.triu(_too_close(own[:, :, None], own[:, None], threshold, exponent), 1)
            for row in np.flatnonzero(removes.any(axis=1)).tolist():
                if alive[batch[row]]:
                    alive[batch[removes[row]]] = False
            if not len(pending):
                break
            if tree is None or len(pending) < tree.size // 2:
                tree = _BoxTree(edges, pending)
            for winners, others in tree.neighbours(batch[alive[batch]], threshold):
                undecided = alive[others] & (others > batch[-1])
                winners, others = winners[undecided], others[undecided]
                alive[others[_too_close(edges[:, winners], edges[:, others], threshold, exponent)]] = False
            pending = pending[alive[pending]]
    return alive


def _too_close(a: Doubles, b: Doubles, threshold: float, exponent: float | None) -> NDArray[np.bool_]:
    """Compares boxes given as left, top, right and bottom along the first axis."""
    size_a, size_b = a[2:] - a[:2], b[2:] - b[:2]
    common = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    shared = common[0] * common[1]
    iou = shared / (size_a[0] * size_a[1] + size_b[0] * size_b[1] - shared)
    close: NDArray[np.bool_] = iou > threshold
    if exponent is not None:
        first, second = (np.broadcast_to(box, (4, *close.shape))[:, close] for box in (a, b))
        hull = np.maximum(first[2:], second[2:]) - np.minimum(first[:2], second[:2])
        apart = (first[:2] + first[2:] - second[:2] - second[2:]) / 2
        close[close.copy()] = iou[close] - ((apart**2).sum(axis=0) / (hull**2).sum(axis=0)) ** exponent > threshold
    return close


class _BoxTree:
    """A k-d tree over the four edges. Each node knows the hull of its boxes and the range of their sizes."""

    def __init__(self, edges: Doubles, members: Indices) -> None:
        self.size = len(members)
        self._edges = edges
        depth = max(2, (len(members) - 1).bit_length())
        leaves = np.resize(members, 1 << depth)  # filled up with repeats, which do no harm
        for level in range(depth - 2):
            runs = leaves.reshape(1 << level, -1)
            values = edges[:, runs]
            widest = np.ptp(values, axis=2).argmax(axis=0)
            order = values[widest, np.arange(len(runs))].argpartition(runs.shape[1] // 2, axis=1)
            leaves = np.take_along_axis(runs, order, axis=1).reshape(-1)
        self._leaves = leaves

        # Rows: the least left, top, width and height; then the same of right, bottom, width and height, negated.
        left, top, right, bottom = edges[:, leaves]
        bounds = np.stack([left, top, right - left, bottom - top, -right, -bottom, left - right, top - bottom])
        self._levels: list[Doubles] = []
        while bounds.shape[1] >= _FAN_OUT:
            bounds = bounds.reshape(8, -1, _FAN_OUT).min(axis=2)
            self._levels.insert(0, bounds)

    def neighbours(self, boxes: Indices, threshold: float) -> Iterator[tuple[Indices, Indices]]:
        """Pairs of one of `boxes` and a member, among them all whose IoU is over `threshold`."""
        roots = self._levels[0].shape[1]
        stack = [(0, boxes.repeat(roots), np.tile(np.arange(roots), len(boxes)))]
        while stack:
            level, boxes, nodes = stack.pop()
            if level == len(self._levels):
                yield boxes, self._leaves[nodes]
                continue
            near = _may_overlap(self._edges.take(boxes, axis=1), self._levels[level].take(nodes, axis=1), threshold)
            boxes = boxes[near].repeat(_FAN_OUT)
            nodes = (nodes[near, None] * _FAN_OUT + np.arange(_FAN_OUT)).reshape(-1)
            for start in range(0, len(nodes), _MAX_PAIRS):
                stack.append((level + 1, boxes[start : start + _MAX_PAIRS], nodes[start : start + _MAX_PAIRS]))


def _may_overlap(box: Doubles, node: Doubles, threshold: float) -> NDArray[np.bool_]:
    """Whether the best IoU that the node's bounds allow comes near the threshold."""
    common = np.minimum(box[2:], -node[4:6]) - np.maximum(box[:2], node[:2])
    common = np.maximum(np.minimum(common, -node[6:]), 0)
    size, least = box[2:] - box[:2], np.maximum(common, node[2:4])
    shared = common[0] * common[1]
    near: NDArray[np.bool_] = shared * 1.000001 > threshold * (size[0] * size[1] + least[0] * least[1] - shared)
    return near
