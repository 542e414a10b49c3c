"""The plain NumPy implementation that defines every layer. Each kernel is tested against it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.graph import heads, windows
from yolocl.graph.activations import ACTIVATIONS
from yolocl.graph.layers import (
    INPUT,
    Activation,
    BatchNorm,
    ChannelMax,
    Connected,
    Convolution,
    Crop,
    Identity,
    Layer,
    Local,
    Pool,
    Product,
    Region,
    Reorg,
    Route,
    Shortcut,
    Softmax,
    Upsample,
    Yolo,
    YoloV1,
)
from yolocl.graph.network import BATCH_NORM_EPSILON, Floats, Network, Parameters, Weights


def run(network: Network, weights: Weights, x: Floats, layers: Sequence[int]) -> list[Floats]:
    """The [N, C, H, W] outputs of `layers` for the input `x`. Only the layers that they depend on are run."""
    needed = set(layers)
    last_reader: dict[int, int] = {}
    for layer in reversed(network.layers):
        if layer.index in needed:
            needed.update(layer.inputs)
            for source in layer.inputs:
                last_reader.setdefault(source, layer.index)

    results = [np.empty((len(x), *network.shape_of(index)), np.float32) for index in layers]
    wanted = set(layers)
    for place, image in enumerate(np.asarray(x, np.float32)):
        tensors = {INPUT: image}
        for layer in network.layers:
            if layer.index not in needed:
                continue
            tensors[layer.index] = run_layer(layer, [tensors[i] for i in layer.inputs], weights.get(layer.index))
            for source in set(layer.inputs) - wanted:
                if last_reader[source] == layer.index:
                    del tensors[source]
        for result, index in zip(results, layers, strict=True):
            result[place] = tensors[index]
    return results


def run_layer(layer: Layer, inputs: Sequence[NDArray[Any]], parameters: Parameters | None = None) -> NDArray[Any]:
    """One image's [C, H, W] output, which may be a view of an input. Layers that only move values keep their dtype."""
    with np.errstate(all="ignore"):  # as on a device, an overflow gives infinity and no message
        output = _trained(layer, inputs, parameters) if parameters else _untrained(layer, inputs)
        if isinstance(layer, Convolution | Connected | Local | Shortcut | Product | Activation):
            output = ACTIVATIONS[layer.activation](output)
        if isinstance(layer, Convolution | Pool) and layer.blur:
            output = windows.blur(output, layer.blur.window, layer.shape)
    return output.reshape(layer.shape)


def shortcut_factors(layer: Shortcut, parameters: Parameters | None) -> Floats:
    """[inputs, C]: what each channel of each input is multiplied by."""
    factors = np.ones((len(layer.inputs), layer.shape.channels), np.float32)
    if layer.weighting and parameters:
        raw = parameters.kernel
        positive = np.maximum(raw, 0.001) if layer.normalization == "relu" else np.exp(raw - raw.max(axis=0))
        factors *= positive / (positive.sum(axis=0) + 1e-4)
    return factors


def _trained(layer: Layer, inputs: Sequence[Floats], parameters: Parameters) -> Floats:
    x = inputs[0]
    if isinstance(layer, Shortcut):
        return _shortcut(inputs, shortcut_factors(layer, parameters))
    if isinstance(layer, Local):
        return windows.convolve_locally(x, parameters.kernel, layer.window, layer.shape) + parameters.bias
    gain, offset = _gain_and_offset(parameters)
    match layer:
        case Convolution():
            shape = layer.blur.source if layer.blur else layer.shape
            if layer.xnor:
                folded = parameters.kernel * gain[..., None]
                gain = np.abs(folded).mean(axis=(1, 2, 3)).reshape(gain.shape)
                x = windows.convolve(_signs(x), _signs(folded), layer.window, shape, outside=-1.0)
            else:
                x = windows.convolve(x, parameters.kernel, layer.window, shape)
        case Connected():
            x = (parameters.kernel @ x.reshape(-1)).reshape(layer.shape)
        case _:
            assert isinstance(layer, BatchNorm), f"{layer} takes no parameters"
    return x * gain + offset


def _untrained(layer: Layer, inputs: Sequence[NDArray[Any]]) -> NDArray[Any]:
    x = inputs[0]
    channels, height, width = layer.shape
    match layer:
        case Identity() | Activation():
            return x
        case Pool():
            pool = windows.max_pool if layer.kind == "max" else windows.mean_pool
            return pool(x, layer.window, layer.blur.source if layer.blur else layer.shape)
        case ChannelMax():
            return np.stack([x[group::channels].max(axis=0) for group in range(channels)])
        case Route():
            return np.concatenate([np.split(source, layer.groups)[layer.group_id] for source in inputs])
        case Shortcut() if not layer.weighting:
            return _shortcut(inputs, shortcut_factors(layer, None))
        case Product():
            return np.asarray(x * inputs[1])
        case Upsample() if layer.reverse:
            blocks = x.reshape(channels, height, layer.stride, width, layer.stride)
            return np.asarray(blocks.sum(axis=(2, 4)) * layer.scale)
        case Upsample():
            return np.asarray(x * layer.scale).repeat(layer.stride, axis=1).repeat(layer.stride, axis=2)
        case Reorg():
            return _reorg(layer, x)
        case Crop():
            top, left = (x.shape[1] - height) // 2, (x.shape[2] - width) // 2
            centre = x[:, top : top + height, left : left + width]
            return 2 * centre - 1 if layer.adjust else centre
        case Softmax():
            return heads.softmax(x.reshape(layer.groups, -1) / layer.temperature, layer.tree)
        case Yolo():
            return heads.yolo_fields(layer, x)
        case Region():
            return heads.region_fields(layer, x)
        case YoloV1():
            return heads.detection_fields(layer, x)
    raise AssertionError(f"{layer} needs parameters")


def _gain_and_offset(parameters: Parameters) -> tuple[Floats, Floats]:
    """Batch norm and bias as x * gain + offset, each [C, 1, 1]. Darknet, too, works them out in double."""
    gain, offset = np.ones(parameters.bias.shape), parameters.bias.astype(np.float64)
    if norm := parameters.norm:
        gain = norm.scale / np.sqrt(norm.variance.astype(np.float64) + BATCH_NORM_EPSILON)
        offset = offset - gain * norm.mean
    return gain.astype(np.float32)[:, None, None], offset.astype(np.float32)[:, None, None]


def _signs(x: Floats) -> Floats:
    return np.where(x > 0, np.float32(1), np.float32(-1))


def _shortcut(inputs: Sequence[Floats], factors: Floats) -> Floats:
    """A larger source gives every r-th pixel; a smaller one is added onto every r-th pixel."""
    total = inputs[0] * factors[0, :, None, None]
    for source, factor in zip(inputs[1:], factors[1:], strict=True):
        shared = min(len(source), len(total))
        read, write = max(1, source.shape[2] // total.shape[2]), max(1, total.shape[2] // source.shape[2])
        total[:shared, ::write, ::write] += source[:shared, ::read, ::read] * factor[:shared, None, None]
    return total


def _reorg(layer: Reorg, x: NDArray[Any]) -> NDArray[Any]:
    r = layer.stride
    channels, height, width = x.shape
    if layer.kind == "depth_to_space":
        return x.reshape(r, r, -1, height, width).transpose(2, 3, 0, 4, 1)
    if layer.kind == "space_to_depth":
        return x.reshape(channels, height // r, r, width // r, r).transpose(2, 4, 0, 1, 3)
    return x.reshape(-1, height, r, width, r).transpose(2, 4, 0, 1, 3)
