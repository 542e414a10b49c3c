"""Finds the runs of stages that a backend can carry out as one, without writing the tensors between them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from yolocl.graph.layers import Window
from yolocl.plan.planner import Plan
from yolocl.plan.stages import Add, Conv, Copy, Depthwise, Multiply, Reduce, Stage

LONGEST_BLOCK = 5  # stages

Bound = TypeVar("Bound")


class Separable(NamedTuple):
    """A depthwise convolution and its 1x1 neighbours. With both of them, it is an inverted residual block."""

    expansion: Conv | None
    depthwise: Depthwise
    projection: Conv


class SqueezeExcitation(NamedTuple):
    """Channels that are scaled by a function of their means. The depthwise stage's output is still written."""

    depthwise: Depthwise | None
    pool: Reduce
    hidden: Conv
    gate: Conv
    scale: Multiply


class ActivatedSum(NamedTuple):
    add: Add
    activation: Copy


Block = Separable | SqueezeExcitation | ActivatedSum


def stages_of(block: Block) -> list[Stage]:
    return [stage for stage in block if stage]


class BlockFinder:
    def __init__(self, plan: Plan, vector: int) -> None:
        self._vector = vector
        self._private = plan.private_tensors()

    def partition(self, stages: Iterable[Stage], bind: Callable[[Block], Bound | None]) -> Iterator[Bound | Stage]:
        """In order, what `bind` makes of each block, and the stages of none. It gives None to leave a block apart."""
        waiting = list(stages)
        while waiting:
            block = self.at_start(waiting)
            if block and (bound := bind(block)):
                yield bound
                del waiting[: len(stages_of(block))]
            else:
                yield waiting.pop(0)

    def at_start(self, stages: Sequence[Stage]) -> Block | None:
        """The block that these stages begin with."""
        match stages[:LONGEST_BLOCK]:
            case [Conv() as expansion, Depthwise() as depthwise, Conv() as projection, *_]:
                expands = _is_pointwise(expansion) and not expansion.residual and self._feeds(expansion, depthwise)
                if expands and self.at_start([depthwise, projection]):
                    return Separable(expansion, depthwise, projection)
            case [Depthwise() as depthwise, Conv() as projection, *_]:
                if _is_pointwise(projection) and self._feeds(depthwise, projection):
                    return Separable(None, depthwise, projection)
            case [Depthwise() as depthwise, Reduce() as pool, *rest] if pool.source is depthwise.output:
                if isinstance(block := self.at_start([pool, *rest]), SqueezeExcitation):
                    return block._replace(depthwise=depthwise)
            case [Reduce() as pool, Conv() as hidden, Conv() as gate, Multiply() as scale, *_]:
                connected = all(_is_pointwise(conv) and not conv.residual for conv in (hidden, gate))
                chained = self._feeds(pool, hidden) and self._feeds(hidden, gate) and scale.other in self._private
                scales = scale.other is gate.output and scale.source is pool.source and gate.shape == pool.output.shape
                if _is_global_mean(pool) and connected and chained and scales:
                    return SqueezeExcitation(None, pool, hidden, gate, scale)
            case [Add() as add, Copy() as copy, *_] if self._feeds(add, copy):
                alike = (copy.output.shape, copy.output.span) == (add.output.shape, add.output.span)
                aligned = copy.output.offset % self._vector == 0
                if alike and aligned and (copy.scale, copy.shift) == (1, 0):
                    return ActivatedSum(add, copy)
        return None

    def _feeds(self, writer: Stage, reader: Conv | Depthwise | Copy) -> bool:
        """Whether the one's only result is the other's source, and of use to nothing else."""
        return writer.writes == [reader.source] and reader.source in self._private


def _is_pointwise(conv: Conv) -> bool:
    """A dense 1x1 convolution that does not resample."""
    same_size = conv.shape[1:] == conv.source.shape[1:]
    return same_size and conv.window == Window((1, 1)) and conv.groups == 1 and conv.writes == [conv.output]


def _is_global_mean(pool: Reduce) -> bool:
    whole = pool.window.size == pool.source.shape[1:] and pool.window.before == (0, 0)
    return pool.kind == "mean" and whole and pool.output.shape.pixels == 1
