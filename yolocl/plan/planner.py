"""From a network to a plan: lower, fuse, resolve routes, allocate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from yolocl.graph.layers import INPUT
from yolocl.graph.network import Network, Weights
from yolocl.plan.fusion import fuse
from yolocl.plan.lowering import lower
from yolocl.plan.memory import allocate, resolve_routes
from yolocl.plan.ordering import hoist_side_branches
from yolocl.plan.stages import Conv, Stage, Tensor
from yolocl.plan.target import NARROW_SPAN, Target


@dataclass(frozen=True)
class Plan:
    """Each image of a batch has an arena of its own, `image_stride` elements after the one before."""

    stages: list[Stage]
    input: Tensor
    outputs: dict[int, Tensor]  # by layer
    layers: dict[Tensor, int]  # the first layer whose output each tensor is, for those that are one
    image_stride: int

    def private_tensors(self) -> set[Tensor]:
        """Those that one stage reads and nothing else needs, so that a fused kernel may leave them unwritten."""
        reads = [tensor for stage in self.stages for tensor in stage.reads]
        readers = Counter(tensor.root for tensor in [*self.outputs.values(), *reads])
        return {tensor for tensor in reads if readers[tensor.root] == 1}


def make_plan(network: Network, weights: Weights, wanted: Sequence[int], target: Target) -> Plan:
    """Plan the outputs of the `wanted` layers. `weights` is only read when a stage's filters are asked for."""
    stages, tensors = lower(network, weights, wanted, target)
    source, outputs = tensors[INPUT], {index: tensors[index] for index in wanted}
    kept = set(outputs.values())
    stages = fuse(stages, kept, target)
    readers = [stage for stage in stages if source in stage.reads]
    if source.shape.channels <= NARROW_SPAN and all(_reads_narrow(stage, source, target) for stage in readers):
        source.span = min(source.span, NARROW_SPAN)
    stages = resolve_routes(stages, source, target)
    if target.overlaps_stages:
        stages = hoist_side_branches(stages)
    layers = {tensor: index for index, tensor in reversed(tensors.items())}
    return Plan(stages, source, outputs, layers, allocate(stages, source, kept, target))


def _reads_narrow(stage: Stage, source: Tensor, target: Target) -> bool:
    return isinstance(stage, Conv) and stage.residual is not source and target.reads_narrow(stage)
