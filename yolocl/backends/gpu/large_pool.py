"""Pools whose outputs are too few to fill a GPU. See kernels/gpu/large_pool.cl."""

from __future__ import annotations

from yolocl.backends.gpu.layer_kernels import ITEMS_TO_FILL_A_UNIT, LayerKernels
from yolocl.backends.gpu.tiling import VECTOR
from yolocl.engine.calls import Call, Scratch
from yolocl.engine.common_kernels import POOL_KINDS
from yolocl.engine.workspace import Workspace
from yolocl.plan.stages import Reduce

_LEAST_TAPS = 36
_TAPS_PER_ITEM = 32  # which take about as long as a second launch would


def is_large(pool: Reduce, workspace: Workspace) -> bool:
    outputs = workspace.batch * pool.output.shape.pixels * pool.output.span // VECTOR
    return _taps(pool) >= _LEAST_TAPS and outputs < ITEMS_TO_FILL_A_UNIT * workspace.context.compute_units


def bind_large_pool(pool: Reduce, kernels: LayerKernels) -> list[Call]:
    output, workspace = pool.output, kernels.workspace
    pixels = output.shape.pixels
    strips = kernels.strips(output, -(-_taps(pool) // _TAPS_PER_ITEM), pixels)
    partials = Scratch("shares", 4 * workspace.batch * pixels * strips.parts * output.span)
    arguments = pool.source, output, pool.window, partials
    passes = [(0, strips)] + [(strips.parts, strips._replace(parts=1))] * (strips.parts > 1)
    macros = {"KIND": POOL_KINDS[pool.kind]}
    return [
        kernels.call("large_pool", pixels * spread.groups, *arguments, count, spread, macros=macros)
        for count, spread in passes
    ]


def _taps(pool: Reduce) -> int:
    """The most that a window has inside the image."""
    (height, width), shape = pool.window.size, pool.source.shape
    return min(height, shape.height) * min(width, shape.width)
