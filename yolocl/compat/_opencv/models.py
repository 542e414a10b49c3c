"""`Model` and its subclasses, which make the blob from a frame and read the outputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from yolocl.compat._opencv.net import Net, as_array, forward_without_nms, input_size
from yolocl.compat._opencv.originals import original
from yolocl.compat._opencv.readers import darknet_files, readNetFromDarknet
from yolocl.errors import InputError
from yolocl.graph.heads import softmax
from yolocl.graph.network import Floats
from yolocl.util import arguments
from yolocl.util.limits import MAX_SIDE
from yolocl.util.opencv import opencv

_Self = TypeVar("_Self", bound="DnnModel")

_FAR = 2.0**30  # pixels; keeps an infinite box within an integer


@dataclass
class _ModelState:
    """It lies in one attribute of the model, so that a script's subclass may use any other name."""

    net: Net
    outputs: Sequence[str]
    size: tuple[int, int]
    head_nms: bool  # whether a head applies the NMS that its section asks for
    scale: float | Sequence[float] = 1.0
    mean: Any = (0, 0, 0)
    swap: bool = False
    crop: bool = False
    across_classes: bool = False
    softmax: bool = False

    def predict(self, frame: NDArray[Any]) -> tuple[Floats, ...]:
        if not isinstance(frame, np.ndarray) or frame.ndim not in (2, 3) or not frame.size:
            given = f"the shape {list(frame.shape)}" if isinstance(frame, np.ndarray) else type(frame).__name__
            raise InputError(f"the frame must be an image array, not {given}; was the image read?")
        blob = original("blobFromImage")(frame, 1.0, self.size, self.mean, self.swap, self.crop)
        self.net.setInput(blob * np.array(self.scale, np.float32).reshape(-1, 1, 1)[: blob.shape[1]])
        return tuple(self.net.forward(self.outputs)) if self.head_nms else forward_without_nms(self.net, self.outputs)

    def feature_maps(self, frame: NDArray[Any], caller: str) -> Floats:
        """[C, H, W], from the last output."""
        output = self.predict(frame)[-1]
        if output.ndim != 4:
            raise InputError(f"{caller} needs a network whose output is a map for each class; use predict")
        return np.asarray(output[0])


