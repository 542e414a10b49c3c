"""Each layer as ONNX nodes, with batch norm folded in."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn

import numpy as np

from yolocl.errors import ModelError
from yolocl.formats.onnx.activations import ACTIVATIONS
from yolocl.formats.onnx.graph import Graph
from yolocl.graph import folding, layers
from yolocl.graph.layers import Layer, Shape, Window
from yolocl.graph.network import Weights
from yolocl.graph.reference import shortcut_factors


class Value(NamedTuple):
    name: str
    shape: Shape


def refuse(layer: Layer, what: str, advice: str = "") -> NoReturn:
    raise ModelError(f"layer {layer.index} (line {layer.line}): {what} cannot be exported to ONNX.{advice}")


def emit_layer(graph: Graph, layer: Layer, inputs: list[Value], weights: Weights) -> Value:
    x = ACTIVATIONS[getattr(layer, "activation", "linear")](graph, _before_activation(graph, layer, inputs, weights))
    if isinstance(layer, layers.Convolution | layers.Pool) and (blur := layer.blur):
        channels = layer.shape.channels
        settings = _window(blur.window, blur.source, layer.shape)
        x = graph.op("Conv", x, folding.blur(blur.window, channels).kernel, group=channels, **settings)
    return Value(x, layer.shape)


def _before_activation(graph: Graph, layer: Layer, inputs: list[Value], weights: Weights) -> str:
    (x, source), shape = inputs[0], layer.shape
    match layer:
        case layers.Convolution():
            return _convolution(graph, layer, inputs[0], weights)
        case layers.Connected():
            parameters = weights[layer.index]
            kernel, bias = folding.fold(parameters.kernel[:, :, None, None], parameters)
            product = graph.op("Gemm", graph.reshape(x, source.size), kernel[:, :, 0, 0], bias, transB=1)
            return graph.reshape(product, *shape)
        case layers.BatchNorm():
            gain, bias = folding.fold(np.ones((shape.channels, 1, 1, 1), np.float32), weights[layer.index])
            return graph.op("Add", graph.op("Mul", x, gain[..., 0]), bias[:, None, None])
        case layers.Pool():
            return _pool(graph, layer, inputs[0])
        case layers.ChannelMax():
            members = np.arange(source.channels + -source.channels % shape.channels).reshape(-1, shape.channels)
            members = np.where(members < source.channels, members, members[0])  # a short group repeats its first
            return graph.op("ReduceMax", graph.op("Gather", x, members, axis=1), [1], keepdims=0)
        case layers.Route():
            return graph.join([_part(graph, value, layer.group_id, layer.groups) for value in inputs], axis=1)
        case layers.Shortcut():
            return _shortcut(graph, layer, inputs, weights)
        case layers.Product():
            return graph.op("Mul", x, inputs[1].name)
        case layers.Upsample():
            return _upsample(graph, layer, x)
        case layers.Reorg():
            return _reorg(graph, layer, inputs[0])
        case layers.Crop():
            top, left = (source.height - shape.height) // 2, (source.width - shape.width) // 2
            x = graph.op("Slice", x, [top, left], [top + shape.height, left + shape.width], [2, 3])
            return graph.op("Sub", graph.op("Mul", x, 2.0), 1.0) if layer.adjust else x
        case layers.Activation() | layers.Identity():
            return x
        case layers.Softmax(tree=None):
            runs = graph.op(
                "Div", graph.reshape(x, layer.groups, source.size // layer.groups), float(layer.temperature)
            )
            return graph.reshape(graph.op("Softmax", runs), *shape)
        case layers.Softmax():
            refuse(layer, "a softmax over a tree")
        case layers.Head():
            refuse(layer, f"reading the output of a [{layer.section}]", " Route from the layer before it instead.")
    refuse(layer, f"this [{layer.section}]")


def _window(window: Window, source: Shape, output: Shape) -> dict[str, Any]:
    after = [
        max(0, (output[1 + axis] - 1) * step - before + (size - 1) * window.dilation + 1 - source[1 + axis])
        for axis, (size, step, before) in enumerate(zip(window.size, window.stride, window.before, strict=True))
    ]
    return {"kernel_shape": window.size, "strides": window.stride, "pads": [*window.before, *after]}


def _convolution(graph: Graph, layer: layers.Convolution, source: Value, weights: Weights) -> str:
    parameters, x = weights[layer.index], source.name
    filters = folding.fold(parameters.kernel, parameters)
    if layer.xnor:
        x, filters = graph.op("Where", graph.op("Greater", x, 0.0), 2.0, 0.0), folding.binarize(filters)
    settings = _window(layer.window, source.shape, layer.blur.source if layer.blur else layer.shape)
    return graph.op("Conv", x, *filters, group=layer.groups, dilations=[layer.window.dilation] * 2, **settings)


def _pool(graph: Graph, layer: layers.Pool, source: Value) -> str:
    settings = _window(layer.window, source.shape, layer.blur.source if layer.blur else layer.shape)
    if any(pad >= size for pad, size in zip(settings["pads"], layer.window.size * 2, strict=True)):
        refuse(layer, "a pool whose padding is as large as its window")
    return graph.op("MaxPool" if layer.kind == "max" else "AveragePool", source.name, **settings)


def _part(graph: Graph, value: Value, index: int, parts: int) -> str:
    size = value.shape.channels // parts
    return value.name if parts == 1 else graph.slice(value.name, 1, index * size, (index + 1) * size)


def _shortcut(graph: Graph, layer: layers.Shortcut, inputs: list[Value], weights: Weights) -> str:
    terms = [_fitted(graph, value, layer.shape) for value in inputs]
    if layer.weighting:
        factors = shortcut_factors(layer, weights[layer.index])
        terms = [graph.op("Mul", term, factor[:, None, None]) for term, factor in zip(terms, factors, strict=True)]
    total = terms[0]
    for term in terms[1:]:
        total = graph.op("Add", total, term)
    return total


def _fitted(graph: Graph, value: Value, shape: Shape) -> str:
    """A larger source gives every r-th pixel, a smaller one goes to every r-th pixel, and missing channels are 0."""
    x, (channels, height, width) = value
    if channels > shape.channels or width > shape.width:
        step = max(1, width // shape.width)
        x = graph.op("Slice", x, [0, 0, 0], [shape.channels, height, width], [1, 2, 3], [1, step, step])
    if channels < shape.channels:
        x = graph.op("Pad", x, [0, 0, 0, 0, 0, shape.channels - channels, 0, 0])
    if (step := shape.width // width) > 1:
        corners = np.zeros(shape[1:])
        corners[::step, ::step] = 1
        x = graph.op("Mul", _repeated(graph, x, step), corners)
    return x


def _repeated(graph: Graph, x: str, times: int) -> str:
    modes: dict[str, Any] = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return graph.op("Resize", x, "", [1.0, 1.0, times, times], **modes)


def _upsample(graph: Graph, layer: layers.Upsample, x: str) -> str:
    if layer.reverse:
        block = [layer.stride] * 2
        x, scale = graph.op("AveragePool", x, kernel_shape=block, strides=block), layer.scale * layer.stride**2
    else:
        x, scale = _repeated(graph, x, layer.stride), layer.scale
    return x if scale == 1 else graph.op("Mul", x, float(scale))


def _reorg(graph: Graph, layer: layers.Reorg, source: Value) -> str:
    (x, (channels, height, width)), stride = source, layer.stride
    if layer.kind == "depth_to_space":
        return graph.op("DepthToSpace", x, blocksize=stride)
    if layer.kind == "yolov2":  # it takes the same values for a map of another shape
        x = graph.reshape(x, channels // stride**2, height * stride, width * stride)
    return graph.reshape(graph.op("SpaceToDepth", x, blocksize=stride), *layer.shape)
