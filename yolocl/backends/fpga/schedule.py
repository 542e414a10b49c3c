"""Turns a network into steps over one arena. It needs neither weights nor a device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from yolocl.backends.fpga.design import POOL_SIZE, Design
from yolocl.backends.fpga.steps import POINT, FpgaStep, GatherStep, HostStep, Pass
from yolocl.graph import layers, reference
from yolocl.graph.layers import INPUT, Layer, Shape, Window
from yolocl.graph.network import Network
from yolocl.plan.memory import allocate
from yolocl.plan.stages import Tensor
from yolocl.plan.target import Target, round_up
from yolocl.quantization.roles import Datapath, WeightedSum, layers_behind, shortcut_operand, sums_of
from yolocl.quantization.scales import map_name, sums_name


@dataclass(frozen=True)
class FpgaSchedule:
    steps: list[FpgaStep]
    input: Tensor
    outputs: list[Tensor]
    size: int  # of the arena, in values


def make_schedule(
    network: Network, wanted: Sequence[int], design: Design, datapath: Datapath | None = None
) -> FpgaSchedule:
    """`datapath` is a calibration's. Without one, all that the design can run is on the chip."""
    datapath = datapath or Datapath(tables=True)
    scheduler = _Scheduler(
        network, wanted, Target(vector=design.vec_size), replace(datapath, tables=datapath.tables and design.tables)
    )
    for layer in layers_behind(network, wanted):
        scheduler.add(layer)
    source, outputs = scheduler.tensors[INPUT], [scheduler.tensors[index] for index in wanted]
    return FpgaSchedule(
        scheduler.steps, source, outputs, allocate([*scheduler.steps], source, outputs, scheduler.target)
    )


