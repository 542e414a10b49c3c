"""The int8 arithmetic that the FPGA and its NumPy reference share.

A value is an integer from -127 to 127 times its channel's scale. The scales of a layer's input are folded into its
weights, which are then scaled for each filter. So a route or a pool never has to rescale anything.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.graph import layers
from yolocl.graph.layers import INPUT, Layer
from yolocl.graph.network import Floats, Network, Weights
from yolocl.quantization.roles import WeightedSum, filters_of, role_of, sums_of

Int8s = NDArray[np.int8]
Ranges = Mapping[str, Floats]  # by feature map: for each channel, the value that 127 stands for

INT8_MAX = 127
_MAX_BIAS = 1 << 30  # leaves the other half of an int32 to the sum of the largest window
_GAIN_BITS, _MAX_SHIFT = 15, 62


class Int8Filters(NamedTuple):
    """result = (total * gain) >> shift, rounded half up, where total = sum + bias. Below zero, the gain differs."""

    kernel: Int8s  # [filters, channels / groups, kh, kw]
    bias: NDArray[np.int32]
    gain: NDArray[np.int32]
    negative_gain: NDArray[np.int32]
    shift: NDArray[np.int32]


def map_name(layer: int) -> str:
    return "input" if layer == INPUT else str(layer)


def sums_name(layer: int, sums: WeightedSum) -> str:
    """The feature map that a layer's sums go to: its output, unless the host has still to activate them."""
    return f"{layer} sums" if sums.host_activation else map_name(layer)


def measured_maps(network: Network) -> dict[str, int]:
    """The feature maps that need a range, with their channels. The others take theirs from their inputs."""
    maps = {map_name(INPUT): network.input_shape.channels}
    for layer in network.layers:
        if sums := sums_of(network, layer):
            maps[sums_name(layer.index, sums)] = layer.shape.channels
        if role_of(network, layer) in ("sums", "host"):
            maps[map_name(layer.index)] = layer.shape.channels
    return maps


class Quantization:
    def __init__(self, network: Network, weights: Weights, ranges: Ranges) -> None:
        self._network, self._weights = network, weights
        self._scales = {name: values / np.float32(INT8_MAX) for name, values in ranges.items()}
        self._level_reorg_inputs()
        for layer in network.layers:
            if role_of(network, layer) in ("alias", "move"):
                self._scales[map_name(layer.index)] = self._moved_scales(layer)

    def to_int8(self, x: Floats, name: str) -> Int8s:
        with np.errstate(over="ignore"):
            steps = np.nan_to_num(np.rint(x / self._scales[name][:, None, None]))
        return np.asarray(np.clip(steps, -INT8_MAX, INT8_MAX), np.int8)

    def to_floats(self, x: Int8s, name: str) -> Floats:
        return np.asarray(x * self._scales[name][:, None, None], np.float32)

    def filters(self, layer: Layer, sums: WeightedSum) -> Int8Filters:
        kernel, bias = filters_of(layer, sums, self._weights)
        kernel = kernel * self._input_scales(layer, sums)
        unit = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)) / INT8_MAX, np.abs(bias) / _MAX_BIAS)
        unit = np.maximum(unit, np.finfo(np.float32).tiny)  # what one step of a filter's sum stands for
        ratio = unit.astype(np.float64) / self._scales[sums_name(layer.index, sums)]
        shift = np.clip(_GAIN_BITS - np.frexp(ratio)[1], 0, _MAX_SHIFT)
        gain = np.minimum(np.ldexp(ratio, shift), (1 << _GAIN_BITS) - 1)
        whole = (np.rint(values).astype(np.int32) for values in (bias / unit, gain, gain * sums.slope, shift))
        return Int8Filters(np.rint(kernel / unit[:, None, None, None]).astype(np.int8), *whole)

    def _input_scales(self, layer: Layer, sums: WeightedSum) -> Floats:
        """Shaped to multiply the layer's kernel."""
        count, inputs = sums.shape.channels, [self._scales[map_name(source)] for source in layer.inputs]
        if isinstance(layer, layers.Shortcut):
            return np.stack([np.pad(scales, (0, count))[:count] for scales in inputs], axis=1)[:, None, :, None]
        return inputs[0].reshape(sums.groups, -1, 1, 1).repeat(count // sums.groups, axis=0)

    def _moved_scales(self, layer: Layer) -> Floats:
        inputs = [self._scales[map_name(source)] for source in layer.inputs]
        if isinstance(layer, layers.Route):
            return np.concatenate([np.split(scales, layer.groups)[layer.group_id] for scales in inputs])
        return np.resize(inputs[0], layer.shape.channels)

    def _level_reorg_inputs(self) -> None:
        """A reorg mixes channels, so all that reaches it must have one scale."""
        origins = {INPUT: {INPUT}}
        mixed: list[set[int]] = []
        for layer in self._network.layers:
            moved = role_of(self._network, layer) in ("alias", "move")
            found = origins[layer.index] = {i for j in layer.inputs for i in origins[j]} if moved else {layer.index}
            if isinstance(layer, layers.Reorg):
                joined = found.union(*(group for group in mixed if group & found))
                mixed = [*(group for group in mixed if not group & found), joined]
        for group in mixed:
            names = [map_name(index) for index in group]
            largest = max(self._scales[name].max() for name in names)
            self._scales |= {name: np.full_like(self._scales[name], largest) for name in names}
