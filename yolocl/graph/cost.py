"""What a layer costs: its trained values and its arithmetic."""

from __future__ import annotations

import math
from typing import NamedTuple

from yolocl.graph.layers import (
    BatchNorm,
    ChannelMax,
    Connected,
    Convolution,
    Layer,
    Local,
    Pool,
    Product,
    Shortcut,
)
from yolocl.graph.network import Network


class ParameterShapes(NamedTuple):
    """The shapes of a layer's `Parameters`. An empty array has the shape (0,)."""

    kernel: tuple[int, ...]
    bias: tuple[int, ...]
    norm: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.kernel) + math.prod(self.bias) * (4 if self.norm else 1)


def parameter_shapes(network: Network, layer: Layer) -> ParameterShapes | None:
    """None for a layer without trained values."""
    source = network.shape_of(layer.inputs[0])
    channels, height, width = layer.shape
    match layer:
        case Convolution():
            kernel = (channels, source.channels // layer.groups, *layer.window.size)
            return ParameterShapes(kernel, (channels,), layer.batch_norm)
        case Connected():
            return ParameterShapes((channels, source.size), (channels,), layer.batch_norm)
        case Local():
            return ParameterShapes((height, width, channels, source.channels, *layer.window.size), tuple(layer.shape))
        case BatchNorm():
            return ParameterShapes((0,), (channels,), norm=True)
        case Shortcut() if layer.weighting:
            return ParameterShapes((len(layer.inputs), channels if layer.weighting == "per_channel" else 1), (0,))
    return None


def parameter_count(network: Network, layer: Layer) -> int:
    """All trained values, with batch norm's statistics."""
    shapes = parameter_shapes(network, layer)
    return shapes.size if shapes else 0


def flops(network: Network, layer: Layer) -> int:
    """Operations for one image. A multiply-add counts as two; biases, activations and copies count as none."""
    source = network.shape_of(layer.inputs[0])
    outputs, blurring = layer.shape.size, 0
    if isinstance(layer, Convolution | Pool) and layer.blur:
        outputs, blurring = layer.blur.source.size, 2 * layer.blur.window.taps * layer.shape.size
    match layer:
        case Convolution():
            return 2 * outputs * layer.window.taps * (source.channels // layer.groups) + blurring
        case Local():
            return 2 * outputs * layer.window.taps * source.channels
        case Connected():
            return 2 * outputs * source.size
        case Pool():
            return outputs * layer.window.taps + blurring
        case ChannelMax():
            return source.size
        case BatchNorm():
            return 2 * outputs
        case Shortcut() | Product():
            return outputs * (len(layer.inputs) - 1)
    return 0
