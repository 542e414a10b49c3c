"""Moves shortcuts, 2x2 pools and upsampling into the epilogues of the convolutions that feed them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from yolocl.graph.layers import Window
from yolocl.plan.stages import Add, Concat, Conv, Copy, Reduce, Stage, Tensor
from yolocl.plan.target import Target

_HALVING = Window((2, 2), (2, 2))


def fuse(stages: list[Stage], kept: Collection[Tensor], target: Target) -> list[Stage]:
    """The same work in fewer stages. Tensors in `kept` are still written."""
    return _drop_unread(_fuse_resampling(_fuse_shortcuts(_chain_pools(stages), kept), target), kept)


def _chain_pools(stages: list[Stage]) -> list[Stage]:
    """In a pyramid of pools, a 9x9 maximum is the 5x5 maximum of the 5x5 one, which reads far fewer pixels."""
    latest: dict[Tensor, tuple[int, Tensor]] = {}  # for a pooled tensor: the last pool's reach and output
    for stage in stages:
        if isinstance(stage, Reduce) and stage.kind == "max" and stage.source.shape == stage.output.shape:
            source, reach = stage.source, stage.window.before[0]
            if stage.window == _centred(reach):
                if source in latest and latest[source][0] < reach:
                    stage.window, stage.source = _centred(reach - latest[source][0]), latest[source][1]
                latest[source] = reach, stage.output
    return stages


def _centred(reach: int) -> Window:
    return Window((2 * reach + 1, 2 * reach + 1), before=(reach, reach))


def _fuse_shortcuts(stages: list[Stage], kept: Collection[Tensor]) -> list[Stage]:
    readers = Counter([*kept, *(tensor for stage in stages for tensor in stage.reads)])
    result: list[Stage] = []
    for stage in stages:
        conv = result[-1] if result else None
        if (
            isinstance(stage, Add)
            and isinstance(conv, Conv)
            and conv.output is stage.source
            and conv.residual is None
            and readers[stage.source] == 1
            and stage.factors is None
            and stage.other.shape == conv.shape
        ):
            conv.residual, conv.output = stage.other, stage.output
        else:
            result.append(stage)
    return result


def _fuse_resampling(stages: list[Stage], target: Target) -> list[Stage]:
    writers = {tensor: stage for stage in stages for tensor in stage.writes}
    result: list[Stage] = []

    def convs_behind(tensor: Tensor) -> list[Conv]:
        """The convolutions whose concatenated outputs are this tensor, or none if anything else has a part in it."""
        convs, pending = [], [tensor]
        while pending:
            writer = writers.get(pending.pop())
            if isinstance(writer, Concat):
                pending += reversed(writer.parts)
            elif isinstance(writer, Conv) and writer.pooled is None and writer not in convs:
                convs.append(writer)
            else:
                return []
        return convs

    for stage in stages:
        if isinstance(stage, Reduce) and _halves(stage) and (convs := convs_behind(stage.source)):
            # The pool of a concatenation is the concatenation of the pools.
            shapes = [stage.output.shape._replace(channels=conv.shape.channels) for conv in convs]
            parts = [target.tensor(shape, stage.output.packing) for shape in shapes]
            if len(convs) == 1:
                parts = [stage.output]
            else:
                result.append(Concat(layer=stage.layer, parts=parts, output=stage.output))
            for conv, part in zip(convs, parts, strict=True):
                conv.pooled = part
        elif (
            isinstance(stage, Copy)
            and _doubles(stage)
            and isinstance(writer := writers.get(stage.source), Conv)
            and writer.upsampled is None
        ):
            writer.upsampled = stage.output
        else:
            result.append(stage)
    return result


def _halves(pool: Reduce) -> bool:
    _, height, width = pool.output.shape
    return pool.kind == "max" and pool.window == _HALVING and pool.source.shape[1:] == (2 * height, 2 * width)


def _doubles(copy: Copy) -> bool:
    plain = (copy.scale, copy.shift, copy.activation) == (1, 0, "linear")
    return plain and copy.output.shape.height == 2 * copy.source.shape.height


def _drop_unread(stages: list[Stage], kept: Collection[Tensor]) -> list[Stage]:
    read = set(kept)
    result = []
    for stage in reversed(stages):
        if isinstance(stage, Conv) and stage.output not in read:
            stage.output = None
        if read.intersection(stage.writes):
            read.update(stage.reads)
            result.append(stage)
    return result[::-1]
