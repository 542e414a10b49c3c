"""Darknet data sets: a .data file, a list of images or a folder, with a label file for each image."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

from yolocl.errors import InputError, YoloclWarning
from yolocl.evaluation.labels import NO_LABELS, LabelFormat, Labels, find_label_file, read_labels
from yolocl.formats.darknet.data import read_data
from yolocl.pipeline.sources import OnError, Source, find_sources, read_list


@dataclass(frozen=True)
class Sample:
    source: Source
    truths: Labels
    difficult: Labels = NO_LABELS  # objects that need not be found, and that it is no mistake to find
    size: tuple[int, int] | None = None  # that the labels are for, if they are in pixels


def read_dataset(path: Path, classes: int, on_error: OnError, skip: Path | None = None) -> list[Sample]:
    """The samples of a .data file, or of anything that `detect` takes. A folder leaves out the folder `skip`."""
    if path.suffix.lower() == ".data":
        return read_data_samples(path, classes)
    return label_samples(find_images(path, on_error, skip), LabelFormat(classes), path)


def find_images(path: Path, on_error: OnError, skip: Path | None) -> list[Source]:
    errors: list[Exception] = []
    sources = find_sources([str(path)], errors.append, skip)
    if not sources:
        raise errors[0]
    for error in errors:
        on_error(InputError(str(error)))
    return sources


def read_data_samples(path: Path, classes: int) -> list[Sample]:
    """The images of a .data file's `valid` list. Its `difficult` list, line for line, leads to more label files."""
    data = read_data(path)
    valid, difficult = data.file("valid"), data.file("difficult")
    if valid is None:
        raise InputError(f"{path}: it has no `valid=` line; add one that names a list of images")
    if data.classes not in (None, classes):
        raise InputError(
            f"{path} has {data.classes} classes, and the model has {classes}; give its --cfg and --weights"
        )
    form = LabelFormat(classes)
    samples = label_samples([_after_moving(source, valid) for source in read_list(valid)], form, valid)
    if difficult is None:
        return samples
    files = [_label_file(source) for source in read_list(difficult)]
    if len(files) != len(samples):
        raise InputError(f"{difficult} has {len(files)} lines, and {valid} has {len(samples)}; they must pair off")
    return [Sample(one.source, one.truths, _read(file, form)) for one, file in zip(samples, files, strict=True)]


def label_samples(sources: list[Source], form: LabelFormat, origin: Path) -> list[Sample]:
    if not sources:
        raise InputError(f"{origin}: no images found")
    files = [_label_file(source) for source in sources]
    missing = [source.label for source, file in zip(sources, files, strict=True) if file is None]
    if len(missing) == len(sources):
        raise InputError(f"{origin}: no image has a label file; {missing[0]} needs a .txt of the same name beside it")
    if missing:
        message = (
            f"no label file for {len(missing)} of {len(sources)} images, such as {missing[0]}: they count as empty"
        )
        warnings.warn(message, YoloclWarning, stacklevel=3)
    return [Sample(source, _read(file, form)) for source, file in zip(sources, files, strict=True)]


def _after_moving(source: Source, listing: Path) -> Source:
    """A list of absolute paths may have been moved along with its folder of images."""
    if not isinstance(path := source.location, Path) or not path.is_absolute() or os.path.exists(path):  # noqa: PTH110
        return source
    moved = listing.parent / path.parent.name / path.name
    return Source(str(moved), None, path.name) if os.path.isfile(moved) else source  # noqa: PTH113 (as in `locate`)


def _label_file(source: Source) -> Path | None:
    return find_label_file(source.location) if isinstance(source.location, Path) else None


def _read(file: Path | None, form: LabelFormat) -> Labels:
    return read_labels(file, form) if file else NO_LABELS
