"""Chooses and binds the CPU kernels for each stage."""

from __future__ import annotations

import numpy as np

from yolocl.backends.base import Backend
from yolocl.backends.workspace import Workspace, activation_settings, window_fields
from yolocl.plan.stages import Conv
from yolocl.plan.target import Target, round_up
from yolocl.runtime.context import Context
from yolocl.runtime.launch import Launch, int_struct
from yolocl.runtime.tuning import Choice


class CpuBackend(Backend):
    name = "cpu"
    precisions = ("fp32",)
    group_size = 1

    def __init__(self, context: Context, precision: str) -> None:
        super().__init__(context, precision)
        vector = min(max(context.device.handle.native_vector_width_float, 4), 16)
        self.target = Target(vector, lambda span: span + 16 * (span % 128 == 0), lambda conv: True)

    def choices(self, conv: Conv, batch: int) -> list[Choice]:
        return [(6, 2)]

    def convolve(self, conv: Conv, choice: Choice, workspace: Workspace) -> list[Launch]:
        rows, vectors = choice
        vector, groups, taps = self.target.vector, conv.groups, conv.window.taps
        kernel, bias = conv.filters()
        depth, filters = round_up(conv.depth, 4), len(bias) // groups
        padded = round_up(filters, vectors * vector)
        weights = np.zeros((groups, padded, depth, taps), np.float32)
        weights[:, :filters, : conv.depth] = kernel.reshape(groups, filters, conv.depth, taps)
        weights = weights.reshape(-1, vectors * vector, depth, taps).transpose(0, 3, 2, 1)
        bias = np.pad(bias.reshape(groups, -1), ((0, 0), (0, padded - filters)))
        macros, slope = activation_settings(conv.activation)
        _, height, width = conv.shape
        bound = self.context.kernel(
            "cpu/direct.cl",
            "direct",
            {"VEC": vector, "HALF": 0, "ROWS": rows, "VECTORS": vectors, **macros},
            workspace.arena,
            self.context.upload(weights),
            self.context.upload(bias),
            workspace.zeros(4 * depth),
            workspace.tensor(conv.source),
            int_struct(*window_fields(conv.window)),
            *map(workspace.tensor, (conv.output, conv.pooled, conv.upsampled, conv.residual)),
            *(height, width, depth, -(-filters // vector), slope),
        )
        grid = len(weights), -(-height * width // (4 if conv.pooled else 1) // rows)
        return [Launch(bound, lambda images: (*grid, images), (1, 1, 1))]
