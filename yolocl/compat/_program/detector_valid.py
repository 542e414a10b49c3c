"""`detector valid`: result files in the forms that COCO's and Pascal VOC's scorers read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from yolocl.compat._program.boxes import survivors
from yolocl.compat._program.job import DarknetJob, head_lines
from yolocl.errors import InputError
from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.labels import NO_LABELS
from yolocl.evaluation.predictions import DARKNET_VALID, predict
from yolocl.formats.darknet.files import warn
from yolocl.pipeline.sources import read_list
from yolocl.results.detections import Detections
from yolocl.util.files import write_whole

_COCO_CATEGORIES = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
_OTHER_FORMS = ("bdd", "kitti", "imagenet")

_Images = Iterable[tuple[str, Detections]]  # each with its file's name up to the first dot


def run(job: DarknetJob) -> None:
    data, head, out = job.data, job.head, job.request.out
    assert data
    form, folder, image_list = data.text("eval", "voc"), Path(data.text("results", "results")), data.file("valid")
    if image_list is None:
        raise InputError(f"{data.path}: it has no `valid=` line; add one that names a list of images")
    if form in _OTHER_FORMS:
        raise InputError(f"{data.path}: eval={form} is not supported; use eval=coco or eval=voc")
    if form == "coco" and head.classes > len(_COCO_CATEGORIES):
        raise InputError(f"{data.path}: eval=coco numbers only 80 classes, not {head.classes}; use eval=voc")
    samples = [Sample(source, NO_LABELS) for source in read_list(image_list)]
    job.protect([image_list])
    folder.mkdir(parents=True, exist_ok=True)  # any failure comes before the work
    with job.load() as runner, tqdm(samples, unit="image", leave=False, disable=None) as progress:
        names = [f"{out or 'comp4_det_test_'}{_in_file_name(name)}.txt" for name in runner.names]
        names = [f"{out or 'coco_results'}.json"] if form == "coco" else names
        paths = [job.output(folder / name) for name in names]
        job.console.write(head_lines(job.network))
        images = (
            (
                sample.source.relative.name.partition(".")[0],
                found[survivors(found, head, DARKNET_VALID.nms, in_pixels=True)],
            )
            for sample, found in predict(runner, progress, job.console.fail, replace(DARKNET_VALID, nms=0))
        )
        contents = {paths[0]: _coco(images)} if form == "coco" else _voc(images, paths)
    for path, content in contents.items():
        write_whole(path, content)


def _in_file_name(name: str) -> str:
    return re.sub(r"[/\\]", "_", name)


def _rows(found: Detections, origin: int) -> Iterator[tuple[int, float, list[float]]]:
    """Corners count from `origin`. Each is limited only on its own side, as in Darknet."""
    corners = np.nan_to_num(found.xyxy) + origin
    corners = np.hstack([np.maximum(corners[:, :2], origin), np.minimum(corners[:, 2:], found.image_size)])
    return zip(found.class_id.tolist(), found.confidence.tolist(), corners.tolist(), strict=True)


def _coco(images: _Images) -> bytes:
    parts = []
    for stem, found in images:
        if not (number := re.match(r"[0-9]{1,18}", stem)):
            warn("an image whose name does not start with a number has the image_id 0, as in Darknet")
        image_id = int(number[0]) if number else 0
        rows = (
            f'{{"image_id":{image_id}, "category_id":{_COCO_CATEGORIES[class_id]}, '
            f'"bbox":[{left:f}, {top:f}, {right - left:f}, {bottom - top:f}], "score":{score:f}}}'
            for class_id, score, (left, top, right, bottom) in _rows(found, 0)
        )
        parts.append(",\n".join(rows).encode())
    return b"[\n" + b",\n".join(filter(None, parts)) + b"\n]\n"


def _voc(images: _Images, paths: list[Path]) -> dict[Path, bytes]:
    files = {path: bytearray() for path in paths}
    for stem, found in images:
        for class_id, score, corners in _rows(found, 1):
            line = " ".join([stem, *(f"{number:f}" for number in (score, *corners))])
            files[paths[class_id]] += f"{line}\n".encode(errors="surrogateescape")
    return {path: bytes(content) for path, content in files.items()}
