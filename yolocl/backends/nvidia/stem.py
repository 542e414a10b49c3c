"""The first convolution, on an image of four channels. See kernels/nvidia/stem.cl."""

from __future__ import annotations

import numpy as np

from yolocl.backends.nvidia.families import KernelFamily
from yolocl.backends.nvidia.stage_table import (
    STAGE,
    StagePlacement,
    TensorCoreTiling,
    activation_bits,
    padded_filters,
    stage_fields,
)
from yolocl.engine.workspace import Workspace
from yolocl.plan.stages import Conv
from yolocl.runtime.launch import Launch

_GROUP_SIZE = 128
_TILE_COLUMNS = 32
_TILE_ROWS = (32, 16, 8, 4)


def fits(conv: Conv) -> bool:
    window = conv.window
    small = max(window.size) <= 4 and max(window.stride) <= 2 and conv.shape.channels <= 64
    return small and window.dilation == 1 and conv.groups == 1 and not conv.residual and not conv.upsampled


def rank_tile_rows(conv: Conv, batch: int, units: int) -> list[int]:
    """First the tallest tile that leaves each multiprocessor several groups."""
    rows_per_unit = batch * conv.shape.pixels / _TILE_COLUMNS / units
    return sorted(_TILE_ROWS, key=lambda rows: max(rows * conv.window.stride[0] / 32, rows * 4 / rows_per_unit, 1))


def bind(
    family: KernelFamily, conv: Conv, tile_rows: int, workspace: Workspace, *, from_frames: bool = False
) -> Launch:
    kernel, bias = padded_filters(conv, 32)
    rows, columns = conv.window.size
    taps = np.pad(kernel, ((0, 0), (0, 0), (0, 0), (0, 4 - columns))).transpose(2, 0, 3, 1)
    constants = workspace.context.upload(np.frombuffer(taps.tobytes() + bias.tobytes(), np.uint8))
    fields = stage_fields(conv, TensorCoreTiling(0, len(bias)), StagePlacement(), workspace.plan.image_stride)
    macros: dict[str, int | str] = {
        "STAGE": STAGE.initializer(fields),
        "ROWS": rows,
        "STRIDE_Y": conv.window.stride[0],
        "STRIDE_X": conv.window.stride[1],
        "FRAGMENTS": len(bias) // 32,
        "TILE_ROWS": tile_rows,
        "ACTIVATIONS": activation_bits([conv]),
        **family.instructions,
    }
    if from_frames:
        macros["CHANNELS"] = conv.source.shape.channels
    bound = workspace.context.kernel("nvidia/stem.cl", "stem", macros, workspace.arena, constants, workspace.arena)
    tiles = -(-conv.shape.width // _TILE_COLUMNS), -(-conv.shape.height // tile_rows)
    return Launch(bound, lambda images: (*tiles, images), (_GROUP_SIZE, 1, 1))
