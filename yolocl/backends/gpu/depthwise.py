"""Depthwise convolution, and squeeze-and-excitation blocks. See kernels/gpu/depthwise.cl and excite.cl."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from yolocl.backends.gpu.layer_kernels import (
    RUNS,
    LayerKernels,
    Sizes,
    Strips,
    activation_fields,
    vectors_of,
    weight_rows,
)
from yolocl.backends.gpu.tiling import VECTOR
from yolocl.engine.calls import Call, Scratch
from yolocl.engine.workspace import window_fields
from yolocl.graph.layers import Window
from yolocl.graph.network import Floats
from yolocl.plan.blocks import SqueezeExcitation
from yolocl.plan.stages import Depthwise
from yolocl.runtime.structs import Struct

_DEPTHWISE = Struct("gpu/depthwise.cl", "Layer")
_EXCITE = Struct("gpu/excite.cl", "Excitation")
_PIXELS_AT_ONCE = 4  # that a work-item sums or scales
_RESIDENT_GROUPS = 4  # of the depthwise kernel, for which a compute unit has registers


def bind_depthwise(stage: Depthwise, kernels: LayerKernels) -> list[Call]:
    run, strips = _spread(stage, kernels)
    return [_convolve(stage, kernels, run, strips, None, None, 0)]


def bind_excitation(block: SqueezeExcitation, kernels: LayerKernels) -> list[Call]:
    """Nothing, if the hidden layer is wider than a work-group."""
    if vectors_of(block.gate.source) > kernels.group_size:
        return []
    source, output, workspace = block.scale.source, block.scale.output, kernels.workspace
    hidden = VECTOR * vectors_of(block.gate.source)
    scaling = kernels.strips(output, -(-output.shape.pixels // _PIXELS_AT_ONCE))
    run, strips = _spread(block.depthwise, kernels) if block.depthwise else (1, scaling)
    rows = weight_rows(block.hidden, VECTOR * strips.lanes * strips.strips, hidden)
    squeeze = rows[:-1].reshape(-1, VECTOR, hidden).transpose(0, 2, 1)
    shares = Scratch("shares", 4 * workspace.batch * strips.groups * hidden)
    if block.depthwise:
        first = _convolve(block.depthwise, kernels, run, strips, squeeze, shares, hidden)
    else:
        arguments = source, source, None, squeeze, shares, strips, _sizes(None, run, hidden)
        first = kernels.call("depthwise", strips.groups, *arguments, macros={"CONVOLVES": 0, "SQUEEZES": 1})
    weights = np.concatenate([rows[-1], weight_rows(block.gate, hidden, output.span).ravel()])
    activations = {"of_hidden": block.hidden.activation, "of_gate": block.gate.activation}
    fields = {name: activation_fields(activation) for name, activation in activations.items()}
    sizes = Sizes(_EXCITE, {**fields, "hidden": hidden // VECTOR})
    second = kernels.call("excite", scaling.groups, source, output, weights, shares, strips.groups, scaling, sizes)
    return [first, second]


def _spread(stage: Depthwise, kernels: LayerKernels) -> tuple[int, Strips]:
    """The longest run that leaves enough work-items to fill the device, and the strips for it."""
    _, height, width = stage.output.shape
    kernels = replace(kernels, groups_per_unit=min(kernels.groups_per_unit, _RESIDENT_GROUPS))
    row = kernels.workspace.batch * width * stage.output.span // VECTOR
    run = next((run for run in RUNS if run <= height and row * -(-height // run) >= kernels.items_to_fill), 1)
    return run, kernels.strips(stage.output, -(-height // run) * width)


def _convolve(
    stage: Depthwise,
    kernels: LayerKernels,
    run: int,
    strips: Strips,
    squeeze: Floats | None,
    shares: Scratch | None,
    hidden: int,
) -> Call:
    weights, sizes = weight_rows(stage, 1, stage.output.span), _sizes(stage, run, hidden)
    arguments = stage.source, stage.output, weights, squeeze, shares, strips, sizes
    return kernels.call("depthwise", strips.groups, *arguments, macros={"CONVOLVES": 1, "SQUEEZES": hidden > 0})


def _sizes(stage: Depthwise | None, run: int, hidden: int) -> Sizes:
    window, activation = (stage.window, stage.activation) if stage else (Window((1, 1)), "linear")
    fields = {"window": window_fields(window), "activation": activation_fields(activation), "convolves": bool(stage)}
    return Sizes(_DEPTHWISE, {**fields, "run": run, "hidden": hidden}, window.taps)
