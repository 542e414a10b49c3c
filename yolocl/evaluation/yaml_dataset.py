"""Data sets that a data.yaml describes, as Ultralytics' tools and Roboflow lay them out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from yolocl.evaluation.datasets import Sample, find_images, label_samples
from yolocl.evaluation.labels import LabelFormat, Labels
from yolocl.evaluation.pairing import is_nameless, pair_categories, report_strays
from yolocl.formats.data_yaml import read_data_yaml
from yolocl.pipeline.sources import OnError


def read_yaml_dataset(
    path: Path, names: Sequence[str], on_error: OnError, skip: Path | None = None
) -> tuple[list[Sample], Sequence[str]]:
    """The samples of `val` in the model's class ids, and the classes' names: the file's, if the model has none."""
    data = read_data_yaml(path)
    categories = data.names or names
    if is_nameless(names) and len(names) == len(categories):
        names = categories
    pairs = pair_categories(categories, names, path)
    sources = [source for entry in data.validation_images() for source in find_images(entry, on_error, skip)]
    form = LabelFormat(len(categories), str(path), "keypoints" if data.has_keypoints else "polygon")
    samples = label_samples(sources, form, path)

    class_ids = np.array([pairs.get(place, -1) for place in range(len(categories))])
    counts = np.bincount(np.concatenate([sample.truths.class_id for sample in samples]), minlength=len(categories))
    strays = Counter({repr(categories[place]): int(counts[place]) for place in np.flatnonzero(class_ids < 0).tolist()})
    report_strays(path, int(counts.sum()), {"class of the model": +strays})
    paired = (Labels(class_ids[sample.truths.class_id], sample.truths.xyxy) for sample in samples)
    return [
        replace(sample, truths=truths.where(truths.class_id >= 0))
        for sample, truths in zip(samples, paired, strict=True)
    ], names
