"""What each layer is to a datapath with only weighted sums, a slope, a maximum and moves: the FPGA's, and int8's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.graph import layers, reference
from yolocl.graph.folding import Filters, fold
from yolocl.graph.layers import Layer, Shape, Window
from yolocl.graph.network import Network, Weights
from yolocl.plan.activations import SLOPES

# An alias is its input. A move only picks and places values, so it keeps their int8 scales. A layer of the host works
# in float32: in NumPy beside an FPGA, and in the float32 kernels on any other device.
Role = Literal["alias", "move", "sums", "host"]


class WeightedSum(NamedTuple):
    """A layer as a convolution. A shortcut's window has a row for each of its inputs."""

    shape: Shape  # before `repeat`
    window: Window
    groups: int
    activation: str = "linear"
    repeat: int = 1

    @property
    def slope(self) -> float:
        """What is applied to the sums before they are rounded: nothing, if the activation is a curve."""
        return SLOPES["linear" if self.curve else self.activation]

    @property
    def curve(self) -> str | None:
        """The activation, if it is more than a slope."""
        return None if self.activation in SLOPES else self.activation

    @property
    def fits_table(self) -> bool:
        """Whether the activation is a curve that takes each value alone."""
        return self.curve is not None and not self.curve.startswith("normalize_channels")


@dataclass(frozen=True)
class Datapath:
    """How much of a network runs in int8."""

    tables: bool = False  # whether curves are looked up in int8. Otherwise they are computed in float32
    float_layers: frozenset[int] = frozenset()

    def role(self, network: Network, layer: Layer) -> Role:
        role = role_of(network, layer)
        return "host" if layer.index in self.float_layers and role != "alias" else role

    def looks_up(self, sums: WeightedSum) -> bool:
        return self.tables and sums.fits_table


def role_of(network: Network, layer: Layer) -> Role:
    match layer:
        case layers.Identity() | layers.Route(inputs=(_,), groups=1):
            return "alias"
        case layers.Route() | layers.Reorg() | layers.Upsample(reverse=False, scale=1):
            return "move"
        case layers.Pool(kind="max", blur=None) if _touches_map(layer, network.shape_of(layer.inputs[0])):
            return "move"
    return "sums" if sums_of(network, layer) else "host"


def sums_of(network: Network, layer: Layer) -> WeightedSum | None:
    source = network.shape_of(layer.inputs[0])
    match layer:
        case layers.Convolution(xnor=False, blur=None):
            return WeightedSum(layer.shape, layer.window, layer.groups, layer.activation)
        case layers.Connected():
            return WeightedSum(layer.shape, Window((source.height, source.width)), 1, layer.activation)
        case layers.Shortcut():
            return WeightedSum(layer.shape, Window((len(layer.inputs), 1)), source.channels, layer.activation)
        case layers.Upsample(reverse=True):
            block = (layer.stride, layer.stride)
            return WeightedSum(layer.shape, Window(block, block), source.channels)
        case layers.Upsample() if layer.scale != 1:
            return WeightedSum(source, Window((1, 1)), source.channels, repeat=layer.stride)
    return None


def filters_of(layer: Layer, sums: WeightedSum, weights: Weights) -> Filters:
    count, parameters = sums.shape.channels, weights.get(layer.index)
    shape, no_bias = (count, -1, *sums.window.size), np.zeros(count, np.float32)
    if isinstance(layer, layers.Shortcut):
        return Filters(reference.shortcut_factors(layer, parameters).T.reshape(shape), no_bias)
    if isinstance(layer, layers.Upsample):
        return Filters(np.full((count, 1, *sums.window.size), layer.scale, np.float32), no_bias)
    assert parameters is not None
    return fold(parameters.kernel.reshape(shape), parameters)


def shortcut_operand(x: NDArray[Any], shape: Shape, outside: int) -> NDArray[Any]:
    """An input of a shortcut, laid over the output's shape."""
    result = np.full(shape, outside, x.dtype)
    shared, read, write = min(len(x), shape.channels), x.shape[2] // shape.width or 1, shape.width // x.shape[2] or 1
    result[:shared, ::write, ::write] = x[:shared, ::read, ::read]
    return result


def layers_behind(network: Network, wanted: Sequence[int]) -> list[Layer]:
    """The layers that must run to give `wanted`, in order."""
    needed = set(wanted)
    for layer in reversed(network.layers):
        if layer.index in needed:
            needed.update(layer.inputs)
    return [layer for layer in network.layers if layer.index in needed]


def _touches_map(pool: layers.Pool, source: Shape) -> bool:
    """Whether every window holds a pixel, and not only padding."""
    axes = zip(*pool.window[:3], pool.shape[1:], source[1:], strict=True)
    return all(before < size and (count - 1) * stride - before < side for size, stride, before, count, side in axes)