class _Scheduler:
    def __init__(self, network: Network, wanted: Sequence[int], target: Target, datapath: Datapath) -> None:
        self.network, self.target, self.datapath = network, target, datapath
        self.steps: list[FpgaStep] = []
        self.tensors = {INPUT: target.tensor(network.input_shape)}
        self._readers = Counter([*wanted, *(i for layer in layers_behind(network, wanted) for i in layer.inputs)])
        self._from_host = {self.tensors[INPUT]}
        self._layer = INPUT

    def add(self, layer: Layer) -> None:
        self._layer = layer.index
        self.tensors[layer.index] = self._output(layer, [self.tensors[index] for index in layer.inputs])

    def _output(self, layer: Layer, inputs: list[Tensor]) -> Tensor:
        role, source = self.datapath.role(self.network, layer), inputs[0]
        if role == "alias":
            return source
        if role == "host":
            return self._on_host(layer, list(zip(inputs, map(map_name, layer.inputs), strict=True)))
        if sums := sums_of(self.network, layer):
            return self._weighted(layer, sums, inputs)
        if isinstance(layer, layers.Route):
            return self._route(layer, inputs)
        if isinstance(layer, layers.Pool):
            step = self._open_pass(layer)
            for window, shape in _small_pools(layer.window, source.shape, layer.shape):
                step = step or self._copy(source)
                source = step.output = self.target.tensor(shape)
                step.pool, step = window, None
            return source
        if isinstance(layer, layers.Upsample):
            step = self._open_pass(layer) or self._copy(source)
            step.repeat, step.output = layer.stride, self.target.tensor(layer.shape)
            return step.output
        return self._gather(source, self.target.tensor(layer.shape), lambda x: reference.run_layer(layer, [x]))

    def _open_pass(self, layer: Layer) -> Pass | None:
        """The convolution just before, if only this layer reads it, so that they can be one pass."""
        last, source = self.steps[-1] if self.steps else None, layer.inputs[0]
        if not isinstance(last, Pass) or last.layer != source or last.output is not self.tensors[source]:
            return None
        return last if last.weighted and last.repeat == 1 and self._readers[source] == 1 else None

    def _weighted(self, layer: Layer, sums: WeightedSum, inputs: list[Tensor]) -> Tensor:
        stacked = isinstance(layer, layers.Shortcut)
        source, output = self._stack(inputs, layer.shape) if stacked else inputs[0], self.target.tensor(layer.shape)
        step = Pass(layer=layer.index, source=source, output=output, sums=sums, stacked=stacked, repeat=sums.repeat)
        step.looks_up = self.datapath.looks_up(sums)
        self.steps.append(step)
        if sums.curve and not step.looks_up:
            return self._on_host(layer, [(output, sums_name(layer.index, sums))], sums.curve)
        return output

    def _stack(self, operands: list[Tensor], shape: Shape) -> Tensor:
        span = round_up(shape.channels, self.target.vector)
        stack = self.target.tensor(shape._replace(channels=span * len(operands)))
        for place, operand in enumerate(operands):
            if operand.shape == shape:
                self._place(operand, stack, place * span)
            else:
                view = Tensor(shape, span, stack, place * span)
                self._gather(operand, view, partial(shortcut_operand, shape=shape, outside=-1))
        return stack

    def _route(self, layer: layers.Route, parts: list[Tensor]) -> Tensor:
        if layer.groups > 1:
            parts = [self._slice(part, part.shape.channels // layer.groups, layer.group_id) for part in parts]
        if len(parts) == 1:
            return parts[0]
        whole, first = self.target.tensor(layer.shape), 0
        for part in parts:  # in order, since a pass may write up to the end of its last vector
            self._place(part, whole, first)
            first += part.shape.channels
        return whole

    def _slice(self, source: Tensor, channels: int, index: int) -> Tensor:
        part, first = self.target.tensor(source.shape._replace(channels=channels)), channels * index
        if first % self.target.vector:
            return self._gather(source, part, lambda x: x[first : first + channels])
        part.parent, part.first = source, first
        return part

    def _place(self, part: Tensor, whole: Tensor, first: int) -> None:
        """Make `part` a run of the channels of `whole`: by having it written there if possible, or else by a copy."""
        view = Tensor(part.shape, part.span, whole, first)
        if first % self.target.vector:
            self._gather(part, view, lambda x: x)
        elif part.parent is None and part not in self._from_host:
            part.parent, part.first = whole, first
        else:
            self._copy(part).output = view

    def _copy(self, source: Tensor) -> Pass:
        """A pass that changes nothing. The caller sets its output."""
        identity = WeightedSum(source.shape, POINT, source.shape.channels)
        self.steps.append(step := Pass(layer=self._layer, source=source, output=source, sums=identity, weighted=False))
        return step

    def _gather(self, source: Tensor, output: Tensor, arrange: Callable[[NDArray[Any]], NDArray[Any]]) -> Tensor:
        self.steps.append(GatherStep(layer=self._layer, source=source, output=output, arrange=arrange))
        return output

    def _on_host(self, layer: Layer, inputs: list[tuple[Tensor, str]], activation: str | None = None) -> Tensor:
        output = self.target.tensor(layer.shape)
        self._from_host.add(output)
        step = HostStep(layer=layer.index, inputs=inputs, output=output, section=layer.section, activation=activation)
        self.steps.append(step)
        return output


def _small_pools(window: Window, source: Shape, output: Shape) -> Iterator[tuple[Window, Shape]]:
    """Pools that fit the circuit and together are this one: a maximum over 5 is a maximum over 3, taken twice."""
    (height, width), (top, left) = window.size, window.before
    while max(height, width) > POOL_SIZE:
        down, across = min(height, POOL_SIZE) - 1, min(width, POOL_SIZE) - 1
        above, beside = min(top, down), min(left, across)
        source = Shape(source.channels, source.height + above, source.width + beside)
        yield Window((down + 1, across + 1), before=(above, beside)), source
        height, width, top, left = height - down, width - across, top - above, left - beside
    yield Window((height, width), window.stride, (top, left)), output
