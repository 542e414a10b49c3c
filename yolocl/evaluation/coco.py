"""COCO's annotation files, and its metrics, which pycocotools computes."""

from __future__ import annotations

import importlib
import io
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from yolocl.errors import InputError, YoloclError
from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.labels import Labels
from yolocl.evaluation.scores import Prediction, Scores, score
from yolocl.pipeline.sources import Source

_STATISTICS = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"),
)

Record = dict[str, Any]


class CocoDataset:
    """`names` are the model's classes. Without `folder`, the images are sought near the annotation file."""

    def __init__(self, path: Path, names: Sequence[str], folder: Path | None = None) -> None:
        _pycocotools("coco")  # fails now rather than after the run
        self._classes = len(names)
        try:
            content = json.loads(path.read_bytes())
            self._categories = _pair_categories(content["categories"], names, path)
            self._objects = [_complete(row, number) for number, row in enumerate(content["annotations"], 1)]
            self.samples, self._image_ids = self._read_samples(content["images"], path, folder)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        except (ValueError, TypeError, LookupError, ZeroDivisionError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path}: not a COCO annotation file with boxes: {cause}") from error

    def score(
        self, predictions: Iterable[Prediction], iou_thresh: float = 0.5, thresh: float = 0.25
    ) -> tuple[Scores, dict[str, float | None]]:
        """Scores whose APs are COCO's, over IoUs from 0.5 to 0.95, and its statistics: None without objects."""
        predictions = list(predictions)
        scores = score(predictions, self._classes, iou_thresh, thresh=thresh)
        with redirect_stdout(io.StringIO()):
            evaluation = self._evaluate(predictions)
        precision = evaluation.eval["precision"][..., 0, -1]  # [IoU, recall, category], for all sizes and 100 boxes
        aps = dict(zip(evaluation.params.catIds, precision.mean(axis=(0, 1)).clip(min=0).tolist(), strict=True))
        classes = [replace(one, ap=aps.get(self._categories.get(i), 0.0)) for i, one in enumerate(scores.classes)]
        values = [value if value >= 0 else None for value in evaluation.stats.tolist()]
        return replace(scores, map=values[0] or 0.0, classes=classes), dict(zip(_STATISTICS, values, strict=True))

    def _read_samples(
        self, images: list[Record], path: Path, folder: Path | None
    ) -> tuple[list[Sample], dict[Source, Any]]:
        if not images:
            raise InputError(f"{path}: no images found")
        folder = _find_images(path, images[0]["file_name"], folder)
        class_ids = {category: class_id for class_id, category in self._categories.items()}
        objects: dict[Any, list[Record]] = {image["id"]: [] for image in images}
        for row in self._objects:
            if row["category_id"] in class_ids and row["image_id"] in objects:
                objects[row["image_id"]].append(row)
        samples, image_ids = [], {}
        for image in images:
            file = folder / image["file_name"]
            source = Source(str(file), file, PurePath(file.name))
            single, crowds = ([row for row in objects[image["id"]] if row["iscrowd"] == crowd] for crowd in (0, 1))
            samples.append(Sample(source, _labels(single, image, class_ids), _labels(crowds, image, class_ids)))
            image_ids[source] = image["id"]
        return samples, image_ids

    def _evaluate(self, predictions: list[Prediction]) -> Any:
        results: list[Record] = []
        for sample, found in predictions:
            xyxy = np.nan_to_num(found.xyxy).clip(0, 2 * found.image_size)
            boxes = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]).tolist()
            for class_id, confidence, box in zip(
                found.class_id.tolist(), found.confidence.tolist(), boxes, strict=True
            ):
                if class_id in self._categories:
                    row = {"image_id": self._image_ids[sample.source], "category_id": self._categories[class_id]}
                    results.append(_complete(row | {"bbox": box}, len(results) + 1) | {"score": confidence})
        image_ids = [self._image_ids[sample.source] for sample, _ in predictions]
        truths, detections = (self._index(rows, image_ids) for rows in (self._objects, results))
        evaluation = _pycocotools("cocoeval").COCOeval(truths, detections, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return evaluation

    def _index(self, objects: list[Record], image_ids: list[Any]) -> Any:
        index = _pycocotools("coco").COCO()
        images, categories = ([{"id": one} for one in ids] for ids in (image_ids, self._categories.values()))
        index.dataset = {"images": images, "categories": categories, "annotations": objects}
        index.createIndex()
        return index


def _pycocotools(module: str) -> Any:
    try:
        return importlib.import_module(f"pycocotools.{module}")
    except ImportError as error:
        raise YoloclError("a COCO annotation file needs the `coco` extra: pip install pycocotools") from error


def _pair_categories(categories: list[Record], names: Sequence[str], path: Path) -> dict[int, Any]:
    """The category of each class id: by name if one list holds the other, and otherwise in order of id."""
    by_name = {category["name"]: category["id"] for category in categories}
    if by_name and (by_name.keys() <= set(names) or by_name.keys() >= set(names)):
        return {class_id: by_name[name] for class_id, name in enumerate(names) if name in by_name}
    if len(categories) != len(names):
        raise InputError(
            f"{path}: its {len(categories)} categories match the model's {len(names)} classes neither by name "
            "nor in number; give the right model, or --names that are the categories'"
        )
    return dict(enumerate(sorted(category["id"] for category in categories)))


def _complete(row: Record, number: int) -> Record:
    """With the keys that pycocotools needs and many exporters omit. It takes an id of 0 for no match."""
    left, top, width, height = map(float, row["bbox"])
    kept = {"image_id": row["image_id"], "category_id": row["category_id"], "bbox": [left, top, width, height]}
    return kept | {"id": number, "area": float(row.get("area", width * height)), "iscrowd": bool(row.get("iscrowd"))}


def _labels(objects: list[Record], image: Record, class_ids: Mapping[Any, int]) -> Labels:
    boxes = np.array([row["bbox"] for row in objects]).reshape(-1, 4) * (2 * [1 / image["width"], 1 / image["height"]])
    xyxy = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    return Labels(np.array([class_ids[row["category_id"]] for row in objects], np.int64), xyxy)


def _find_images(path: Path, first_image: str, given: Path | None) -> Path:
    here, split = path.absolute().parent, path.stem.rpartition("_")[2]  # as in annotations/instances_val2017.json
    near = [here, here / "images", here.parent / split, here.parent / "images" / split, here.parent / "images"]
    for folder in [given] if given else near:
        if os.path.isfile(folder / first_image):  # noqa: PTH113 (Path.is_file raises on an overlong name)
            return folder
    where = f"in {given}" if given else "near it"
    raise InputError(f"{path}: its first image, {first_image}, is not {where}; give the images' folder as --images")
