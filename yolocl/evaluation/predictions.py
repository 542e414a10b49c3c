"""Runs a model over a data set."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from yolocl.errors import InputError
from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.scores import Prediction
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.jobs import detect_sources
from yolocl.pipeline.options import DetectOptions
from yolocl.pipeline.pictures import End
from yolocl.pipeline.runner import Runner
from yolocl.pipeline.sources import OnError, Source

DARKNET_MAP = DetectOptions(0.005, 0.45)
DARKNET_VALID = DetectOptions(0.001, 0.6)  # behind Darknet's published COCO scores


def predict(
    runner: Runner, samples: Iterable[Sample], on_error: OnError, options: DetectOptions = DARKNET_MAP
) -> Iterator[Prediction]:
    """Each sample with its detections, lazily. An image that cannot be used goes to `on_error`, and is left out."""
    waiting: deque[Sample] = deque()

    def sources() -> Iterator[Source]:
        for sample in samples:
            waiting.append(sample)
            yield sample.source.as_image()

    with closing(detect_sources(sources(), Detector([runner], options))) as events:
        for event in events:
            sample = waiting.popleft()
            if isinstance(event, End):
                if event.error:
                    on_error(event.error)
            elif sample.size not in (None, event[1].image_size):
                on_error(_wrong_size(sample, event[1].image_size))
            else:
                yield sample, replace(event[1], image=None)


def _wrong_size(sample: Sample, size: tuple[int, int]) -> InputError:
    assert sample.size
    cause = "was it labelled without its EXIF rotation" if sample.size == size[::-1] else "was it resized since"
    return InputError(
        f"{sample.source.label} is {size[0]}x{size[1]}, but its annotations are for "
        f"{sample.size[0]}x{sample.size[1]}; {cause}? Make the two agree"
    )
