"""Darknet data sets: a .data file, a list of images or a folder, with a label file for each image."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path

from yolocl.errors import InputError, YoloclWarning
from yolocl.evaluation.labels import NO_LABELS, Labels, find_label_file, read_labels
from yolocl.formats.darknet.data import read_data
from yolocl.pipeline.sources import OnError, Source, find_sources, read_list


@dataclass(frozen=True)
class Sample:
    source: Source
    truths: Labels
    difficult: Labels = NO_LABELS  # objects that need not be found, and that it is no mistake to find


def read_dataset(path: Path, classes: int, on_error: OnError, skip: Path | None = None) -> list[Sample]:
    """The samples of a .data file, or of anything that `detect` takes. A folder leaves out the folder `skip`."""
    if path.suffix.lower() == ".data":
        return read_data_samples(path, classes)
    errors: list[Exception] = []
    sources = find_sources([str(path)], errors.append, skip)
    if not sources:
        raise errors[0]
    for error in errors:
        on_error(InputError(str(error)))
    return _label(sources, classes, path)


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
    samples = _label(list(read_list(valid)), classes, valid)
    if difficult is None:
        return samples
    files = [_label_file(source) for source in read_list(difficult)]
    if len(files) != len(samples):
        raise InputError(f"{difficult} has {len(files)} lines, and {valid} has {len(samples)}; they must pair off")
    return [Sample(one.source, one.truths, _read(file, classes)) for one, file in zip(samples, files, strict=True)]


def _label(sources: list[Source], classes: int, origin: Path) -> list[Sample]:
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
    return [Sample(source, _read(file, classes)) for source, file in zip(sources, files, strict=True)]


def _label_file(source: Source) -> Path | None:
    return find_label_file(source.location) if isinstance(source.location, Path) else None


def _read(file: Path | None, classes: int) -> Labels:
    return read_labels(file, classes) if file else NO_LABELS
