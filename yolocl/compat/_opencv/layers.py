"""The layers into which OpenCV 4 breaks a Darknet network, with its names and types for them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from yolocl.compat._unsupported import missing, ways_out
from yolocl.errors import ModelError
from yolocl.formats.darknet.cfg import Cfg
from yolocl.graph import layers as graph
from yolocl.graph.network import Floats

# By section: the start of the name, and the type.
_KINDS = {
    "convolutional": ("conv", "Convolution"),
    "connected": ("fullyConnected", "InnerProduct"),
    "maxpool": ("pool", "Pooling"),
    "avgpool": ("avgpool", "Pooling"),
    "route": ("identity", "Identity"),
    "dropout": ("identity", "Identity"),
    "cost": ("identity", "Identity"),
    "shortcut": ("shortcut", "Eltwise"),
    "sam": ("sam", "Eltwise"),
    "scale_channels": ("scale_channels", "Scale"),
    "upsample": ("upsample", "Resize"),
    "reorg": ("reorg", "Reorg"),
    "crop": ("crop", "Slice"),
    "softmax": ("softmax", "Softmax"),
    "yolo": ("yolo", "Region"),
    "region": ("detection_out", "Region"),
}
_ACTIVATION_TYPES = {"leaky": "ReLU", "relu": "ReLU", "logistic": "Sigmoid", "tanh": "TanH"}
_UNSUPPORTED = ways_out(
    {
        "finalize run": "a layer cannot run alone; give its name to the net's forward",
        "preferableTarget": "all layers run on one device; choose it with the net's setPreferableTarget",
        "clear getDefaultName read save write": "a layer only describes the cfg; use its name, type and blobs",
    }
)


@dataclass(frozen=True)
class DnnLayer:
    """What `Net.getLayer` gives."""

    name: str
    type: str
    blobs: tuple[Floats, ...] = field(default=(), compare=False, repr=False)  # its trained values, read-only

    def outputNameToIndex(self, outputName: str) -> int:
        return 0 if outputName == "data" else -1

    def empty(self) -> bool:
        return False

    def __getattr__(self, name: str) -> NoReturn:
        raise missing("cv2.dnn.Layer", name, _UNSUPPORTED)


class LayerPart(NamedTuple):
    layer: DnnLayer
    owner: int  # the index of the Darknet layer that it belongs to
    last: bool  # whether its output is that layer's


INPUT_PART = LayerPart(DnnLayer("_input", ""), graph.INPUT, last=False)


def split_layers(cfg: Cfg, with_silu: Collection[int]) -> list[LayerPart]:
    """In the order of OpenCV's layer ids, which start with the input. Some layers spell swish as silu."""
    parts, number = [INPUT_PART], 0
    for layer in cfg.network.layers:
        if layer.section not in _KINDS or getattr(layer, "tree", None):
            raise ModelError(
                f"{cfg.path.name}, line {layer.line}: cv2.dnn has no form for [{layer.section}]"
                f"{' with a tree' if layer.section in _KINDS else ''}; run this model with yolocl.load"
            )
        pieces = list(_pieces(layer, number))
        # Each slice of a joined route, and a crop's scaling, takes a number of its own.
        number += len(pieces) if isinstance(layer, graph.Route | graph.Crop) else 1
        if (activation := getattr(layer, "activation", "linear")) != "linear":
            stem = "silu" if layer.index in with_silu else activation
            pieces.append(DnnLayer(f"{stem}_{number}", _ACTIVATION_TYPES.get(activation, activation.title())))
        parts += [LayerPart(piece, layer.index, piece is pieces[-1]) for piece in pieces]
    return parts


def _pieces(layer: graph.Layer, number: int) -> Iterator[DnnLayer]:
    stem, kind = _KINDS[layer.section]
    if isinstance(layer, graph.Route) and (layer.groups > 1 or len(layer.inputs) > 1):
        slices = len(layer.inputs) if layer.groups > 1 else 0
        yield from (DnnLayer(f"slice_{number + offset}", "Slice") for offset in range(slices))
        if len(layer.inputs) > 1:
            yield DnnLayer(f"concat_{number + slices}", "Concat")
        return
    if isinstance(layer, graph.Head):
        yield DnnLayer(f"permute_{number}", "Permute")
    yield DnnLayer(stem if isinstance(layer, graph.Region) else f"{stem}_{number}", kind)
    if isinstance(layer, graph.Convolution | graph.Connected) and layer.batch_norm:
        yield DnnLayer(f"bn_{number}", "BatchNorm")
    if isinstance(layer, graph.Crop) and layer.adjust:
        yield DnnLayer(f"adjust_crop_{number + 1}", "Scale")
