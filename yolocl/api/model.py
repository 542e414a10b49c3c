"""A loaded model: the object that users call."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from yolocl.api.predicting import Sources, predict
from yolocl.errors import InputError, YoloclError
from yolocl.graph import reference
from yolocl.graph.layers import Head
from yolocl.graph.network import Floats
from yolocl.media.images import ImageLike, file_name, is_one_image, read_if_open
from yolocl.pipeline.classifier import Classification, Classifier
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.options import Classes, DetectOptions, Tile, frame_selection
from yolocl.pipeline.runner import Runner, Size
from yolocl.pipeline.thresholds import Thresh
from yolocl.results.detections import Detections, GivenImage
from yolocl.util import arguments
from yolocl.util.limits import MAX_PIXELS


class Model:
    """Made by `yolocl.load`. Results belong to the caller, and several threads may share one model."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._network = runner, runner.network
        self.name = runner.name

    @property
    def names(self) -> list[str]:
        """The class names, by class id."""
        return list(self._runner.names)

    @property
    def size(self) -> Size:
        """The (width, height) of the network's input."""
        return self._runner.size

    @property
    def batch(self) -> int:
        return self._runner.batch

    @property
    def device(self) -> str:
        return self._runner.device_name

    @property
    def backend(self) -> str:
        return self._runner.backend.name

    @property
    def precision(self) -> str:
        return self._runner.backend.precision.name

    def detect(
        self,
        image: ImageLike,
        thresh: Thresh = 0.25,
        nms: float = 0.45,
        nms_kind: str | None = None,
        letterbox: bool | None = None,
        *,
        classes: Classes | None = None,
        agnostic: bool = False,
        tile: Tile | None = None,
    ) -> Detections:
        """Find objects in one image: a path, a uint8 BGR array, a PIL image, a file's bytes or an open binary file.

        `nms=0` skips NMS, and None takes the cfg's setting. `classes` keeps only those names or numbers. `agnostic`
        gives each box one class, with NMS across classes. `tile` also looks in tiles: True, a side, or (width, height).
        `thresh` may be by class, as in `{"person": 0.5, None: 0.3}`, where None stands for the others.
        """
        detector = self._detector(thresh, nms, nms_kind, letterbox, classes, agnostic, tile)
        source, image = file_name(image), read_if_open(image)
        return replace(detector.detect([image])[0], source=source, _given=GivenImage(image))

    def detect_batch(
        self,
        images: Iterable[ImageLike],
        thresh: Thresh = 0.25,
        nms: float = 0.45,
        nms_kind: str | None = None,
        letterbox: bool | None = None,
        *,
        classes: Classes | None = None,
        agnostic: bool = False,
        tile: Tile | None = None,
    ) -> list[Detections]:
        """As `detect`, for any number of images of any sizes."""
        return list(
            self.detect_stream(images, thresh, nms, nms_kind, letterbox, classes=classes, agnostic=agnostic, tile=tile)
        )

    def detect_stream(
        self,
        frames: Iterable[ImageLike],
        thresh: Thresh = 0.25,
        nms: float = 0.45,
        nms_kind: str | None = None,
        letterbox: bool | None = None,
        *,
        classes: Classes | None = None,
        agnostic: bool = False,
        tile: Tile | None = None,
    ) -> Iterator[Detections]:
        """Results in order, lazily. A generator is read one batch ahead, so that host and device work at once."""
        if is_one_image(frames) or not arguments.is_iterable(frames):
            way_out = "For one image, use detect; for a video, a folder or a camera, predict."
            raise InputError(f"expected a list of images, not one {type(frames).__name__}. {way_out}")
        return self._detector(thresh, nms, nms_kind, letterbox, classes, agnostic, tile).stream(frames)

    def predict(
        self,
        source: Sources,
        stride: int = 1,
        start: float | str | None = None,
        end: float | str | None = None,
        *,
        thresh: Thresh = 0.25,
        nms: float = 0.45,
        nms_kind: str | None = None,
        letterbox: bool | None = None,
        classes: Classes | None = None,
        agnostic: bool = False,
        tile: Tile | None = None,
        track: bool = False,
        on_error: Callable[[YoloclError], object] | None = None,
    ) -> Generator[Detections, None, None]:
        """Lazily, a result for each image or frame of whatever `yolocl detect` takes, or of a camera, or of a list.

        Each carries its `source`, `frame`, `time` and `image`. Of a video, every `stride`th frame from `start` to `end`
        is taken, in seconds or "M:SS". A source that cannot be read raises its error in its place, unless `on_error`
        is given: then that is called, and the others go on. `track` gives each object of a video, a camera or a
        list of arrays an id, in `track_id`. The other options are those of `detect`.
        """
        detector = self._detector(thresh, nms, nms_kind, letterbox, classes, agnostic, tile)
        return predict(source, detector, frame_selection(stride, start, end), on_error, track=track)

    def detect_tensor(
        self,
        x: Floats,
        image_size: Size | None = None,
        thresh: Thresh = 0.25,
        nms: float = 0.45,
        nms_kind: str | None = None,
        letterbox: bool | None = None,
        *,
        classes: Classes | None = None,
        agnostic: bool = False,
    ) -> Detections:
        """As `detect`, for a ready [C, H, W] input. Boxes are mapped to `image_size`, by default the network's."""
        detector = self._detector(thresh, nms, nms_kind, letterbox, classes, agnostic)
        size = self.size if image_size is None else arguments.width_and_height("image_size", image_size, MAX_PIXELS)
        return detector.detect_tensor(arguments.input_tensor(x, self._network.input_shape, batched=False), size)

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

    def classify(self, image: ImageLike, top: int = 5) -> list[Classification]:
        """The `top` classes of a classifier, best first. The image is scaled and cropped as Darknet does it."""
        return Classifier(self._runner, top).classify([image])[0]

    def close(self) -> None:
        """Free the device's memory. The model cannot be used afterwards."""
        self._runner.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {self.name} {self.size[0]}x{self.size[1]} {self.precision} on {self.device} ({self.backend})>"

    def _detector(self, *options: Any) -> Detector:
        return Detector([self._runner], DetectOptions(*options))

    def _outputs(self, x: Floats, wanted: list[int]) -> list[Floats]:
        if not wanted or len(x) == 0:
            return [np.empty((0, *self._network.shape_of(layer)), np.float32) for layer in wanted]
        engine = self._runner.engine(wanted)
        parts = [engine.forward(x[start : start + self.batch]) for start in range(0, len(x), self.batch)]
        return parts[0] if len(parts) == 1 else [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]
