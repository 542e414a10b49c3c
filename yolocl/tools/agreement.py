"""How far int8's boxes are from float32's, on the same images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.graph.network import Network
from yolocl.pipeline.options import DetectOptions
from yolocl.results.boxes import BoxSettings, to_detections
from yolocl.results.detections import Detections

Candidates = Sequence[NDArray[Any]]  # for each image, the rows of graph.candidates.CANDIDATE above FAINT

CONFIDENT, MIN_IOU = 0.5, 0.8
FAINT = 0.1
_LIKELY = 0.3


class Agreement(NamedTuple):
    boxes: int  # that float32 scores above CONFIDENT
    kept: int  # of those, the ones that int8 finds at the usual threshold, with their class and an IoU of MIN_IOU


def agreement(network: Network, exact: Candidates, rounded: Candidates) -> Agreement:
    kept = []
    for exact_rows, rounded_rows in zip(exact, rounded, strict=True):
        want, got = (
            _detections(network, exact_rows, CONFIDENT),
            _detections(network, rounded_rows, DetectOptions.thresh),
        )
        for box, class_id in zip(want.xyxy, want.class_id, strict=True):
            kept.append((_iou(box, got.xyxy[got.class_id == class_id]) >= MIN_IOU).any())
    return Agreement(len(kept), int(np.sum(kept)))


def likely_count(candidates: NDArray[Any]) -> int:
    return int((candidates["score"] > _LIKELY).sum())


def drift(exact: Candidates, rounded: Candidates) -> float:
    """The mean change of a likely box's score, plus the mean loss of its IoU, both before NMS.

    It follows the share of boxes that are kept, and is far steadier on a few images.
    """
    scores, overlaps = [], []
    for exact_rows, rounded_rows in zip(exact, rounded, strict=True):
        want = exact_rows[exact_rows["score"] > _LIKELY]
        _, ours, theirs = np.intersect1d(_keys(want), _keys(rounded_rows), return_indices=True)
        got = np.full(len(want), FAINT, np.float32)
        got[ours] = rounded_rows["score"][theirs]
        scores.append(np.abs(got - want["score"]))
        overlaps.append(_iou(_corners(want["box"][ours]), _corners(rounded_rows["box"][theirs])))
    lost = 1 - np.concatenate(overlaps)
    return float(np.concatenate(scores).mean() + (lost.mean() if len(lost) else 1))


def _keys(rows: NDArray[Any]) -> NDArray[np.int64]:
    return np.asarray(rows["origin"].astype(np.int64) << 32 | rows["class_id"])


def _detections(network: Network, rows: NDArray[Any], thresh: Any) -> Detections:
    head = network.heads[-1]
    settings = BoxSettings(thresh, DetectOptions.nms, head.nms_kind, head.nms_beta, letterbox=False)
    names = [""] * max(head.classes for head in network.heads)
    return to_detections(rows[rows["score"] > thresh], [(1, 1)], settings, network, names)[0]


def _corners(boxes: NDArray[Any]) -> NDArray[Any]:
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def _iou(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):  # a box may be empty or infinite
        shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(axis=-1)
        areas = sum((box[..., 2:] - box[..., :2]).prod(axis=-1) for box in (a, b))
        return np.asarray(np.nan_to_num(shared / (areas - shared)))
