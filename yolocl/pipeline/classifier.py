"""The likeliest classes of images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yolocl.errors import InputError
from yolocl.graph import heads, resize
from yolocl.graph.layers import Softmax
from yolocl.graph.network import Floats
from yolocl.media.images import ImageLike
from yolocl.pipeline.placing import place_image
from yolocl.pipeline.runner import Runner
from yolocl.plan.precision import overflow_error
from yolocl.util import arguments
from yolocl.util.limits import MAX_CHANNELS


class Classification(NamedTuple):
    class_id: int
    name: str
    confidence: float


class Classifier:
    def __init__(self, runner: Runner, top: int) -> None:
        self.runner, self._top = runner, arguments.whole_number("top", top, 1, MAX_CHANNELS)
        if runner.network.heads:
            raise InputError(f"{runner.name} is a detector, not a classifier. Use detect.")
        if not runner.names:
            raise InputError(f"{runner.name} gives a map of values, not a score for each class. Use forward.")
        softmax = next((layer for layer in reversed(runner.network.layers) if isinstance(layer, Softmax)), None)
        self._tree = softmax.tree if softmax else None

    def classify(self, images: Sequence[ImageLike]) -> list[list[Classification]]:
        """For up to a batch of images, which are scaled and cropped as Darknet does it."""
        frames = [place_image(self.runner, resize.crop_placement, image).frame for image in images]
        (outputs,) = self.runner.engine().forward(frames)
        if not np.isfinite(outputs).all():
            raise overflow_error(self.runner.backend.precision)
        return [self._best(scores.reshape(-1)) for scores in outputs]

    def _best(self, scores: Floats) -> list[Classification]:
        if self._tree:
            scores = heads.path_products(scores, self._tree)
        best = np.argsort(-scores, kind="stable")[: self._top].tolist()
        return [Classification(index, self.runner.names[index], float(scores[index])) for index in best]
