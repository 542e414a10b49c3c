"""The NumPy definition of a network in int8. Every device matches it bit for bit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.graph import reference, windows
from yolocl.graph.activations import ACTIVATIONS
from yolocl.graph.layers import INPUT, Layer, Pool, Shortcut
from yolocl.graph.network import Floats, Network, Weights
from yolocl.quantization.roles import WeightedSum, layers_behind, shortcut_operand, sums_of
from yolocl.quantization.scales import INT8_MAX, Int8Filters, Int8s, Quantization, map_name, sums_name

Maps = dict[int, NDArray[Any]]  # by layer: float32 if the host made it, and otherwise int8


class Int8Reference:
    def __init__(self, network: Network, weights: Weights, quantization: Quantization, wanted: Sequence[int]) -> None:
        self._network, self._weights, self._quantization, self._wanted = network, weights, quantization, wanted
        self.layers = layers_behind(network, wanted)
        self._filters = {
            layer.index: quantization.filters(layer, sums)
            for layer in self.layers
            if (sums := sums_of(network, layer)) and quantization.datapath.role(network, layer) == "sums"
        }

    def run(self, image: Floats) -> list[Floats]:
        """The wanted layers' [C, H, W] outputs, scaled back to float32."""
        maps: Maps = {INPUT: image}
        for layer in self.layers:
            maps[layer.index] = self.run_layer(layer, maps)
        return [self.floats(maps, index) for index in self._wanted]

    def run_layer(self, layer: Layer, maps: Maps) -> NDArray[Any]:
        role = self._quantization.datapath.role(self._network, layer)
        if role == "alias":
            return maps[layer.inputs[0]]
        if role == "host":
            floats = [self.floats(maps, index) for index in layer.inputs]
            return reference.run_layer(layer, floats, self._weights.get(layer.index))
        inputs = [self.int8s(maps, index) for index in layer.inputs]
        sums = sums_of(self._network, layer)
        if sums is None:  # a pool pads with minus infinity, which takes floats
            exact = [x.astype(np.float32) for x in inputs] if isinstance(layer, Pool) else inputs
            return reference.run_layer(layer, exact).astype(np.int8)
        filters = self._filters[layer.index]
        result = _rescale(_totals(layer, sums, inputs, filters.kernel), filters)
        if self._quantization.datapath.looks_up(sums):
            return self._quantization.look_up(layer, sums, result)
        if sums.curve:
            return ACTIVATIONS[sums.curve](self._quantization.to_floats(result, sums_name(layer.index, sums)))
        return result.repeat(sums.repeat, axis=1).repeat(sums.repeat, axis=2)

    def floats(self, maps: Maps, index: int) -> Floats:
        x = maps[index]
        return self._quantization.to_floats(x, map_name(index)) if x.dtype == np.int8 else x

    def int8s(self, maps: Maps, index: int) -> Int8s:
        x = maps[index]
        return x if x.dtype == np.int8 else self._quantization.to_int8(x, map_name(index))


def _totals(layer: Layer, sums: WeightedSum, inputs: list[Int8s], kernel: Int8s) -> NDArray[np.int64]:
    if isinstance(layer, Shortcut):
        operands = np.stack([shortcut_operand(x, sums.shape, 0) for x in inputs], axis=1)
        return np.asarray((operands * kernel.astype(np.int64).reshape(*operands.shape[:2], 1, 1)).sum(axis=1))
    # float64 holds these sums exactly, and has a fast matrix product.
    patches = windows.patches(inputs[0].astype(np.float32), sums.window, sums.shape, 0.0)
    columns = np.ascontiguousarray(patches, np.float64).reshape(sums.groups, -1, sums.shape.pixels)
    matrices = kernel.astype(np.float64).reshape(sums.groups, -1, columns.shape[1])
    return np.asarray(matrices @ columns, np.int64).reshape(sums.shape)


def _rescale(totals: NDArray[np.int64], filters: Int8Filters) -> Int8s:
    bias, gain, negative_gain, shift = (values.astype(np.int64)[:, None, None] for values in filters[1:])
    totals = totals + bias
    scaled = totals * np.where(totals < 0, negative_gain, gain)
    return np.asarray(np.clip((scaled + (1 << shift >> 1)) >> shift, -INT8_MAX, INT8_MAX), np.int8)
