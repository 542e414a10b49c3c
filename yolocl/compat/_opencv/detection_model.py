"""`DetectionModel`: from a frame to whole-pixel boxes, each with its best class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.compat._opencv.net import Net, forward_without_nms, input_size
from yolocl.compat._opencv.originals import original
from yolocl.compat._opencv.readers import read_if_darknet
from yolocl.errors import InputError
from yolocl.graph.network import Floats
from yolocl.util import arguments
from yolocl.util.limits import MAX_SIDE

_FAR = 2.0**30  # pixels; keeps an infinite box within an integer


class DetectionModel:
    """Takes a net, or the paths of a model. For a model that is not Darknet's, the result is OpenCV's own class."""

    _net: Net

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else kwargs.get("network")
        net = first if isinstance(first, Net) else read_if_darknet(*args, **kwargs)
        if net is None:
            return original("DetectionModel")(*args, **kwargs)
        model = super().__new__(cls)
        model._net = net
        return model

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._outputs: Sequence[str] = self._net.getUnconnectedOutLayersNames()
        self._across_classes = False
        self.setInputParams()

    def setInputParams(
        self, scale: float = 1.0, size: Any = None, mean: Any = (0, 0, 0), swapRB: bool = False, crop: bool = False
    ) -> None:
        self.setInputSize(input_size(self._net) if size is None else size)
        self.setInputScale(scale).setInputMean(mean).setInputSwapRB(swapRB).setInputCrop(crop)

    def setInputSize(self, size: Any = None, height: int | None = None, *, width: int | None = None) -> DetectionModel:
        """Takes (width, height) as one argument or as two."""
        pair = size if height is None else (size if width is None else width, height)
        self._size = arguments.width_and_height("size", pair, MAX_SIDE)
        return self

    def setInputScale(self, scale: float | Sequence[float]) -> DetectionModel:
        self._scale = np.array(scale, np.float32).reshape(-1, 1, 1)
        return self

    def setInputMean(self, mean: Any) -> DetectionModel:
        self._mean = mean
        return self

    def setInputSwapRB(self, swapRB: bool) -> DetectionModel:
        self._swap = bool(swapRB)
        return self

    def setInputCrop(self, crop: bool) -> DetectionModel:
        self._crop = bool(crop)
        return self

    def setOutputNames(self, outNames: Sequence[str]) -> DetectionModel:
        self._outputs = tuple(outNames)
        return self

    def setNmsAcrossClasses(self, value: bool) -> DetectionModel:
        self._across_classes = bool(value)
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    def setPreferableBackend(self, backendId: int) -> DetectionModel:
        return self

    def setPreferableTarget(self, targetId: int) -> DetectionModel:
        self._net.setPreferableTarget(targetId)
        return self

    def enableWinograd(self, useWinograd: bool) -> DetectionModel:
        return self

    def predict(self, frame: NDArray[Any]) -> tuple[Floats, ...]:
        if not isinstance(frame, np.ndarray) or frame.ndim not in (2, 3) or not frame.size:
            given = f"the shape {list(frame.shape)}" if isinstance(frame, np.ndarray) else type(frame).__name__
            raise InputError(f"the frame must be an image array, not {given}; was the image read?")
        blob = original("blobFromImage")(frame, 1.0, self._size, self._mean, self._swap, self._crop)
        self._net.setInput(blob * self._scale[: blob.shape[1]])
        return forward_without_nms(self._net, self._outputs)

    def detect(
        self, frame: NDArray[Any], confThreshold: float = 0.5, nmsThreshold: float = 0.0
    ) -> tuple[Any, Any, Any]:
        """Class ids, confidences, and boxes as left, top, width and height. With no box, three empty tuples."""
        if any(self._net.getLayer(name).type != "Region" for name in self._outputs):
            raise InputError("detect needs a network whose outputs are [yolo] or [region] layers; use predict")
        rows = np.concatenate(self.predict(frame))
        rows = rows[rows[:, 5:].max(axis=1) >= np.float32(confThreshold)]
        class_ids, confidences = rows[:, 5:].argmax(axis=1).astype(np.int32), rows[:, 5:].max(axis=1)
        boxes = _pixel_boxes(rows[:, :4], frame.shape[1], frame.shape[0])
        kept = list(range(len(rows)))
        if nmsThreshold:
            groups = np.zeros_like(class_ids) if self._across_classes else class_ids
            kept = []
            for group in np.unique(groups):
                members = np.flatnonzero(groups == group)
                rivals = boxes[members].tolist(), confidences[members].tolist()
                kept += [members[index] for index in original("NMSBoxes")(*rivals, confThreshold, nmsThreshold)]
        return (class_ids[kept], confidences[kept], boxes[kept]) if kept else ((), (), ())


def _pixel_boxes(relative: Floats, width: int, height: int) -> NDArray[np.int32]:
    """Rounded as OpenCV does. A box that starts outside the frame is moved in, and not cut."""
    frame = np.array([width, height])
    pixels = np.nan_to_num(relative * np.tile(frame, 2).astype(np.float32)).clip(-_FAR, _FAR).astype(np.int64)
    centres, sizes = pixels[:, :2], pixels[:, 2:]
    corners = (centres - sizes // 2).clip(0, frame - 1)
    return np.hstack([corners, sizes.clip(1, frame - corners)]).astype(np.int32)
