"""The first convolution, on an image of four channels. See kernels/nvidia/stem.cl."""

from __future__ import annotations

import numpy as np

from yolocl.backends.nvidia.stage_table import Placing, Tiling, activation_bits, padded_filters, stage_fields
from yolocl.backends.workspace import Workspace
from yolocl.plan.stages import Conv
from yolocl.plan.target import NARROW_SPAN
from yolocl.runtime.launch import Launch

ROUNDS = (1, 2, 4, 8, 16, 32)

_GROUP_SIZE = 128
_GROUP_PIXELS = 64  # in each round


def fits(conv: Conv) -> bool:
    window = conv.window
    return max(window.size) <= 4 and window.dilation == 1 and conv.groups == 1 and conv.shape.channels <= 64


def best_rounds(conv: Conv, batch: int, units: int) -> int:
    """As many as leave each multiprocessor several groups."""
    groups = batch * conv.shape.pixels / _GROUP_PIXELS / units
    return max(rounds for rounds in ROUNDS if rounds == 1 or rounds * 4 <= min(groups, 64))


def bind(conv: Conv, rounds: int, workspace: Workspace, emulated: bool) -> Launch:
    kernel, bias = padded_filters(conv, 32)
    rows, columns = conv.window.size
    taps = np.pad(kernel, ((0, 0), (0, 0), (0, 0), (0, 4 - columns))).transpose(2, 0, 3, 1)
    assert taps.shape[3] == NARROW_SPAN
    constants = workspace.context.upload(np.frombuffer(taps.tobytes() + bias.tobytes(), np.uint8))
    fields = stage_fields(conv, Tiling(_GROUP_PIXELS, len(bias)), Placing(), workspace.plan.image_stride)
    macros: dict[str, int | str] = {
        "STAGE": "{" + ", ".join(f"{field}f" if isinstance(field, float) else f"{field}u" for field in fields) + "}",
        "ROWS": rows,
        "FRAGMENTS": len(bias) // 32,
        "ROUNDS": rounds,
        "ACTIVATIONS": activation_bits([conv]),
        "EMULATED": emulated,
    }
    arena, pixels = workspace.arena, conv.shape.pixels
    bound = workspace.context.kernel(
        "nvidia/stem.cl", "stem", macros, arena, arena, constants, workspace.batch * pixels
    )
    return Launch(bound, lambda images: (-(-images * pixels // (rounds * _GROUP_PIXELS)),), (_GROUP_SIZE,))
