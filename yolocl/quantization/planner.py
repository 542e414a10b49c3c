"""From a network and its quantization to a plan in which tensors of bytes and of floats share one arena of floats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from yolocl.graph import folding, layers
from yolocl.graph.folding import Filters
from yolocl.graph.layers import INPUT, Layer, Shape, Window
from yolocl.graph.network import Network, Weights
from yolocl.plan.fusion import fuse
from yolocl.plan.lowering import Lowering
from yolocl.plan.memory import allocate, resolve_routes
from yolocl.plan.planner import Plan
from yolocl.plan.stages import Concat, Conv, Copy, Gather, Stage, Tensor
from yolocl.plan.target import NARROW_SPAN, Target
from yolocl.quantization.roles import WeightedSum, filters_of, layers_behind, shortcut_operand, sums_of
from yolocl.quantization.scales import Int8Filters, Quantization, map_name, sums_name
from yolocl.quantization.stages import BYTES, Dequantize, Int8Conv, Int8Depthwise, Quantize

_SLACK = 128  # floats at the arena's end, into which a kernel may read


def make_int8_plan(
    network: Network, weights: Weights, wanted: Sequence[int], target: Target, quantization: Quantization
) -> Plan:
    """The input and the outputs are floats. A layer can have a tensor of each kind, and `Plan.layers` lists both."""
    planner = _Planner(network, weights, wanted, target, quantization)
    for layer in layers_behind(network, wanted):
        planner.add(layer)
    source, outputs = planner.as_floats(INPUT), {index: planner.as_floats(index) for index in wanted}
    kept = set(outputs.values())
    stages = fuse(planner.stages, kept, target)
    for image in (tensor for tensor, index in planner.layers.items() if index == INPUT):
        readers = [stage for stage in stages if image in stage.reads]
        if image.shape.channels <= NARROW_SPAN and all(_reads_narrow(stage, image, target) for stage in readers):
            image.span = min(image.span, NARROW_SPAN)
    stages = resolve_routes(stages, source, target)
    return Plan(stages, source, outputs, planner.layers, allocate(stages, source, kept, target) + _SLACK)


def _reads_narrow(stage: Stage, image: Tensor, target: Target) -> bool:
    plain = isinstance(stage, Conv) and stage.residual is not image and target.reads_narrow(stage)
    return plain or isinstance(stage, Quantize)


class _Planner:
    def __init__(
        self, network: Network, weights: Weights, wanted: Sequence[int], target: Target, quantization: Quantization
    ) -> None:
        self.network, self.weights, self.target, self.quantization = network, weights, target, quantization
        self.stages: list[Stage] = []
        self._floats = {INPUT: target.tensor(network.input_shape)}
        self._bytes: dict[int, Tensor] = {}
        self._origins = {INPUT: INPUT}  # an alias's is the layer that it stands for
        read = list(wanted)
        for layer in layers_behind(network, wanted):
            alias = quantization.datapath.role(network, layer) == "alias"
            self._origins[layer.index] = self._origins[layer.inputs[0]] if alias else layer.index
            read += () if alias else layer.inputs
        self._readers = Counter(self._origins[index] for index in read)

    @property
    def layers(self) -> dict[Tensor, int]:
        return {tensor: index for tensors in (self._floats, self._bytes) for index, tensor in reversed(tensors.items())}

    def as_floats(self, index: int) -> Tensor:
        index = self._origins[index]
        if index not in self._floats:
            self._floats[index] = self._convert(Dequantize, self._bytes[index], index, map_name(index))
        return self._floats[index]

    def as_bytes(self, index: int) -> Tensor:
        index = self._origins[index]
        if index not in self._bytes:
            self._bytes[index] = self._convert(Quantize, self._floats[index], index, map_name(index))
        return self._bytes[index]

    def add(self, layer: Layer) -> None:
        role = self.quantization.datapath.role(self.network, layer)
        if role == "host":
            inputs = list(map(self.as_floats, layer.inputs))
            self._floats[layer.index] = self._lower(layer, 1, lambda lowering: lowering.run(inputs))
        elif role == "move":
            inputs = list(map(self.as_bytes, layer.inputs))
            self._bytes[layer.index] = self._lower(layer, BYTES, lambda lowering: lowering.run(inputs))
        elif role == "sums" and (sums := sums_of(self.network, layer)):
            inputs = list(map(self.as_bytes, layer.inputs))
            result = self._fused_shortcut(layer, sums, inputs) or self._weighted(layer, sums, inputs)
            if sums.curve and not self.quantization.datapath.looks_up(sums):
                wide = self._convert(Dequantize, result, layer.index, sums_name(layer.index, sums))
                self._floats[layer.index] = self._lower(layer, 1, lambda floats: floats.activate(wide, sums.activation))
            else:
                self._bytes[layer.index] = result

    def _lower(self, layer: Layer, packing: int, work: Callable[[Lowering], Tensor]) -> Tensor:
        lowering = Lowering(layer, self.weights, self.target, packing)
        result = work(lowering)
        self.stages += lowering.found
        lowering.found.clear()  # its stages refer to it, and a cycle would keep the weights after `close`
        return result

    def _emit(self, kind: Callable[..., Stage], layer: int, result: Shape, /, **settings: object) -> Tensor:
        output = self.target.tensor(result, 1 if kind is Dequantize else BYTES)
        self.stages.append(kind(layer=max(layer, 0), output=output, **settings))
        return output

    def _convert(self, kind: Callable[..., Stage], source: Tensor, layer: int, name: str) -> Tensor:
        return self._emit(kind, layer, source.shape, source=source, scales=self.quantization.scales(name))

    def _fused_shortcut(self, layer: Layer, sums: WeightedSum, inputs: list[Tensor]) -> Tensor | None:
        conv = self.stages[-1]
        if (
            isinstance(layer, layers.Shortcut)
            and [tensor.shape for tensor in inputs] == [layer.shape] * 2
            and sums.curve is None
            and isinstance(conv, Int8Conv)
            and conv.output is inputs[0]
            and conv.residual is None
            and self._readers[self._origins[layer.inputs[0]]] == 1
        ):
            conv.residual, conv.shortcut = inputs[1], partial(self.quantization.filters, layer, sums)
            conv.output = self.target.tensor(layer.shape, BYTES)
            return conv.output
        return None

    def _weighted(self, layer: Layer, sums: WeightedSum, inputs: list[Tensor]) -> Tensor:
        quantization, source, window, groups = self.quantization, inputs[0], sums.window, sums.groups
        depthwise = groups == source.shape.channels == sums.shape.channels
        if isinstance(layer, layers.Shortcut):
            source, window = self._side_by_side(layer, inputs), Window((1, 1))
        elif not depthwise:
            groups = folding.aligned_groups(groups, source.shape.channels, sums.shape.channels, self.target.vector)
        result = self._emit(
            Int8Depthwise if depthwise else Int8Conv,
            layer.index,
            sums.shape,
            source=source,
            shape=sums.shape,
            window=window,
            groups=groups,
            filters=partial(filters_of, layer, sums, self.weights),
            integers=partial(_regrouped, quantization, layer, sums, groups),
            table=partial(quantization.table, layer, sums) if quantization.datapath.looks_up(sums) else None,
        )
        return result if sums.repeat == 1 else self._emit(Copy, layer.index, layer.shape, source=result)

    def _side_by_side(self, layer: Layer, operands: list[Tensor]) -> Tensor:
        shape = layer.shape
        parts = [
            operand
            if operand.shape == shape
            else self._emit(Gather, layer.index, shape, source=operand, table=partial(_laid_over, operand.shape, shape))
            for operand in operands
        ]
        return self._emit(Concat, layer.index, shape._replace(channels=shape.channels * len(parts)), parts=parts)


def _laid_over(source: Shape, shape: Shape) -> NDArray[np.int32]:
    return shortcut_operand(np.arange(source.size, dtype=np.int32).reshape(source), shape, -1)


def _regrouped(quantization: Quantization, layer: Layer, sums: WeightedSum, groups: int) -> Int8Filters:
    filters = quantization.filters(layer, sums)
    if groups == sums.groups:
        return filters
    split = filters.kernel.astype(np.float32).reshape(sums.groups, -1, *filters.kernel.shape[1:])
    merged = folding.merge_groups(Filters(split, np.zeros(0, np.float32)), sums.groups // groups)
    return filters._replace(kernel=merged.kernel.astype(np.int8))
