"""A loaded model: the object that users call."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from yolocl.engine.interface import Batch, Frame
from yolocl.errors import InputError
from yolocl.graph import heads, reference, resize
from yolocl.graph.layers import Head, NmsKind, Softmax
from yolocl.graph.network import Floats
from yolocl.media.images import Image, as_frame, scale_frame
from yolocl.pipeline.batching import Size, in_batches, one_ahead
from yolocl.pipeline.runner import Runner
from yolocl.results.boxes import BoxSettings, split_by_image, to_detections
from yolocl.results.detections import Detections
from yolocl.util import arguments
from yolocl.util.limits import MAX_CHANNELS, MAX_PIXELS

_NMS_KINDS = get_args(NmsKind)

Placer = Callable[[int, int, int, int], resize.Placement]  # from the image's and the network's width and height


class Classification(NamedTuple):
    class_id: int
    name: str
    confidence: float


class Model:
    """Made by `yolocl.load`. Results belong to the caller, and several threads may share one model."""

    def __init__(self, name: str, names: Sequence[str], runner: Runner, opencv_resize: bool) -> None:
        self._runner, self._network, self._opencv_resize = runner, runner.network, opencv_resize
        self._names = tuple(names)
        self._last_head = next(reversed(self._network.heads), None)
        self.name = name

    @property
    def names(self) -> list[str]:
        """The class names, by class id."""
        return list(self._names)

    @property
    def size(self) -> Size:
        """The (width, height) of the network's input."""
        return self._network.input_shape.width, self._network.input_shape.height

    @property
    def batch(self) -> int:
        return self._runner.batch

    @property
    def device(self) -> str:
        return self._runner.backend.context.device.name if self._runner.backend else "reference"

    @property
    def backend(self) -> str:
        return self._runner.backend.name if self._runner.backend else "reference"

    @property
    def precision(self) -> str:
        if self._runner.backend:
            return self._runner.backend.precision
        return "int8" if self._runner.quantization else "fp32"

    def detect(
        self,
        image: Image,
        thresh: float = 0.25,
        nms: float = 0.45,
        nms_kind: str | None = None,
        letterbox: bool | None = None,
    ) -> Detections:
        """Find objects in an image file, or in a uint8 BGR array. `nms=0` skips NMS; None takes the cfg's setting."""
        settings = self._settings(thresh, nms, nms_kind, letterbox)
        frame, size = self._frame(image, _placer(settings))
        return self._start([frame], [size], settings)()[0]

    def detect_batch(
        self,
        images: Iterable[Image],
        thresh: float = 0.25,
        nms: float = 0.45,
        nms_kind: str | None = None,
        letterbox: bool | None = None,
    ) -> list[Detections]:
        """As `detect`, for any number of images of any sizes."""
        return list(self.detect_stream(images, thresh, nms, nms_kind, letterbox))

    def detect_stream(
        self,
        frames: Iterable[Image],
        thresh: float = 0.25,
        nms: float = 0.45,
        nms_kind: str | None = None,
        letterbox: bool | None = None,
    ) -> Iterator[Detections]:
        """Results in order, lazily. It reads one batch ahead, so that host and device work at the same time."""
        single = isinstance(frames, str | bytes | os.PathLike) or (
            isinstance(frames, np.ndarray) and frames.dtype != object and frames.ndim != 4
        )
        if single or not arguments.is_iterable(frames):
            raise InputError(f"expected a list of images, not one {type(frames).__name__}. For one image, use detect.")
        settings = self._settings(thresh, nms, nms_kind, letterbox)
        batches = in_batches(frames, partial(self._frame, placer=_placer(settings)), self.batch)
        return one_ahead(self._start(batch, sizes, settings) for batch, sizes in batches)

    def detect_tensor(
        self,
        x: Floats,
        image_size: Size | None = None,
        thresh: float = 0.25,
        nms: float = 0.45,
        nms_kind: str | None = None,
        letterbox: bool | None = None,
    ) -> Detections:
        """As `detect`, for a ready [C, H, W] input. Boxes are mapped to `image_size`, by default the network's."""
        settings = self._settings(thresh, nms, nms_kind, letterbox)
        size = self.size if image_size is None else arguments.width_and_height("image_size", image_size, MAX_PIXELS)
        return self._start(arguments.input_tensor(x, self._network.input_shape, batched=False), [size], settings)()[0]

    def forward(self, x: Floats, layers: Sequence[int] | None = None) -> list[Floats]:
        """The NCHW outputs of `layers` for an NCHW input: by default the heads' inputs, or else the last layer."""
        x = arguments.input_tensor(x, self._network.input_shape, batched=True)
        if layers is None:
            return self._outputs(x, self._network.outputs)
        every = self._network.layers
        if not arguments.is_iterable(layers):
            raise InputError(f"layers must be a list of layer numbers, not {layers!r}")
        chosen = [every[arguments.whole_number("a layer", i, -len(every), len(every) - 1)] for i in layers]
        # A head's own output is only ever wanted for study, so the host derives it from the head's input.
        outputs = self._outputs(x, [layer.inputs[0] if isinstance(layer, Head) else layer.index for layer in chosen])
        for index, (layer, output) in enumerate(zip(chosen, outputs, strict=True)):
            if isinstance(layer, Head) and len(output):
                outputs[index] = np.stack([reference.run_layer(layer, [image], None) for image in output])
        return outputs

    def classify(self, image: Image, top: int = 5) -> list[Classification]:
        """The `top` classes of a classifier, best first. The image is scaled and cropped as Darknet does it."""
        top = arguments.whole_number("top", top, 1, MAX_CHANNELS)
        if self._last_head:
            raise InputError(f"{self.name} is a detector, not a classifier. Use detect.")
        if not self._names:
            raise InputError(f"{self.name} gives a map of values, not a score for each class. Use forward.")
        frame, _ = self._frame(image, resize.crop_placement)
        scores = self._runner.engine().forward([frame])[0].reshape(-1)
        softmax = next((layer for layer in reversed(self._network.layers) if isinstance(layer, Softmax)), None)
        if softmax and softmax.tree:
            scores = heads.path_products(scores, softmax.tree)
        best = np.argsort(-scores, kind="stable")[:top].tolist()
        return [Classification(index, self._names[index], float(scores[index])) for index in best]

    def close(self) -> None:
        """Free the device's memory. The model cannot be used afterwards."""
        self._runner.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {self.name} {self.size[0]}x{self.size[1]} {self.precision} on {self.device} ({self.backend})>"

    def _settings(self, thresh: float, nms: float, nms_kind: str | None, letterbox: bool | None) -> BoxSettings:
        head = self._last_head
        if head is None:
            raise InputError(f"{self.name} has no detection head. Use classify or forward.")
        if letterbox is not None and not (isinstance(letterbox, int | np.bool_) and letterbox in (0, 1)):
            raise InputError(f"letterbox must be True, False or None, not {letterbox!r}")
        return BoxSettings(
            arguments.fraction("thresh", thresh),
            arguments.fraction("nms", nms),
            head.nms_kind if nms_kind is None else arguments.one_of("nms_kind", nms_kind, _NMS_KINDS),
            head.nms_beta,
            self._network.letterbox if letterbox is None else bool(letterbox),
        )

    def _frame(self, image: Image, placer: Placer) -> tuple[Frame, Size]:
        channels = self._network.input_shape.channels
        if channels not in (1, 3):
            raise InputError(f"{self.name} takes {channels} channels, and images have 1 or 3. Use detect_tensor.")
        pixels = as_frame(image, channels)
        size = pixels.shape[1], pixels.shape[0]
        placement = placer(*size, *self.size)
        # Only OpenCV makes the whole scaled image. Otherwise just its sides have to fit a kernel's integers.
        if (placement.width * placement.height if self._opencv_resize else max(placement)) > MAX_PIXELS:
            raise InputError(f"an image of {size[0]}x{size[1]} is too long and thin to be scaled to this network")
        if self._opencv_resize:
            pixels = scale_frame(pixels, placement.width, placement.height)
        return Frame(pixels, placement), size

    def _start(self, batch: Batch, sizes: list[Size], settings: BoxSettings) -> Callable[[], list[Detections]]:
        """Send a batch, and return the call that waits for its results."""
        pending = self._runner.engine().submit(batch, settings.thresh)

        def finish() -> list[Detections]:
            images = zip(split_by_image(pending(), len(sizes)), sizes, strict=True)
            return [to_detections(rows, size, settings, self._network, self._names) for rows, size in images]

        return finish

    def _outputs(self, x: Floats, wanted: list[int]) -> list[Floats]:
        if not wanted or len(x) == 0:
            return [np.empty((0, *self._network.shape_of(layer)), np.float32) for layer in wanted]
        engine = self._runner.engine(wanted)
        parts = [engine.forward(x[start : start + self.batch]) for start in range(0, len(x), self.batch)]
        return parts[0] if len(parts) == 1 else [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]


def _placer(settings: BoxSettings) -> Placer:
    return resize.letterbox_placement if settings.letterbox else _stretch


def _stretch(image_w: int, image_h: int, net_w: int, net_h: int) -> resize.Placement:
    return resize.stretch_placement(net_w, net_h)


def runner_of(model: Model) -> Runner:
    """For yolocl's own tools, such as `bench` and `verify`."""
    return model._runner