def _stands_for(opencv_name: str) -> Callable[[type[_Self]], type[_Self]]:
    """A script's subclass may be given a model of another format. Each public method then calls OpenCV's."""

    def delegating(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(self: DnnModel, *args: Any, **kwargs: Any) -> Any:
            if self._opencvs is None:
                return method(self, *args, **kwargs)
            result = getattr(self._opencvs, method.__name__)(*args, **kwargs)
            return self if isinstance(result, original("Model")) else result

        return call

    def decorate(cls: type[_Self]) -> type[_Self]:
        for name, method in list(vars(cls).items()):
            if not name.startswith("_"):
                setattr(cls, name, delegating(method))
        cls._opencv_name = opencv_name
        return cls

    return decorate


@_stands_for("Model")
class DnnModel:
    """Takes a net, or the paths of a model. For a model that is not Darknet's, the result is OpenCV's own class."""

    _opencv_name: str
    _opencvs: Any = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        is_scripts_subclass = "_opencv_name" not in vars(cls)  # its arguments may be anything
        if is_scripts_subclass or _given_net(*args, **kwargs) or darknet_files(*args, **kwargs):
            return super().__new__(cls)
        return original(cls._opencv_name)(*args, **kwargs)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        net, files = _given_net(*args, **kwargs), darknet_files(*args, **kwargs)
        if not (net or files):
            self._opencvs = original(self._opencv_name)(*args, **kwargs)
            return
        net = net or readNetFromDarknet(*files or ())
        head_nms = not isinstance(self, DetectionModel)  # which has its own
        self._yolocl = _ModelState(net, net.getUnconnectedOutLayersNames(), input_size(net), head_nms)

    def setInputParams(
        self, scale: float = 1.0, size: Any = None, mean: Any = (0, 0, 0), swapRB: bool = False, crop: bool = False
    ) -> None:
        state = self._yolocl
        state.size = input_size(state.net) if size is None else arguments.width_and_height("size", size, MAX_SIDE)
        state.scale, state.mean, state.swap, state.crop = scale, mean, bool(swapRB), bool(crop)

    def setInputSize(self: _Self, size: Any = None, height: int | None = None, *, width: int | None = None) -> _Self:
        """Takes (width, height) as one argument or as two."""
        pair = size if height is None else (size if width is None else width, height)
        self._yolocl.size = arguments.width_and_height("size", pair, MAX_SIDE)
        return self

    def setInputScale(self: _Self, scale: float | Sequence[float]) -> _Self:
        self._yolocl.scale = scale
        return self

    def setInputMean(self: _Self, mean: Any) -> _Self:
        self._yolocl.mean = mean
        return self

    def setInputSwapRB(self: _Self, swapRB: bool) -> _Self:
        self._yolocl.swap = bool(swapRB)
        return self

    def setInputCrop(self: _Self, crop: bool) -> _Self:
        self._yolocl.crop = bool(crop)
        return self

    def setOutputNames(self: _Self, outNames: Sequence[str]) -> _Self:
        self._yolocl.outputs = tuple(outNames)
        return self

    def setPreferableBackend(self: _Self, backendId: int) -> _Self:
        return self

    def setPreferableTarget(self: _Self, targetId: int) -> _Self:
        self._yolocl.net.setPreferableTarget(targetId)
        return self

    def enableWinograd(self: _Self, useWinograd: bool) -> _Self:
        return self

    def predict(self, frame: Any, outs: Any = None) -> tuple[Any, ...]:
        """The outputs, as `UMat` if the frame is one. The arrays in `outs` are not filled."""
        outputs = self._yolocl.predict(as_array(frame))
        return outputs if isinstance(frame, np.ndarray) else tuple(map(opencv().UMat, outputs))


@_stands_for("DetectionModel")
class DetectionModel(DnnModel):
    def setNmsAcrossClasses(self, value: bool) -> DetectionModel:
        self._yolocl.across_classes = bool(value)
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._yolocl.across_classes

    def detect(self, frame: Any, confThreshold: float = 0.5, nmsThreshold: float = 0.0) -> tuple[Any, Any, Any]:
        """Class ids, confidences, and boxes as left, top, width and height. With no box, three empty tuples."""
        if any(self._yolocl.net.getLayer(name).type != "Region" for name in self._yolocl.outputs):
            raise InputError("detect needs a network whose outputs are [yolo] or [region] layers; use predict")
        frame = as_array(frame)
        rows = np.concatenate(self._yolocl.predict(frame))
        rows = rows[rows[:, 5:].max(axis=1) >= np.float32(confThreshold)]
        class_ids, confidences = rows[:, 5:].argmax(axis=1).astype(np.int32), rows[:, 5:].max(axis=1)
        boxes = _pixel_boxes(rows[:, :4], frame.shape[1], frame.shape[0])
        kept = list(range(len(rows)))
        if nmsThreshold:
            groups = np.zeros_like(class_ids) if self._yolocl.across_classes else class_ids
            kept = []
            for group in np.unique(groups):
                members = np.flatnonzero(groups == group)
                rivals = boxes[members].tolist(), confidences[members].tolist()
                kept += [members[index] for index in original("NMSBoxes")(*rivals, confThreshold, nmsThreshold)]
        return (class_ids[kept], confidences[kept], boxes[kept]) if kept else ((), (), ())


@_stands_for("ClassificationModel")
class ClassificationModel(DnnModel):
    def setEnableSoftmaxPostProcessing(self, enable: bool) -> ClassificationModel:
        self._yolocl.softmax = bool(enable)
        return self

    def getEnableSoftmaxPostProcessing(self) -> bool:
        return self._yolocl.softmax

    def classify(self, frame: Any) -> tuple[int, float]:
        """The best class, and its score."""
        if (count := len(self._yolocl.outputs)) != 1:
            raise InputError(f"classify needs a network with one output, not {count}; use predict")
        scores = self._yolocl.predict(as_array(frame))[0].reshape(-1)
        scores = softmax(scores) if self._yolocl.softmax else scores
        return int(scores.argmax()), float(scores.max())


@_stands_for("SegmentationModel")
class SegmentationModel(DnnModel):
    def segment(self, frame: Any, mask: Any = None) -> Any:
        """The best class at each pixel of the output."""
        classes = self._yolocl.feature_maps(as_array(frame), "segment").argmax(axis=0).astype(np.uint8)
        return classes if isinstance(frame, np.ndarray) else opencv().UMat(classes)


@_stands_for("KeypointsModel")
class KeypointsModel(DnnModel):
    def estimate(self, frame: Any, thresh: float = 0.5) -> Floats:
        """For each map but the last, which is the background: (x, y) of its peak in the frame, or else (-1, -1)."""
        frame = as_array(frame)
        maps = self._yolocl.feature_maps(frame, "estimate")[:-1]
        _, height, width = maps.shape
        rows, columns = np.divmod(maps.reshape(-1, height * width).argmax(axis=1), width)
        points = np.column_stack([columns * frame.shape[1] / width, rows * frame.shape[0] / height])
        return np.where(maps.max(axis=(1, 2))[:, np.newaxis] > thresh, points, -1).astype(np.float32)


def _given_net(*args: Any, **kwargs: Any) -> Net | None:
    first = args[0] if args else kwargs.get("network")
    return first if isinstance(first, Net) else None


def _pixel_boxes(relative: Floats, width: int, height: int) -> NDArray[np.int32]:
    """Rounded as OpenCV does. A box that starts outside the frame is moved in, and not cut."""
    frame = np.array([width, height])
    pixels = np.nan_to_num(relative * np.tile(frame, 2).astype(np.float32)).clip(-_FAR, _FAR).astype(np.int64)
    centres, sizes = pixels[:, :2], pixels[:, 2:]
    corners = (centres - sizes // 2).clip(0, frame - 1)
    return np.hstack([corners, sizes.clip(1, frame - corners)]).astype(np.int32)
