"""Runs a model over a data set."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from yolocl.api.model import Model, runner_of
from yolocl.errors import InputError
from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.scores import Prediction
from yolocl.media.images import Frame, decode_image
from yolocl.pipeline.sources import OnError


class Thresholds(NamedTuple):
    confidence: float
    nms: float


DARKNET_MAP = Thresholds(0.005, 0.45)
DARKNET_VALID = Thresholds(0.001, 0.6)  # behind Darknet's published COCO scores


def predict(
    model: Model, samples: Iterable[Sample], on_error: OnError, thresholds: Thresholds = DARKNET_MAP
) -> Iterator[Prediction]:
    """Each sample with its detections, lazily. An image that cannot be read goes to `on_error`, and is left out."""
    channels = runner_of(model).network.input_shape.channels
    waiting: deque[Sample] = deque()

    def frames() -> Iterator[Frame]:
        for sample in samples:
            try:
                frame = decode_image(sample.source.read(), sample.source.label, channels)
            except InputError as error:
                on_error(error)
            else:
                waiting.append(sample)
                yield frame

    return ((waiting.popleft(), found) for found in model.detect_stream(frames(), *thresholds))
