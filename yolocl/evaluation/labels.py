"""Darknet's label files: a line of `class x y w h` for each object, with the centre and size as fractions."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import InputError
from yolocl.formats.darknet.files import excerpt, read_lines

_MAX_BYTES = 16 << 20
_LARGEST_FRACTION = 2.0  # a box may overhang the image, but more than this is in pixels
_DARKNET_TWINS = ((r"/JPEGImages/", "/labels/"), (r"/images/((?:train|val)201[47])/", r"/labels/\1/"))


class Labels(NamedTuple):
    class_id: NDArray[np.int64]  # [n]
    xyxy: NDArray[np.float64]  # [n, 4], as fractions of the image

    def where(self, mask: NDArray[np.bool_]) -> Labels:
        return Labels(self.class_id[mask], self.xyxy[mask])


class LabelFormat(NamedTuple):
    classes: int
    owner: str = "the model"  # of those classes
    longer: Literal["polygon", "keypoints"] | None = None  # what a line of over five numbers holds


NO_LABELS = Labels(np.zeros(0, np.int64), np.zeros((0, 4)))


def label_path(image: Path) -> Path:
    """Where Darknet keeps an image's labels."""
    text = image.with_suffix(".txt").as_posix()
    for pattern, twin in _DARKNET_TWINS:
        text = re.sub(pattern, twin, f"/{text}", count=1)[1:]
    return Path(text)


def find_label_file(image: Path) -> Path | None:
    """In Darknet's place, or else beside the image, or in the `labels` twin of an `images` folder."""
    if not image.name:
        return None
    beside = Path(os.path.normpath(image.absolute())).with_suffix(".txt")
    twin = Path("/labels/".join(beside.as_posix().rsplit("/images/", 1)))
    return next(filter(os.path.isfile, (label_path(image), label_path(beside), beside, twin)), None)


def read_labels(path: Path, form: LabelFormat) -> Labels:
    if path.stat().st_size == 0:
        return NO_LABELS
    lines = enumerate(read_lines(path, "label", _MAX_BYTES), 1)
    rows = [_read_row(line, form, f"{path}, line {number}") for number, line in lines if line.strip()]
    table = np.array(rows, np.float64).reshape(-1, 5)
    centres, halves = table[:, 1:3], table[:, 3:] / 2
    return Labels(table[:, 0].astype(np.int64), np.hstack([centres - halves, centres + halves]))


def _read_row(line: str, form: LabelFormat, place: str) -> list[float]:
    try:
        row = [float(word) for word in line.split()]
    except ValueError:
        row = []
    if form.longer == "keypoints":
        row = row[:5]
    elif form.longer == "polygon" and len(row) >= 7 and len(row) % 2 and all(map(math.isfinite, row)):
        (left, right), (top, bottom) = ((min(row[axis::2]), max(row[axis::2])) for axis in (1, 2))
        row = [row[0], (left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
    if len(row) != 5 or not all(map(math.isfinite, row)):
        raise InputError(f"{place}: expected five numbers, `class x y w h`, not {excerpt(line.strip())}")
    if not row[0].is_integer() or not 0 <= row[0] < form.classes:
        raise InputError(
            f"{place}: {form.owner}'s classes are 0 to {form.classes - 1}, not {row[0]:g}; do the two belong together?"
        )
    if max(map(abs, row[1:])) > _LARGEST_FRACTION or min(row[3:]) < 0:
        raise InputError(f"{place}: the centre and size must be fractions of the image, from 0 to 1")
    return row
