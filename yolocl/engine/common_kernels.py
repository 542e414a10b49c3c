"""Launches for every stage but convolution, from the kernels that all backends share."""

from __future__ import annotations

from typing import Any

import numpy as np

from yolocl.engine.workspace import WINDOW, Workspace, activation_settings, window_fields
from yolocl.graph.layers import Window
from yolocl.plan import stages
from yolocl.plan.stages import Stage, Tensor
from yolocl.runtime.launch import Kernel, Launch, fit_group
from yolocl.runtime.sources import Macros

_POOL_KINDS = {"max": "MAXIMUM", "mean": "MEAN", "sum": "SUM"}


class CommonKernels:
    def __init__(self, workspace: Workspace, vector: int, group_size: int) -> None:
        self.workspace, self.vector, self.group_size = workspace, vector, group_size

    def items(self, tensor: Tensor, per_pixel: int) -> int:
        """The work-items that cover one image of `tensor`."""
        return tensor.shape.height if self.group_size == 1 else tensor.shape.pixels * per_pixel

    def bind(self, file: str, name: str, items: int, *arguments: Any, macros: Macros | None = None) -> Launch:
        """A kernel of kernels/common/ whose first argument is the arena, with `items` work-items for each image."""
        workspace = self.workspace
        values = [self._argument(value) for value in arguments]

        def build(group_size: int) -> Kernel:
            settings = {"VEC": self.vector, **workspace.precision.macros, "GROUP_SIZE": group_size, **(macros or {})}
            return workspace.context.kernel(f"common/{file}.cl", name, settings, workspace.arena, *values)

        kernel, size = fit_group(build, self.group_size, workspace.context.device)
        groups = -(-items // size)
        return Launch(kernel, lambda images: (groups, images), (size, 1))

    def _argument(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.workspace.tensor(value)
        return WINDOW.pack(window_fields(value)) if isinstance(value, Window) else value

    def launch(self, stage: Stage) -> Launch:
        assert isinstance(stage, stages.Unary)
        source, output, upload = stage.source, stage.output, self.workspace.context.upload
        vectors, elements = self.items(output, output.span // self.vector), self.items(output, output.span)
        match stage:
            case stages.Copy():
                macros, slope = activation_settings(stage.activation)
                aligned = all(n % self.vector == 0 for n in (source.offset, source.span, output.offset, output.span))
                settings = (float(stage.scale), float(stage.shift), slope)
                items, vector = (vectors, self.vector) if aligned else (elements, 1)
                return self.bind("copy", "copy", items, source, output, *settings, macros={**macros, "VEC": vector})
            case stages.Reduce():
                kind = _POOL_KINDS[stage.kind]
                return self.bind("pool", "pool", vectors, source, output, stage.window, macros={"KIND": kind})
            case stages.Depthwise():
                macros, slope = activation_settings(stage.activation)
                weights = upload(depthwise_rows(stage))
                return self.bind(
                    "depthwise", "depthwise", vectors, source, output, stage.window, weights, slope, macros=macros
                )
            case stages.Add():
                plain = np.repeat(np.array([[1], [1], [0]], np.float32), output.shape.channels, axis=1)
                factors = upload(stage.factors() if stage.factors else plain)
                return self.bind("combine", "add", elements, source, output, stage.other, factors)
            case stages.Multiply():
                return self.bind("combine", "multiply", vectors, source, output, stage.other)
            case stages.Gather():
                channel, pixel = np.divmod(stage.table().transpose(1, 2, 0), source.shape.pixels)
                table = upload((pixel * source.pitch + channel).astype(np.int32))
                return self.bind("select", "gather", elements, source, output, table)
            case stages.ChannelMaxStage():
                return self.bind("select", "channel_max", elements, source, output)
            case stages.LocalConv():
                kernel, bias = stage.filters()
                weights, biases = upload(kernel.transpose(0, 1, 2, 4, 5, 3)), upload(bias.transpose(1, 2, 0))
                return self.bind("local", "local_conv", elements, source, output, stage.window, weights, biases)
            case stages.SoftmaxStage():
                starts = _softmax_starts(stage)
                bounds = upload(np.array([*starts, output.shape.size], np.int32))
                runs, temperature = len(starts), float(stage.temperature)
                return self.bind("normalize", "softmax", runs, source, output, bounds, runs, temperature)
            case stages.Normalize():
                flags = "softmax" in stage.kind, "maxval" in stage.kind
                return self.bind("normalize", "normalize_channels", self.items(output, 1), source, output, *flags)
        raise TypeError(f"no kernel runs {stage.label}")


def depthwise_rows(stage: stages.Depthwise) -> Any:
    """[taps + 1, span]: a row of weights for each tap, then the biases."""
    kernel, bias = stage.filters()
    rows = np.vstack([kernel.reshape(len(bias), -1).T, bias])
    return np.pad(rows, ((0, 0), (0, stage.output.span - len(bias))))


def _softmax_starts(stage: stages.SoftmaxStage) -> list[int]:
    if stage.tree:
        return [start for start, _ in stage.tree.sibling_runs]
    size = stage.output.shape.size
    return list(range(0, size, size // stage.groups))
