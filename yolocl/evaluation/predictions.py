"""Runs a model over a data set."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from yolocl.errors import InputError
from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.scores import Prediction
from yolocl.media.images import Pixels, decode_image
from yolocl.pipeline.detector import DetectOptions, Detector
from yolocl.pipeline.runner import Runner
from yolocl.pipeline.sources import OnError


class Thresholds(NamedTuple):
    confidence: float
    nms: float


DARKNET_MAP = Thresholds(0.005, 0.45)
DARKNET_VALID = Thresholds(0.001, 0.6)  # behind Darknet's published COCO scores


def predict(
    runner: Runner, samples: Iterable[Sample], on_error: OnError, thresholds: Thresholds = DARKNET_MAP
) -> Iterator[Prediction]:
    """Each sample with its detections, lazily. An image that cannot be read goes to `on_error`, and is left out."""
    channels = runner.network.input_shape.channels
    waiting: deque[Sample] = deque()

    def frames() -> Iterator[Pixels]:
        for sample in samples:
            try:
                frame = decode_image(sample.source.read(), sample.source.label, channels)
            except InputError as error:
                on_error(error)
            else:
                waiting.append(sample)
                yield frame

    return ((waiting.popleft(), found) for found in Detector([runner], DetectOptions(*thresholds)).stream(frames()))
