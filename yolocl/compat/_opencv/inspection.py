"""What OpenCV reports about each of its layers: shapes, trained values and operations, counted in its way."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from yolocl.compat._opencv.layers import LayerPart
from yolocl.graph import layers as graph
from yolocl.graph.network import Floats, Network, Weights

BlobShape = tuple[int, ...]

# Operations for each value of the inputs. Any other activation counts 3, and a layer that only moves values counts 0.
_FLOPS_PER_INPUT = {"ReLU": 1, "TanH": 1, "Eltwise": 1, "Scale": 2, "Softmax": 4, "Reorg": 21, "Region": 60}
_WITHOUT_ARITHMETIC = ("", "Concat", "Identity", "Permute", "Resize", "Slice")


class PartShapes(NamedTuple):
    inputs: list[BlobShape]
    output: BlobShape


def part_shapes(network: Network, parts: Sequence[LayerPart], batch: int) -> list[PartShapes]:
    whole_input = blob_shape(network, graph.INPUT, batch)
    shapes = [PartShapes([whole_input], whole_input)]
    for owner, pieces in groupby(parts[1:], lambda part: part.owner):
        own = list(_leading_shapes(network, network.layers[owner], batch))
        shapes += own + [PartShapes([own[-1].output], own[-1].output)] * (len(list(pieces)) - len(own))
    return shapes


def blob_shape(network: Network, index: int, batch: int) -> BlobShape:
    """Of the output of a Darknet layer that is not a head. It stays flat after a connected layer."""
    origin = index
    while origin > 0 and isinstance(network.layers[origin], graph.Softmax | graph.Identity):
        origin -= 1
    shape = network.shape_of(index)
    return (
        (batch, shape.size) if origin >= 0 and isinstance(network.layers[origin], graph.Connected) else (batch, *shape)
    )


def part_flops(network: Network, part: LayerPart, shapes: PartShapes) -> int:
    kind, layer, outputs = part.layer.type, network.layers[part.owner], math.prod(shapes.output)
    if kind in _WITHOUT_ARITHMETIC:
        return 0
    if kind == "Convolution" and isinstance(layer, graph.Convolution):
        return outputs * (2 * layer.window.taps * shapes.inputs[0][1] + 1)  # OpenCV overlooks groups
    if isinstance(layer, graph.Pool):
        return outputs * (layer.window.taps if layer.kind == "max" else 2)
    if kind == "InnerProduct":
        return 3 * outputs * math.prod(shapes.inputs[0][1:])
    return _FLOPS_PER_INPUT.get(kind, 3) * sum(map(math.prod, shapes.inputs))


def part_blobs(network: Network, weights: Weights, part: LayerPart) -> tuple[Floats, ...]:
    """Read-only, since a change would have no effect."""
    kind, layer, blobs = part.layer.type, network.layers[part.owner], []
    if kind == "Region" and isinstance(layer, graph.Yolo | graph.Region):
        blobs = [np.array(layer.anchors, np.float32).reshape(1, -1)]
    elif kind in ("Convolution", "InnerProduct"):
        values = weights[layer.index]
        blobs = [values.kernel.view()] if values.norm else [values.kernel.view(), values.bias[np.newaxis]]
    elif kind == "BatchNorm" and (norm := weights[layer.index].norm):
        blobs = [row[np.newaxis] for row in (norm.mean, norm.variance, norm.scale, weights[layer.index].bias)]
    for blob in blobs:
        blob.flags.writeable = False
    return tuple(blobs)


def _leading_shapes(network: Network, layer: graph.Layer, batch: int) -> Iterator[PartShapes]:
    """Of the parts up to the one that gives the layer's shape. Batch norm and the activation then keep it."""
    inputs = [blob_shape(network, index, batch) for index in layer.inputs]
    if isinstance(layer, graph.Yolo | graph.Region):
        channels, height, width = layer.shape
        permuted, rows = (batch, height, width, channels), (height * width * len(layer.anchors), 5 + layer.classes)
        yield PartShapes(inputs, permuted)
        for_anchors = [blob_shape(network, graph.INPUT, batch)] if isinstance(layer, graph.Yolo) else []
        yield PartShapes([permuted, *for_anchors], rows if batch == 1 else (batch, *rows))
        return
    if isinstance(layer, graph.Route) and layer.groups > 1:
        slices = [PartShapes([shape], (batch, shape[1] // layer.groups, *shape[2:])) for shape in inputs]
        yield from slices
        if len(slices) == 1:
            return
        inputs = [each.output for each in slices]
    yield PartShapes(
        inputs[::-1] if layer.section == "scale_channels" else inputs, blob_shape(network, layer.index, batch)
    )
