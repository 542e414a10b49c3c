"""The `Net` that the readers return."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from yolocl.compat._opencv.definition import Definition
from yolocl.compat._opencv.inspection import PartShapes, blob_shape, part_blobs, part_flops, part_shapes
from yolocl.compat._opencv.layers import DnnLayer, LayerPart
from yolocl.compat._opencv.rows import head_rows
from yolocl.compat._opencv.session import Session
from yolocl.compat._unsupported import missing, ways_out
from yolocl.errors import InputError
from yolocl.graph import layers as graph
from yolocl.graph.network import Floats, Network
from yolocl.util import arguments
from yolocl.util.limits import MAX_PIXELS
from yolocl.util.opencv import opencv

_INPUT_TYPE = "__NetInputLayer__"
_FLOAT_BYTES = 4
_UNSUPPORTED = ways_out(
    {
        "addLayer addLayerToPrev connect": "a net cannot be edited; change its cfg",
        "setParam": "a net cannot be edited; change its weights file",
        "registerOutput": "give forward the name of the layer that you want",
        "dump dumpToFile dumpToPbtxt": "`yolocl info` lists the layers, and `yolocl export` writes ONNX for a viewer",
        "forwardAsync": "use forward, or the detect_stream of yolocl.load",
        "quantize getInputDetails getOutputDetails": "for int8, use `yolocl quantize` and yolocl.load",
        "readFromModelOptimizer": "use cv2.dnn.readNetFromModelOptimizer",
    }
)


class Net:
    def __init__(self, definition: Definition) -> None:
        self._network, self._parts, self._cutoffs = definition.network, definition.parts, definition.cutoffs
        self._ids = {part.layer.name: number for number, part in enumerate(self._parts)}
        self._definition, self._input_name = definition, "data"
        self._session = Session(definition)
        self._blob: Floats | None = None
        self._size = definition.written_size
        self._seconds = 0.0

    def setInput(self, blob: Any, name: str = "", scalefactor: float = 1.0, mean: Any = 0) -> None:
        """`blob` is [N, C, H, W], of any size that the network allows."""
        blob, channels = as_array(blob), self._network.input_shape.channels
        self._check_input_name(name)
        if not isinstance(blob, np.ndarray) or blob.dtype.kind not in "fiu":
            raise InputError(f"the blob must be an array of numbers, not {getattr(blob, 'dtype', type(blob).__name__)}")
        if blob.ndim != 4 or blob.shape[1] != channels or not blob.size:
            raise InputError(f"the blob must be [N, {channels}, H, W], not {list(blob.shape)}; use blobFromImage")
        values = np.array(blob, np.float32, order="C")
        for channel, value in enumerate(np.ravel(mean)[:channels].tolist()):
            if value:
                values[:, channel] -= value
        self._blob = values if scalefactor == 1 else values * np.float32(scalefactor)
        self._size = blob.shape[3], blob.shape[2]

    def setInputsNames(self, inputBlobNames: Sequence[str]) -> None:
        if isinstance(inputBlobNames, str) or len(inputBlobNames) != 1:
            raise InputError(f"a Darknet network has one input, so give a list of one name, not {inputBlobNames!r}")
        self._input_name = inputBlobNames[0]

    def setInputShape(self, inputName: str, shape: Sequence[int]) -> None:
        """Sets the size that a `Model` starts with. Each blob still brings its own."""
        self._check_input_name(inputName)
        _, height, width = self._at_shape(shape)[0].input_shape
        self._size = width, height

    def forward(
        self, outputName: Any = "", outputBlobs: Any = ..., *, outBlobNames: Sequence[str] | None = None
    ) -> Any:
        """The output of the named layer, by default the last. It is a tuple for a list of names or with `outputBlobs`.

        OpenCV takes `outputBlobs` before a name or after a list. Its arrays are not filled.
        """
        wanted = outputBlobs if isinstance(outputBlobs, str) else outputName if outBlobNames is None else outBlobNames
        last = self._parts[-1].layer.name
        if wanted is None or isinstance(wanted, str):
            outputs = self._run([wanted or last], head_nms=True)
            return outputs[0] if outputBlobs is ... else outputs
        if not isinstance(wanted, Iterable):
            raise InputError(f"forward takes a layer's name or a list of names, not {wanted!r}")
        return self._run([name for name in wanted if not isinstance(name, np.ndarray)] or [last], head_nms=True)

    def forwardAndRetrieve(self, outBlobNames: Sequence[str]) -> tuple[tuple[Floats], ...]:
        return tuple((output,) for output in self.forward(outBlobNames=list(outBlobNames)))

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(part.layer.name for part in self._parts[1:])

    def getUnconnectedOutLayers(self) -> NDArray[np.int32]:
        used = {index for layer in self._network.layers for index in layer.inputs}
        return np.flatnonzero([part.last and part.owner not in used for part in self._parts]).astype(np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._parts[number].layer.name for number in self.getUnconnectedOutLayers().tolist())

    def getLayerId(self, layer: str) -> int:
        return self._ids.get(layer, -1)

    def getLayer(self, layerId: int | str = "", *, layerName: str = "") -> DnnLayer:
        part = self._part(layerName or layerId)
        return replace(part.layer, blobs=part_blobs(self._network, self._definition.weights, part))

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({part.layer.type or _INPUT_TYPE for part in self._parts}))

    def getLayersCount(self, layerType: str) -> int:
        return sum((part.layer.type or _INPUT_TYPE) == layerType for part in self._parts)

    def getParam(self, layer: int | str = "", numParam: int = 0, *, layerName: str = "") -> Floats:
        found = self.getLayer(layerName or layer)
        if numParam not in range(len(found.blobs)):
            raise InputError(f"{found.name} has {len(found.blobs)} parameters, counted from 0, so none is {numParam!r}")
        return found.blobs[numParam].copy()

    def getLayersShapes(self, netInputShape: Any = None, *, netInputShapes: Any = None) -> tuple[Any, Any, Any]:
        """The layers' ids, and for each, the shapes of its inputs and of its outputs."""
        _, shapes = self._at_shape(netInputShapes if netInputShape is None else netInputShape)
        inputs = tuple(tuple(np.array(shape, np.int32) for shape in each.inputs) for each in shapes)
        outputs = tuple((np.array(each.output, np.int32),) for each in shapes)
        return np.arange(len(shapes), dtype=np.int32), inputs, outputs

    def getFLOPS(self, *args: Any, **kwargs: Any) -> int:
        """Takes the input's shape, and before it the id of one layer, if not all are meant."""
        network, chosen = self._chosen(*args, **kwargs)
        return sum(part_flops(network, part, shapes) for part, shapes in chosen)

    def getMemoryConsumption(self, *args: Any, **kwargs: Any) -> tuple[int, int]:
        """The bytes of the weights and of the layers' outputs, in float32. It takes what `getFLOPS` takes."""
        network, chosen = self._chosen(*args, **kwargs)
        weights = sum(blob.nbytes for part, _ in chosen for blob in part_blobs(network, self._definition.weights, part))
        return weights, _FLOAT_BYTES * sum(math.prod(shapes.output) for _, shapes in chosen)

    def getPerfProfile(self) -> tuple[int, NDArray[np.float64]]:
        """The ticks that the last `forward` took. Layers are fused, so each one's share is given as 0."""
        return round(self._seconds * opencv().getTickFrequency()), np.zeros(len(self._parts) - 1)

    def empty(self) -> bool:
        return False

    def setPreferableTarget(self, targetId: int) -> None:
        self._session.prefer(targetId)

    def setPreferableBackend(self, backendId: int) -> None:
        """Has no effect: the backend is OpenCL."""

    def enableFusion(self, fusion: bool) -> None:
        """Has no effect."""

    def enableWinograd(self, useWinograd: bool) -> None:
        """Has no effect."""

    def setHalideScheduler(self, scheduler: str) -> None:
        """Has no effect."""

    def __getattr__(self, name: str) -> NoReturn:
        raise missing("cv2.dnn.Net", name, _UNSUPPORTED)

    def _check_input_name(self, name: str) -> None:
        if name not in ("", self._input_name):
            raise InputError(f"a Darknet network has one input, {self._input_name!r}, and none called {name!r}")

    def _at_shape(self, shape: Any) -> tuple[Network, list[PartShapes]]:
        """`shape` is the input's, alone or in a list."""
        sides, channels = np.ravel(np.array(shape, object)).tolist(), self._network.input_shape.channels
        if len(sides) != 4 or sides[1] != channels:
            raise InputError(f"the input's shape must be (N, {channels}, H, W), not {shape!r}")
        batch, _, height, width = (arguments.whole_number("a side of the input", side, 1, MAX_PIXELS) for side in sides)
        network = self._definition.network_at((width, height))
        return network, part_shapes(network, self._parts, batch)

    def _chosen(
        self, *args: Any, layerId: Any = None, netInputShape: Any = None, netInputShapes: Any = None
    ) -> tuple[Network, list[tuple[LayerPart, PartShapes]]]:
        given = [value for value in (layerId, *args, netInputShape, netInputShapes) if value is not None]
        network, shapes = self._at_shape(given[-1] if given else None)
        wanted = self._part(given[0]) if len(given) > 1 else None
        return network, [pair for pair in zip(self._parts, shapes, strict=True) if wanted in (None, pair[0])]

    def _part(self, key: object) -> LayerPart:
        number = self._ids.get(key) if isinstance(key, str) else key
        if not isinstance(number, Integral) or not 0 <= int(number) < len(self._parts):
            outputs = ", ".join(self.getUnconnectedOutLayersNames())
            raise InputError(f"the network has no layer {key!r}; its outputs are {outputs}")
        return self._parts[int(number)]

    def _run(self, names: Iterable[str], *, head_nms: bool) -> tuple[Floats, ...]:
        parts = [self._part(name) for name in names]
        sources = [self._source(part) for part in parts]
        if (blob := self._blob) is None:
            raise InputError("the network has no input yet; call setInput before forward")
        started = time.perf_counter()
        outputs = self._session.forward(blob, sources)
        shape = graph.Shape(*blob.shape[1:])
        results = tuple(self._arranged(part, x, shape, head_nms) for part, x in zip(parts, outputs, strict=True))
        self._seconds = time.perf_counter() - started
        return results

    def _source(self, part: LayerPart) -> int:
        """The Darknet layer whose output the part's is made from."""
        if part.layer.type in ("Permute", "Region"):
            return self._network.layers[part.owner].inputs[0]
        if not part.last:
            whole = next(other for other in self._parts if other.last and other.owner >= part.owner)
            raise InputError(f"{part.layer.name} is fused with what follows it; ask for {whole.layer.name}")
        return part.owner

    def _arranged(self, part: LayerPart, x: Floats, input_shape: graph.Shape, head_nms: bool) -> Floats:
        layer = self._network.layers[part.owner]
        if part.layer.type == "Permute":
            return x.transpose(0, 2, 3, 1).copy()
        if isinstance(layer, graph.Yolo | graph.Region):
            cutoffs = self._cutoffs[layer.index] if head_nms else self._cutoffs[layer.index]._replace(nms=0)
            rows = [head_rows(layer, image, input_shape, cutoffs) for image in x]
            return rows[0] if len(rows) == 1 else np.stack(rows)
        is_flat = len(blob_shape(self._network, layer.index, len(x))) == 2
        return x.reshape(len(x), -1).copy() if is_flat else x.copy()


def as_array(value: Any) -> Any:
    """A `cv2.UMat` as an array, and anything else as it is."""
    return value if isinstance(value, np.ndarray) or not isinstance(value, opencv().UMat) else value.get()


def input_size(net: Net) -> tuple[int, int]:
    """The (width, height) of the last blob, or else of the cfg."""
    return net._size


def forward_without_nms(net: Net, names: Iterable[str]) -> tuple[Floats, ...]:
    return net._run(names, head_nms=False)
