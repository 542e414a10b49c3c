"""The `Net` that the readers return."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.compat._opencv.definition import Definition
from yolocl.compat._opencv.layers import Layer, Part
from yolocl.compat._opencv.rows import head_rows
from yolocl.compat._opencv.session import Session
from yolocl.errors import InputError
from yolocl.graph import layers as graph
from yolocl.graph.network import Floats
from yolocl.util.opencv import opencv


class Net:
    def __init__(self, definition: Definition) -> None:
        self._network, self._parts, self._cutoffs = definition.network, definition.parts, definition.cutoffs
        self._ids = {part.layer.name: number for number, part in enumerate(self._parts)}
        self._session = Session(definition)
        self._blob: Floats | None = None
        self._seconds = 0.0

    def setInput(self, blob: NDArray[Any], name: str = "", scalefactor: float = 1.0, mean: Any = 0) -> None:
        """`blob` is [N, C, H, W], of any size that the network allows."""
        channels = self._network.input_shape.channels
        if name not in ("", "data"):
            raise InputError(f"a Darknet network has one input, 'data', and none called {name!r}")
        if not isinstance(blob, np.ndarray) or blob.dtype.kind not in "fiu":
            raise InputError(f"the blob must be an array of numbers, not {getattr(blob, 'dtype', type(blob).__name__)}")
        if blob.ndim != 4 or blob.shape[1] != channels or not blob.size:
            raise InputError(f"the blob must be [N, {channels}, H, W], not {list(blob.shape)}; use blobFromImage")
        values = np.array(blob, np.float32, order="C")
        for channel, value in enumerate(np.ravel(mean)[:channels].tolist()):
            if value:
                values[:, channel] -= value
        self._blob = values if scalefactor == 1 else values * np.float32(scalefactor)

    def forward(self, outputName: str | Sequence[str] = "", *, outBlobNames: Sequence[str] | None = None) -> Any:
        """The output of the named layer, by default the last; or a tuple, for a list of names."""
        names = (outputName or self._parts[-1].layer.name) if isinstance(outputName, str) else outputName
        names = names if outBlobNames is None else outBlobNames
        if isinstance(names, str):
            return self._run([names], head_nms=True)[0]
        if not isinstance(names, Iterable):
            raise InputError(f"forward takes a layer's name or a list of names, not {names!r}")
        return self._run(names, head_nms=True)

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(part.layer.name for part in self._parts[1:])

    def getUnconnectedOutLayers(self) -> NDArray[np.int32]:
        used = {index for layer in self._network.layers for index in layer.inputs}
        return np.flatnonzero([part.last and part.owner not in used for part in self._parts]).astype(np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._parts[number].layer.name for number in self.getUnconnectedOutLayers().tolist())

    def getLayerId(self, layer: str) -> int:
        return self._ids.get(layer, -1)

    def getLayer(self, layerId: int | str) -> Layer:
        return self._part(layerId).layer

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

    def _part(self, key: object) -> Part:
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

    def _source(self, part: Part) -> int:
        """The Darknet layer whose output the part's is made from."""
        if part.layer.type in ("Permute", "Region"):
            return self._network.layers[part.owner].inputs[0]
        if not part.last:
            whole = next(other for other in self._parts if other.last and other.owner >= part.owner)
            raise InputError(f"{part.layer.name} is fused with what follows it; ask for {whole.layer.name}")
        return part.owner

    def _arranged(self, part: Part, x: Floats, input_shape: graph.Shape, head_nms: bool) -> Floats:
        layer = self._network.layers[part.owner]
        if part.layer.type == "Permute":
            return x.transpose(0, 2, 3, 1).copy()
        if isinstance(layer, graph.Yolo | graph.Region):
            cutoffs = self._cutoffs[layer.index] if head_nms else self._cutoffs[layer.index]._replace(nms=0)
            rows = [head_rows(layer, image, input_shape, cutoffs) for image in x]
            return rows[0] if len(rows) == 1 else np.stack(rows)
        while isinstance(layer, graph.Softmax | graph.Identity) and layer.index > 0:
            layer = self._network.layers[layer.index - 1]
        return x.reshape(len(x), -1).copy() if isinstance(layer, graph.Connected) else x.copy()


def input_size(net: Net) -> tuple[int, int]:
    """The (width, height) of the last blob, or else of the cfg."""
    height, width = (net._network.input_shape if net._blob is None else net._blob.shape)[-2:]
    return width, height


def forward_without_nms(net: Net, names: Iterable[str]) -> tuple[Floats, ...]:
    return net._run(names, head_nms=False)
