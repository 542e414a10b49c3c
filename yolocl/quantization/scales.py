"""The int8 arithmetic that all devices and the NumPy reference share.

A value is an integer from -127 to 127 times its channel's scale. The scales of a layer's input are folded into its
weights, which are then scaled for each filter. So a route or a pool never has to rescale anything.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.graph import layers
from yolocl.graph.activations import ACTIVATIONS
from yolocl.graph.layers import INPUT, Layer
from yolocl.graph.network import Floats, Network, Weights
from yolocl.quantization.roles import Datapath, WeightedSum, filters_of, role_of, sums_of

Int8s = NDArray[np.int8]
Ranges = Mapping[str, Floats]  # by feature map: for each channel, the value that 127 stands for

INT8_MAX = 127
# By version. The first leaves half of an int32 to the sum. The second keeps a total exact in float32.
_MAX_BIAS = {1: 1 << 30, 2: 1 << 22}
_MOST_BALANCED = 1 << 18  # weights of a layer. Larger layers are slow to sort, and their inputs are less smooth
_GAIN_BITS, _MAX_SHIFT = 15, 62


@dataclass(frozen=True)
class Calibration:
    ranges: Ranges
    version: int  # of the file, which also fixes how weights and activations are rounded
    means: Mapping[str, Floats] = field(default_factory=dict)  # by feature map: each channel's
    float_layers: frozenset[int] = frozenset()

    @property
    def datapath(self) -> Datapath:
        return Datapath(self.version > 1, self.float_layers)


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
    """The feature map that a layer's sums go to: its output, unless a curve has still to be applied."""
    return f"{layer} sums" if sums.curve else map_name(layer)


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
    def __init__(self, network: Network, weights: Weights, calibration: Calibration) -> None:
        self._network, self._weights, self.calibration = network, weights, calibration
        self.datapath = calibration.datapath
        self._scales = {name: values / np.float32(INT8_MAX) for name, values in calibration.ranges.items()}
        self._level_reorg_inputs()
        for layer in network.layers:
            if role_of(network, layer) in ("alias", "move"):
                self._scales[map_name(layer.index)] = self._moved_scales(layer)

    def scales(self, name: str) -> Floats:
        return self._scales[name]

    def to_int8(self, x: Floats, name: str) -> Int8s:
        with np.errstate(over="ignore"):
            steps = np.nan_to_num(np.rint(x / self._scales[name][:, None, None]))
        return np.asarray(np.clip(steps, -INT8_MAX, INT8_MAX), np.int8)

    def to_floats(self, x: Int8s, name: str) -> Floats:
        return np.asarray(x * self._scales[name][:, None, None], np.float32)

    def filters(self, layer: Layer, sums: WeightedSum) -> Int8Filters:
        kernel, bias = filters_of(layer, sums, self._weights)
        version, input_scales = self.calibration.version, self._along_kernel(layer, sums, self._scales)
        kernel = kernel * input_scales
        largest = np.abs(kernel).max(axis=(1, 2, 3))
        if version > 1 and isinstance(layer, layers.Convolution) and sums.window.taps == 1:
            largest = np.maximum(largest, pair_sums(kernel))  # which lets AVX multiply bytes without saturating
        unit = np.maximum(largest / INT8_MAX, np.abs(bias) / _MAX_BIAS[version])
        unit = np.maximum(unit, np.finfo(np.float32).tiny)  # what one step of a filter's sum stands for
        ratio = unit.astype(np.float64) / self._scales[sums_name(layer.index, sums)]
        shift = np.clip(_GAIN_BITS - np.frexp(ratio)[1], 0, _MAX_SHIFT)
        gain = np.minimum(np.ldexp(ratio, shift), (1 << _GAIN_BITS) - 1)
        gains, bias = [gain, gain * sums.slope], bias / unit
        kernel /= unit[:, None, None, None]
        balanced = version > 1 and isinstance(layer, layers.Convolution) and kernel.size <= _MOST_BALANCED
        rounded = _rounded_in_balance(kernel) if balanced else np.rint(kernel)
        if version > 1:  # with an odd gain, no result in range is a tie, so every way of rounding agrees
            gains = [np.where(values >= 0.5, values // 2 * 2 + 1, 0) for values in gains]
        if map_name(layer.inputs[0]) in self.calibration.means and not isinstance(layer, layers.Shortcut):
            mean_steps = self._along_kernel(layer, sums, self.calibration.means) / input_scales
            lost = np.einsum("fcyx,fc->f", kernel - rounded, mean_steps[:, :, 0, 0], dtype=np.float64)
            bias = bias + lost  # what rounding the weights takes from the average sum
        whole = (np.rint(values).astype(np.int32) for values in (bias, *gains, shift))
        return Int8Filters(rounded.astype(np.int8), *whole)

    def table(self, layer: Layer, sums: WeightedSum) -> Int8s:
        """[channels, 256]: the curve's result for each of the rounded sums, in the order of the unsigned byte."""
        steps = np.arange(256, dtype=np.uint8).view(np.int8)[None, None]
        values = ACTIVATIONS[sums.activation](self.to_floats(steps, sums_name(layer.index, sums)))
        return self.to_int8(values, map_name(layer.index))[:, 0]

    def look_up(self, layer: Layer, sums: WeightedSum, x: Int8s) -> Int8s:
        places = x.view(np.uint8).reshape(len(x), -1)
        return np.take_along_axis(self.table(layer, sums), places, axis=1).reshape(x.shape)

    def _along_kernel(self, layer: Layer, sums: WeightedSum, by_map: Mapping[str, Floats]) -> Floats:
        """A value for each input channel, shaped to multiply the layer's kernel."""
        count, inputs = sums.shape.channels, [by_map[map_name(source)] for source in layer.inputs]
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


def pair_sums(kernel: NDArray[Any]) -> Floats:
    """For each filter, the largest magnitude that the weights of an even channel and the next add up to."""
    sums = np.add(kernel[:, :-1:2], kernel[:, 1::2], dtype=np.float32)
    return np.asarray(np.abs(sums).max(axis=(1, 2, 3), initial=0))


def _rounded_in_balance(kernel: Floats) -> Floats:
    """Each window of one channel keeps its sum, so that its errors cancel on a smooth input."""
    exact = kernel.reshape(*kernel.shape[:2], -1).astype(np.float64)
    lower = np.floor(exact)
    ups = np.rint((exact - lower).sum(axis=2, keepdims=True))  # so many round up: those nearest to doing so
    ranks = np.argsort(np.argsort(lower - exact, axis=2, kind="stable"), axis=2, kind="stable")
    return np.asarray(np.clip(lower + (ranks < ups), -INT8_MAX, INT8_MAX), np.float32).reshape(kernel.shape)
