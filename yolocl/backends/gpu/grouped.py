"""Convolution in many narrow groups. See kernels/gpu/grouped.cl."""

from __future__ import annotations

from yolocl.backends.gpu.layer_kernels import NO_TENSOR, LayerKernels, Sizes, activation_fields, weight_rows
from yolocl.backends.gpu.tiling import VECTOR, GemmTile, GemmTiling
from yolocl.engine.calls import Call
from yolocl.engine.workspace import window_fields
from yolocl.plan.stages import Conv
from yolocl.runtime.structs import Struct
from yolocl.runtime.tuning_format import KernelConfig

GROUPED = GemmTiling(GemmTile(0, 0, 0, 0, 0)).choice  # the setting that stands for this kernel

_LAYER = Struct("gpu/grouped.cl", "Layer")
_RUN = 4
_NARROWEST_TILE = 16  # filters, among the GEMM's tiles that are fast


def with_grouped(conv: Conv, ranked: list[KernelConfig]) -> list[KernelConfig]:
    """It comes first if a group would fill no tile of the GEMM, and second, for `tune` to try, if it just would."""
    filters = conv.shape.channels // conv.groups
    if conv.groups == 1 or conv.writes != [conv.output] or filters > 2 * _NARROWEST_TILE:
        return ranked
    place = int(filters >= _NARROWEST_TILE)
    return [*ranked[:place], GROUPED, *ranked[place:]]


def bind_grouped(conv: Conv, kernels: LayerKernels) -> list[Call]:
    filters, height, width = conv.shape
    fields = {
        "window": window_fields(conv.window),
        "activation": activation_fields(conv.activation),
        "channels": conv.depth // VECTOR,
        "filters": filters // conv.groups // VECTOR,
    }
    groups = -(-(-(-height // _RUN) * width * filters // VECTOR) // kernels.group_size)
    tensors = conv.source, conv.output, conv.residual or NO_TENSOR
    sizes = Sizes(_LAYER, fields, conv.window.taps)
    return [kernels.call("grouped", groups, *tensors, weight_rows(conv, conv.depth, filters), sizes)]
