"""Moves a light side branch from between two heavy stages, for a backend in which neighbouring stages overlap.

There a stage waits for the one before it, image by image. YOLOv2's passthrough would so hold its last large convolution
back until all of the one before has ended.
"""

from __future__ import annotations

from yolocl.plan.stages import Conv, Stage

_LONGEST_BRANCH = 3  # stages
_LIGHT = 8  # times less arithmetic than either neighbour


def hoist_side_branches(stages: list[Stage]) -> list[Stage]:
    """Such a branch then follows the last stage that it depends on. Routes must be resolved."""
    stages = list(stages)
    for start in range(1, len(stages)):
        for stop in range(start + 1, min(start + _LONGEST_BRANCH + 1, len(stages))):
            before, branch, after = stages[start - 1], stages[start:stop], stages[stop]
            if _is_side_branch(before, branch, after):
                place = max((index + 1 for index in range(start) if _feeds(stages[index], branch)), default=start)
                stages[place:stop] = branch + stages[place:start]
                break
    return stages


def _is_side_branch(before: Stage, branch: list[Stage], after: Stage) -> bool:
    if not isinstance(before, Conv) or not isinstance(after, Conv):
        return False
    is_light = _LIGHT * sum(stage.flops for stage in branch) <= min(before.flops, after.flops)
    return is_light and _feeds(before, [after]) and not _feeds(before, branch)


def _feeds(stage: Stage, readers: list[Stage]) -> bool:
    written = {tensor.root for tensor in stage.writes}
    return any(tensor.root in written for reader in readers for tensor in reader.reads)
