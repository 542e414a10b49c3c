"""Reads COCO's annotation files, however an exporter typed their numbers."""

from __future__ import annotations

import itertools
import json
import math
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import InputError, YoloclWarning
from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.labels import Labels
from yolocl.evaluation.pairing import pair_categories, report_strays
from yolocl.pipeline.sources import Source

Record = dict[str, Any]
Id = int | str

OBJECT = np.dtype([("class_id", np.int64), ("bbox", np.float64, 4), ("area", np.float64), ("iscrowd", np.bool_)])
_OVERHANG = 0.1  # of an image's side, by which a sound box may leave it


@dataclass(frozen=True)
class CocoDataset:
    samples: list[Sample]
    objects: dict[Source, NDArray[np.void]]  # of each image, in order of its id, which is how COCO breaks ties


def read_coco(path: Path, names: Sequence[str], folder: Path | None = None) -> CocoDataset:
    """`names` are the model's classes. Without `folder`, the images are sought near the annotation file."""
    try:
        content = json.loads(path.read_bytes(), object_hook=_without_mask)
        categories = dict(sorted(_by_id(content["categories"], "categories", path).items(), key=_id_order))
        titles = {key: str(category["name"]) for key, category in categories.items()}
        pairs = pair_categories(list(titles.values()), names, path)
        class_ids = {key: pairs[place] for place, key in enumerate(categories) if place in pairs}
        images = _by_id(content["images"], "images", path)
        if not images:
            raise InputError(f"{path}: no images found")
        objects = _read_objects(content["annotations"], images, class_ids, titles, path)
        files = _find_images(path, [str(image["file_name"]).replace("\\", "/") for image in images.values()], folder)
        samples = {key: _sample(images[key], objects[key], file, path) for key, file in zip(images, files, strict=True)}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a COCO annotation file with boxes: {cause}") from error
    _check_units(list(samples.values()), path)
    in_order = sorted(samples.items(), key=_id_order)
    return CocoDataset(list(samples.values()), {sample.source: objects[key] for key, sample in in_order})


def _without_mask(row: Record) -> Record:
    row.pop("segmentation", None)  # most of a file's memory
    return row


def _id(value: object) -> Id:
    """1, 1.0 and "1" are one id."""
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    digits = str(value).strip().removesuffix(".0")
    return int(digits) if digits.removeprefix("-").isdecimal() else str(value)


def _id_order(item: tuple[Id, object]) -> tuple[bool, Id]:
    return isinstance(item[0], str), item[0]


def _by_id(rows: Iterable[Record], what: str, path: Path) -> dict[Id, Record]:
    by_id: dict[Id, Record] = {}
    for row in rows:
        if by_id.setdefault(_id(row["id"]), row) != row:
            raise InputError(f"{path}: two {what} have the id {row['id']!r}; give each its own")
    return by_id


def _read_objects(
    rows: list[Record], images: Iterable[Id], class_ids: dict[Id, int], titles: dict[Id, str], path: Path
) -> dict[Id, NDArray[np.void]]:
    objects: dict[Id, list[object]] = {key: [] for key in images}
    strays: dict[str, Counter[str]] = {"image": Counter(), "category": Counter(), "class of the model": Counter()}
    for number, row in enumerate(rows, 1):
        image, category, fields = _id(row["image_id"]), _id(row["category_id"]), _box_fields(row, number, path)
        if image not in objects:
            strays["image"][f"image_id {image!r}"] += 1
        elif category not in titles:
            strays["category"][f"category_id {category!r}"] += 1
        elif category not in class_ids:
            strays["class of the model"][repr(titles[category])] += 1
        else:
            objects[image].append((class_ids[category], *fields))
    report_strays(path, len(rows), strays)
    return {key: np.array(own, OBJECT) for key, own in objects.items()}


def _box_fields(row: Record, number: int, path: Path) -> tuple[list[float], float, bool]:
    """Many exporters omit `area` and `iscrowd`. A box that was dragged leftwards or upwards has a negative side."""
    box = list(map(_number, row["bbox"])) if isinstance(row["bbox"], list) else []
    crowd = {"0": False, "false": False, "none": False, "": False, "1": True, "true": True}.get(
        str(_id(row.get("iscrowd"))).lower()
    )
    if len(box) != 4 or not all(map(math.isfinite, box)) or crowd is None:
        key, wanted = ("iscrowd", "0 or 1") if crowd is None else ("bbox", "four finite numbers")
        which = f"the annotation with id {row['id']!r}" if "id" in row else f"annotation {number}"
        raise InputError(f"{path}: `{key}` must be {wanted}, but in {which} it is {row[key]!r:.80}")
    left, top, width, height = box
    area = _number(row.get("area"))
    box = [min(left, left + width), min(top, top + height), abs(width), abs(height)]
    return box, area if 0 <= area < math.inf else box[2] * box[3], crowd


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _sample(image: Record, objects: NDArray[np.void], file: Path, path: Path) -> Sample:
    width, height = (_number(image[key]) for key in ("width", "height"))
    if not (1 <= width < math.inf and 1 <= height < math.inf):
        raise InputError(f"{path}: it gives {file.name} the size {image['width']} by {image['height']}; correct that")
    boxes = objects["bbox"] * (2 * [1 / width, 1 / height])
    labels = Labels(objects["class_id"], np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]))
    source, crowds = Source(str(file), file, PurePath(file.name)), objects["iscrowd"]
    return Sample(source, labels.where(~crowds), labels.where(crowds), (round(width), round(height)))


def _check_units(samples: list[Sample], path: Path) -> None:
    """Home-made converters write fractions, or corners, or the pixels of a larger picture. Those would score near 0."""
    wanted = "a `bbox` must be [left, top, width, height] in its image's pixels"
    pixels = np.concatenate([sample.truths.xyxy * (2 * (sample.size or ())) for sample in samples])
    if len(pixels) and 0 < pixels.max() <= 2 and (pixels[:, 2:] - pixels[:, :2]).min() < 1:
        raise InputError(f"{path}: its boxes are fractions of their images, but {wanted}")
    beyond = [int((np.abs(sample.truths.xyxy - 0.5) > 0.5 + _OVERHANG).any(axis=1).sum()) for sample in samples]
    if any(beyond):
        first = next(sample.source.label for sample, count in zip(samples, beyond, strict=True) if count)
        message = f"{path}: {sum(beyond)} of its {len(pixels)} boxes reach far outside their images, as in {first}"
        warnings.warn(f"{message}; {wanted}", YoloclWarning, stacklevel=3)


def _find_images(path: Path, names: Sequence[str], given: Path | None) -> list[Path]:
    """Labelling tools often write the paths of their own machine. Then the files' names do, if they all differ."""
    here, split = path.absolute().parent, path.stem.rpartition("_")[2]  # as in annotations/instances_val2017.json
    near = [here, here / "images", here.parent / split, here.parent / "images" / split, here.parent / "images"]
    bare = [PurePosixPath(name).name for name in names]
    for spellings in (names, bare) if len(set(bare)) == len(set(names)) else (names,):
        for name, folder in itertools.product(spellings[:20], [given] if given else near):  # some may be deleted
            if os.path.isfile(folder / name):  # noqa: PTH113 (Path.is_file raises on an overlong name)
                return [folder / one for one in spellings]
    where = f"in {given}" if given else "near it"
    raise InputError(f"{path}: its first image, {names[0]}, is not {where}; give the images' folder as --images")
