"""One pass over a data set, which gives all that `eval` reports."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from yolocl.evaluation.coco import CocoDataset
from yolocl.evaluation.coco_metric import CocoMetric, CocoSummary
from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.mistakes import Mistakes
from yolocl.evaluation.predictions import predict
from yolocl.evaluation.scores import Scorer, Scores
from yolocl.pipeline.options import DetectOptions, class_ids, class_thresholds
from yolocl.pipeline.runner import Runner
from yolocl.pipeline.sources import OnError
from yolocl.pipeline.thresholds import DEFAULT_THRESH, Thresh


class Metric(NamedTuple):
    iou: float
    points: int
    thresh: Thresh  # for the counts and the mistakes
    coco: CocoDataset | None = None


class Measurement(NamedTuple):
    scores: Scores
    mistakes: Mistakes
    coco: CocoSummary | None


def measure(
    runner: Runner, samples: Iterable[Sample], options: DetectOptions, metric: Metric, on_error: OnError
) -> Measurement:
    """`options` give the lowest confidence that is looked at. With `classes`, other classes' labels are left out."""
    assert isinstance(options.thresh, float)
    scorer = Scorer(len(runner.names), metric.iou, class_thresholds(runner, metric.thresh), options.thresh)
    mistakes, coco = Mistakes(metric.iou, scorer.thresholds), metric.coco and CocoMetric(metric.coco)
    if options.classes is not None:
        wanted = class_ids(runner, options.classes)
        samples = (_with_only(sample, wanted) for sample in samples)
    for sample, found in predict(runner, samples, on_error, replace(options, tile_weak=DEFAULT_THRESH)):
        mistakes.add(sample, found, scorer.add(sample, found))
        if coco:
            coco.add(sample.source, found)
    scores, statistics = scorer.scores(metric.points), None
    if coco:
        scores, statistics = coco.apply_to(scores)
    return Measurement(scores, mistakes, statistics)


def _with_only(sample: Sample, classes: Sequence[int]) -> Sample:
    return replace(sample, truths=sample.truths.where(np.isin(sample.truths.class_id, classes)))
