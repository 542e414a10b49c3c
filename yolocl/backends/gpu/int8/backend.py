"""The gpu backend in int8. Layers that stay in float32 run as they do in that precision."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np

from yolocl.backends.gpu.backend import GpuBackend
from yolocl.backends.gpu.int8.convolution import Int8Tile, bind_conv, bind_epilogue, rank_tiles
from yolocl.backends.gpu.int8.dot import working_dot
from yolocl.engine.device_engine import DeviceEngine
from yolocl.engine.steps import Step
from yolocl.engine.workspace import WINDOW, Workspace, window_fields
from yolocl.graph.layers import Shape
from yolocl.graph.network import Network, Weights
from yolocl.plan.precision import FP32, INT8, Precision
from yolocl.plan.stages import Conv, Gather, Reduce, Stage, Unary
from yolocl.quantization.planner import make_int8_plan
from yolocl.quantization.scales import Quantization
from yolocl.quantization.stages import Dequantize, Int8Conv, Int8Depthwise, Quantize, gathered_places, is_int8
from yolocl.runtime.launch import GroupTooLarge, Kernel, Launch, fit_group
from yolocl.runtime.tuning_format import KernelConfig


class Int8GpuBackend(GpuBackend):
    precisions = (INT8,)

    @property
    def storage(self) -> Precision:
        return FP32

    def engine(
        self, network: Network, weights: Weights, wanted: Sequence[int], batch: int, quantization: Quantization | None
    ) -> DeviceEngine[Int8GpuBackend]:
        assert quantization
        plan = make_int8_plan(network, weights, wanted, self.target, quantization)
        return DeviceEngine(self, network, weights, wanted, batch, plan)

    def choices(self, conv: Conv, batch: int) -> list[KernelConfig]:
        return [*rank_tiles(conv, batch, self.device)] if isinstance(conv, Int8Conv) else super().choices(conv, batch)

    def unfused_steps(self, stages: list[Stage], workspace: Workspace) -> Iterator[Step]:
        for in_int8, run in groupby(stages, is_int8):
            if in_int8:
                yield from (Step([stage], [self._bind(stage, workspace)]) for stage in run)
            else:
                yield from super().unfused_steps(list(run), workspace)

    def _bind(self, stage: Stage, workspace: Workspace) -> Launch:
        if isinstance(stage, Int8Depthwise):
            return self._depthwise(stage, workspace)
        if isinstance(stage, Int8Conv):
            chosen = Int8Tile(*self.choose(stage, workspace.batch))
            *better, last = dict.fromkeys([chosen, *rank_tiles(stage, workspace.batch, self.device)])
            for tile in better:
                with suppress(GroupTooLarge):  # only the built kernel can tell
                    return bind_conv(stage, tile, working_dot(self.context), workspace, self.specialised)
            return bind_conv(stage, last, working_dot(self.context), workspace, self.specialised)
        assert isinstance(stage, Unary)
        name, more = "copy", list[Any]()
        match stage:
            case Quantize() | Dequantize():
                scales = np.pad(stage.scales, (0, -len(stage.scales) % 4), constant_values=1).reshape(-1, 4)
                name, more = type(stage).__name__.lower(), [self.context.upload(np.hstack([scales, 1 / scales]))]
            case Reduce():
                name, more = "max_pool", [WINDOW.pack(window_fields(stage.window))]
            case Gather():
                name, more = "gather", [self.context.upload(gathered_places(stage))]
        tensors = map(workspace.tensor, (stage.source, stage.output))
        return self._launch(name, stage.output.shape, workspace, *tensors, *more)

    def _depthwise(self, conv: Int8Depthwise, workspace: Workspace) -> Launch:
        integers, (channels, height, width) = conv.integers(), conv.shape
        epilogue = bind_epilogue(conv, integers, workspace)
        weights = self.context.upload(np.pad(integers.kernel.reshape(channels, -1).T, ((0, 0), (0, -channels % 4))))
        geometry = workspace.tensor(conv.source), WINDOW.pack(window_fields(conv.window)), epilogue.struct, conv.depth
        items = Shape(channels, height // 2, width // 2) if conv.pooled else conv.shape
        return self._launch("depthwise", items, workspace, weights, *epilogue[:2], *geometry, wide=epilogue.wide)

    def _launch(self, name: str, shape: Shape, workspace: Workspace, *arguments: Any, wide: bool = False) -> Launch:
        def build(group_size: int) -> Kernel:
            macros = {"VEC": 4, "HALF": 0, "WIDE": wide, "GROUP_SIZE": group_size}
            return self.context.kernel("gpu/int8/stages.cl", name, macros, workspace.arena, *arguments)

        kernel, size = fit_group(build, self.group_size, self.device)
        groups = -(-shape.pixels * -(-shape.channels // 4) // size)
        return Launch(kernel, lambda images: (groups, images), (size, 1))
