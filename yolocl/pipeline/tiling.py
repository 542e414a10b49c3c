"""Small objects in large pictures: the views to run, and the merging of what they found.

The views are overlapping tiles, and the whole picture for objects that no tile holds. A box that reaches a seam of its
tile is a piece. Two boxes of one class, from different views, are one object if they agree within the area that both
views see. The object gets its best entire box, or else the hull of its pieces. A piece is easily misnamed, so
one that agrees closely with an entire box of another class is dropped too.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.results.detections import Detections

View = tuple[int, int, int, int]  # left, top, right, bottom
Boxes = NDArray[np.float64]

_OVERLAP = 0.25  # of a tile's side, at least
_NEAR_SEAM = 0.03  # of a tile's side; a model seldom draws a box right up to the edge
_SAME_IOU = 0.45
_MISNAMED_IOU = 0.6
_MOSTLY_INSIDE = 0.7


def plan_views(size: tuple[int, int], tile: tuple[int, int]) -> list[View]:
    """The whole picture, then its tiles if it is larger than one."""
    columns, rows = (_spans(length, side) for length, side in zip(size, tile, strict=True))
    tiles = [(left, top, right, bottom) for top, bottom in rows for left, right in columns]
    return tiles if len(tiles) == 1 else [(0, 0, *size), *tiles]


def _spans(length: int, side: int) -> list[tuple[int, int]]:
    if length <= side:
        return [(0, length)]
    steps = math.ceil((length - side) / (side * (1 - _OVERLAP)))
    starts = (round(step * (length - side) / steps) for step in range(steps + 1))
    return [(start, start + side) for start in starts]


def merge_views(
    views: Sequence[View], results: Sequence[Detections], *, agnostic: bool = False, weak: float = 0.0
) -> Detections:
    """One result in the picture's pixels, from one for each view of `plan_views`. `agnostic` merges across classes.

    Boxes with a confidence of at most `weak` come last, and leave the others as they would be without them.
    """
    if len(views) == 1:
        return results[0]
    origin = np.repeat(np.arange(len(views)), [len(found) for found in results])
    seen = np.array(views, np.float64)[origin]
    boxes = np.concatenate([found.xyxy for found in results]) + seen[:, [0, 1, 0, 1]]
    scores = np.concatenate([found.confidence for found in results])
    class_ids = np.concatenate([found.class_id for found in results])
    names = [name for found in results for name in found.names]

    with np.errstate(all="ignore"):  # a box may be empty or infinite
        margins = (boxes - seen) * [1, 1, -1, -1] / np.tile(seen[:, 2:] - seen[:, :2], 2)
        piece = ((margins < _NEAR_SEAM) & (seen != views[0])).any(axis=1)
        # The whole picture is seen coarsely, so its box for something that a tile could hold is a last resort.
        tile_sides = np.subtract(views[1][2:], views[1][:2])
        coarse = (origin == 0) & (boxes[:, 2:] - boxes[:, :2] < tile_sides * _OVERLAP).all(axis=1)
        faint = scores <= weak
        order = np.lexsort((-scores, origin == 0, piece, coarse, faint))
        groups = [order] if agnostic else (order[class_ids[order] == class_id] for class_id in np.unique(class_ids))
        leaders = [row for rows in groups for row in _merge_class(rows, boxes, scores, seen, piece, coarse, faint)]
        doubtful, entire = piece | coarse, _Grid(boxes, seen)
        for row in leaders:
            if not doubtful[row]:
                entire.add(row, boxes[row])

        def is_misnamed(row: int) -> bool:
            rivals = [other for other in entire.near(boxes[row]) if faint[row] or not faint[other]]
            return _is_part_of(boxes[rivals], boxes[row], seen[row])

        leaders = [row for row in leaders if not (doubtful[row] and is_misnamed(row))]
    kept = sorted(leaders, key=lambda row: -scores[row])
    xyxy, kept_names = boxes[kept].astype(np.float32), [names[row] for row in kept]
    return replace(results[0], xyxy=xyxy, confidence=scores[kept], class_id=class_ids[kept], names=kept_names)


class _Grid:
    """Finds the boxes that may overlap one, so that merging takes time in proportion to their number."""

    def __init__(self, boxes: Boxes, seen: Boxes) -> None:
        self._width, self._height = seen[:, 2:].max(axis=0, initial=1).tolist()
        self._side = max(math.sqrt(self._width * self._height / max(len(boxes), 1)), 1)  # a cell for each box
        self._cells: defaultdict[tuple[int, int], set[int]] = defaultdict(set)

    def add(self, row: int, box: Boxes) -> None:
        for cell in self._cells_under(box):
            self._cells[cell].add(row)

    def near(self, box: Boxes) -> set[int]:
        return {row for cell in self._cells_under(box) for row in self._cells.get(cell, ())}

    def _cells_under(self, box: Boxes) -> Iterator[tuple[int, int]]:
        limits = zip(box.tolist(), 2 * (self._width, self._height), strict=True)
        left, top, right, bottom = (int(max(0, min(edge, limit)) / self._side) for edge, limit in limits)
        return itertools.product(range(left, right + 1), range(top, bottom + 1))


def _merge_class(
    rows: NDArray[np.intp],
    boxes: Boxes,
    scores: NDArray[np.float32],
    seen: Boxes,
    piece: NDArray[np.bool_],
    coarse: NDArray[np.bool_],
    faint: NDArray[np.bool_],
) -> list[int]:
    """The rows that stand for an object each. Their boxes and scores are changed to take in the other rows."""
    leaders: dict[int, int] = {}  # with the turn in which each came
    grid = _Grid(boxes[rows], seen[rows])
    for turn, row in enumerate(rows.tolist()):
        near = np.array(sorted(leaders.keys() & grid.near(boxes[row]), key=leaders.__getitem__), np.intp)
        near = near[(_area(_common(boxes[near], boxes[row])) > 0) & (seen[near] != seen[row]).any(axis=1)]
        theirs = _common(boxes[near], seen[row])
        mine = np.where(piece[near, None], _common(seen[near], boxes[row]), _common(seen[row], boxes[row]))
        shared = _area(_common(theirs, mine))
        iou = shared / (_area(theirs) + _area(mine) - shared)
        same = iou > _SAME_IOU
        if piece[row]:  # if it were an object of its own, in front of a larger one, another tile would show it entire
            same |= ~piece[near] & (shared > _MOSTLY_INSIDE * _area(mine))
        if coarse[row]:
            same |= shared > 0.5 * np.minimum(_area(mine), _area(theirs))
        if not same.any():
            leaders[row] = turn
            grid.add(row, boxes[row])
            continue
        matches = near[same]
        leader = matches[iou[same].argmax()]
        joinable = piece[matches] & (faint[matches] == faint[row])
        if piece[row] and leader in matches[joinable]:  # it may join pieces that had nothing in common so far
            joined = np.append(matches[joinable], row)
            boxes[leader], seen[leader], scores[leader] = (
                _hull(boxes[joined]),
                _hull(seen[joined]),
                scores[joined].max(),
            )
            grid.add(int(leader), boxes[leader])
            for other in joined[joined != leader].tolist():
                leaders.pop(other, None)
    return list(leaders)


def _is_part_of(entire: Boxes, piece: Boxes, view: Boxes) -> bool:
    visible = _common(entire, view)
    shared = _area(_common(visible, piece))
    return bool((shared > _MISNAMED_IOU * (_area(visible) + _area(piece) - shared)).any())


def _common(a: Boxes, b: Boxes) -> Boxes:
    return np.concatenate([np.maximum(a, b)[..., :2], np.minimum(a, b)[..., 2:]], axis=-1)


def _hull(boxes: Boxes) -> Boxes:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _area(boxes: Boxes) -> Any:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)
