"""COCO's metrics, which pycocotools computes.

It keeps a dictionary for each box and several arrays for each pair of an image and a category, which come to gigabytes.
So it is given one category and a few images at a time, and only what its last step reads is kept.
"""

from __future__ import annotations

import importlib
import io
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import YoloclError
from yolocl.evaluation.coco import OBJECT, CocoDataset, Record
from yolocl.evaluation.scores import Scores
from yolocl.pipeline.sources import Source
from yolocl.results.detections import Detections

_STATISTICS = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)
_MOST_DETECTIONS = 100  # of a category in an image; COCO ignores the rest
_IMAGES_AT_ONCE = 100
_SCORED = np.dtype([*OBJECT.descr, ("score", np.float32)])
_FOUND = np.dtype([("class_id", np.int32), ("xyxy", np.float32, 4), ("score", np.float32)])

CocoSummary = dict[str, float | None]


class _Image(NamedTuple):
    """The boxes of one category in one image."""

    objects: NDArray[np.void]
    found: NDArray[np.void]


def require_pycocotools() -> None:
    try:
        importlib.import_module("pycocotools.coco")
    except ImportError as error:
        raise YoloclError("a COCO annotation file needs the `coco` extra: pip install pycocotools") from error


class CocoMetric:
    def __init__(self, dataset: CocoDataset) -> None:
        self._dataset = dataset
        self._found: dict[Source, NDArray[np.void]] = {}

    def add(self, source: Source, found: Detections) -> None:
        order = np.argsort(found.class_id, kind="stable")
        ordered = found.class_id[order]
        kept = order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < _MOST_DETECTIONS]
        rows = self._found[source] = np.empty(len(kept), _FOUND)
        rows["class_id"], rows["score"] = found.class_id[kept], found.confidence[kept]
        rows["xyxy"] = np.nan_to_num(found.xyxy[kept]).clip(0, 2 * found.image_size)

    def apply_to(self, scores: Scores) -> tuple[Scores, CocoSummary]:
        """Scores whose APs are COCO's, over IoUs from 0.5 to 0.95, and its statistics: None without objects."""
        images = [
            _Image(own, self._found[source]) for source, own in self._dataset.objects.items() if source in self._found
        ]
        labelled = [i for i, one in enumerate(scores.classes) if one.counts.truths]
        holders: defaultdict[int, list[_Image]] = defaultdict(list)
        for image in images:
            for class_id in np.union1d(image.objects["class_id"], image.found["class_id"]).tolist():
                holders[class_id].append(image)
        with redirect_stdout(io.StringIO()):
            tables = {class_id: _accumulate(holders[class_id], class_id) for class_id in labelled}
            values = _summarize(list(tables.values())) if tables else [None] * len(_STATISTICS)
        # Precision is by IoU, recall, category, size and the number of boxes allowed.
        aps = {class_id: max(float(table["precision"][..., 0, -1].mean()), 0) for class_id, table in tables.items()}
        classes = [replace(one, ap=aps.get(class_id, 0.0)) for class_id, one in enumerate(scores.classes)]
        return replace(scores, map=values[0] or 0.0, classes=classes), dict(zip(_STATISTICS, values, strict=True))


def _accumulate(holders: list[_Image], class_id: int) -> Record:
    total, by_image = _evaluator(), []
    for start in range(0, len(holders), _IMAGES_AT_ONCE):
        some = holders[start : start + _IMAGES_AT_ONCE]
        by_image += _match([_Image(*(rows[rows["class_id"] == class_id] for rows in image)) for image in some])
    total.params.imgIds, total.params.catIds = list(range(len(holders))), [0]
    total.evalImgs = [result for of_a_size in zip(*by_image, strict=True) for result in of_a_size]
    total._paramsEval = total.params
    total.accumulate()
    return {key: total.eval[key] for key in ("precision", "recall")}


def _match(images: list[_Image]) -> list[list[Record]]:
    """For each image, a result for each range of sizes.

    pycocotools matches in plain Python, so it is given only the detections that overlap an object enough to match.
    """
    parameters, boxes = _evaluator().params, [_boxes(image) for image in images]
    results = [_all_false(rows, parameters) for rows in boxes]
    iou, candidates = importlib.import_module("pycocotools.mask").iou, {}
    for number, (objects, _) in enumerate(images):
        if len(objects):
            overlaps = iou(boxes[number]["bbox"].copy(), objects["bbox"].copy(), objects["iscrowd"].tolist())
            candidates[number] = ~(np.reshape(overlaps, (-1, len(objects))) < parameters.iouThrs.min()).all(axis=1)
    truths, detections = [images[i].objects for i in candidates], [boxes[i][rows] for i, rows in candidates.items()]
    evaluator = _evaluator(_index(truths), _index(detections))
    evaluator.evaluate()
    for place, (number, rows) in enumerate(candidates.items()):
        for result, matched in zip(results[number], evaluator.evalImgs[place :: len(candidates)], strict=True):
            result["dtMatches"][:, rows], result["dtIgnore"][:, rows] = matched["dtMatches"], matched["dtIgnore"]
            result["gtIgnore"] = matched["gtIgnore"].astype(np.bool_)
    return results


def _all_false(boxes: NDArray[np.void], parameters: Any) -> list[Record]:
    """A false detection is ignored in the ranges of sizes that it is not in."""
    areas, limits = boxes["area"], np.array(parameters.areaRng)
    outside = ((areas < limits[:, :1]) | (areas > limits[:, 1:]))[:, np.newaxis].repeat(len(parameters.iouThrs), axis=1)
    same = {"dtScores": boxes["score"].copy(), "gtIgnore": np.zeros(0, np.bool_)}
    return [same | {"dtIgnore": ignored, "dtMatches": np.zeros_like(ignored)} for ignored in outside]


def _summarize(tables: list[Record]) -> list[float | None]:
    evaluator = _evaluator()
    evaluator.eval = {key: np.concatenate([table[key] for table in tables], axis=-3) for key in tables[0]}
    evaluator.summarize()
    return [value if value >= 0 else None for value in evaluator.stats.tolist()]


def _boxes(image: _Image) -> NDArray[np.void]:
    rows, xyxy = np.zeros(len(image.found), _SCORED), image.found["xyxy"].astype(float)
    sides = xyxy[:, 2:] - xyxy[:, :2]
    rows["bbox"], rows["area"], rows["score"] = (
        np.hstack([xyxy[:, :2], sides]),
        sides.prod(axis=1),
        image.found["score"],
    )
    return rows


def _index(images: list[NDArray[np.void]]) -> Any:
    annotations: list[Record] = []
    for image_id, rows in enumerate(images):
        keys = rows.dtype.names or ()
        for values in zip(*(rows[key].tolist() for key in keys), strict=True):
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": 0}  # an id of 0 means no match
            annotations.append(dict(zip(keys, values, strict=True), **ids))
    index = importlib.import_module("pycocotools.coco").COCO()
    index.dataset = {"images": [{"id": i} for i in range(len(images))], "categories": [{"id": 0}]}
    index.dataset["annotations"] = annotations
    index.createIndex()
    return index


def _evaluator(truths: Any = None, detections: Any = None) -> Any:
    return importlib.import_module("pycocotools.cocoeval").COCOeval(truths, detections, "bbox")
