"""A depthwise convolution and its 1x1 neighbours in one launch. See kernels/gpu/separable.cl."""

from __future__ import annotations

import numpy as np

from yolocl.backends.gpu.layer_kernels import NO_TENSOR, LayerKernels, Sizes, activation_fields, weight_rows
from yolocl.backends.gpu.separable_tiling import BlockShape, choose_tile
from yolocl.backends.gpu.tiling import VECTOR
from yolocl.engine.calls import Call
from yolocl.engine.workspace import window_fields
from yolocl.plan.blocks import Separable
from yolocl.runtime.structs import Struct

_BLOCK = Struct("gpu/separable.cl", "Block")


def bind_separable(block: Separable, kernels: LayerKernels, gemm_speedup: float) -> list[Call]:
    """Nothing, if the stages had better run apart."""
    expansion, depthwise, projection = block
    shape, tile = BlockShape.of(block), choose_tile(block, kernels, gemm_speedup)
    if tile is None:
        return []
    channels = VECTOR * shape.channels
    parts = [weight_rows(expansion, VECTOR * shape.inputs, channels)] if expansion else []
    parts += [weight_rows(depthwise, 1, channels), weight_rows(projection, channels, VECTOR * shape.filters)]
    fields = {
        **shape._asdict(),
        **tile._asdict(),
        "window": window_fields(shape.window),
        "of_expansion": activation_fields(expansion.activation if expansion else "linear"),
        "of_depthwise": activation_fields(depthwise.activation),
        "of_projection": activation_fields(projection.activation),
    }
    room = shape.local_vectors(tile) if kernels.specialised else kernels.local_vectors
    tensors = (expansion or depthwise).source, projection.output, projection.residual or NO_TENSOR
    arguments = *tensors, np.concatenate(parts, axis=None), Sizes(_BLOCK, fields, shape.window.taps)
    return [kernels.call("separable", tile.count(projection.shape), *arguments, macros={"LOCAL_VECTORS": room})]
