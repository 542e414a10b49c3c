"""Detection on a cluster, through Ray Data."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from yolocl.errors import InputError
from yolocl.media.images import Pixels, as_frame, decode_image
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.loading import open_runner
from yolocl.pipeline.options import DetectOptions
from yolocl.util.arguments import PathArgument
from yolocl.zoo.locating import locate


class RayDetector:
    """A class for `Dataset.map_batches`. Each worker loads the model once.

    `column` holds the bytes of image files, their paths, or RGB arrays as `ray.data.read_images` gives them. It is
    replaced by the columns `detections` and `error`, so a bad image costs a row and not the job. The thresholds are
    those of `Model.detect`, and other arguments go to `yolocl.load`.
    """

    def __init__(
        self,
        model: PathArgument | None = None,
        weights: PathArgument | None = None,
        names: PathArgument | None = None,
        *,
        column: str = "image",
        thresh: float = 0.25,
        nms: float = 0.45,
        nms_kind: str | None = None,
        letterbox: bool | None = None,
        **load_arguments: Any,
    ) -> None:
        runner = open_runner(locate(model, weights, names, load_arguments.pop("data", None)), **load_arguments)
        self._detector = Detector([runner], DetectOptions(thresh, nms, nms_kind, letterbox))
        self._column, self._channels = column, runner.image_channels()

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if self._column not in batch:
            raise InputError(f"there is no column {self._column!r}; give one of {', '.join(batch)} as `column`")
        values = batch[self._column]
        errors: list[str | None] = [None] * len(values)
        rows: list[list[dict[str, Any]]] = [[] for _ in values]
        frames = {}
        for index, value in enumerate(values):
            try:
                frames[index] = self._frame(value)
            except InputError as error:
                errors[index] = str(error)
        for index, found in zip(frames, self._detector.detect(list(frames.values())), strict=True):
            rows[index] = [row._asdict() for row in found]
        # The types are stated, or a batch in which nothing was found would get others than the rest.
        arrow = import_module("pyarrow")
        fields = {"class_id": arrow.int32(), "name": arrow.string(), "confidence": arrow.float32()}
        row_type = arrow.struct({**fields, "xyxy": arrow.list_(arrow.float32())})
        added = {"detections": arrow.array(rows, arrow.list_(row_type)), "error": arrow.array(errors, arrow.string())}
        return {name: column for name, column in batch.items() if name != self._column} | added

    def _frame(self, value: Any) -> Pixels:
        if isinstance(value, bytes):
            return decode_image(value, self._column, self._channels)
        if isinstance(value, np.ndarray) and value.ndim == 3 and value.shape[2] in (3, 4):
            value = value[:, :, 2::-1]
        return as_frame(value, self._channels)
