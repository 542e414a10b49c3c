"""Runs a model over a data set."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.scores import Prediction
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.jobs import detect_sources
from yolocl.pipeline.options import DetectOptions
from yolocl.pipeline.pictures import End
from yolocl.pipeline.runner import Runner
from yolocl.pipeline.sources import OnError, Source


class Thresholds(NamedTuple):
    confidence: float
    nms: float


DARKNET_MAP = Thresholds(0.005, 0.45)
DARKNET_VALID = Thresholds(0.001, 0.6)  # behind Darknet's published COCO scores


def predict(
    runner: Runner, samples: Iterable[Sample], on_error: OnError, thresholds: Thresholds = DARKNET_MAP
) -> Iterator[Prediction]:
    """Each sample with its detections, lazily. An image that cannot be read goes to `on_error`, and is left out."""
    waiting: deque[Sample] = deque()

    def sources() -> Iterator[Source]:
        for sample in samples:
            waiting.append(sample)
            yield sample.source.as_image()

    with closing(detect_sources(sources(), Detector([runner], DetectOptions(*thresholds)))) as events:
        for event in events:
            sample = waiting.popleft()
            if not isinstance(event, End):
                yield sample, replace(event[1], image=None)
            elif event.error:
                on_error(event.error)
