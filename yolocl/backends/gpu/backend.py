"""Chooses the portable kernel for each stage or block of stages, and binds those for dense convolution."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyopencl as cl

from yolocl.backends.gpu.depthwise import bind_depthwise, bind_excitation
from yolocl.backends.gpu.grouped import GROUPED, bind_grouped, with_grouped
from yolocl.backends.gpu.large_pool import bind_large_pool, is_large
from yolocl.backends.gpu.layer_kernels import LayerKernels
from yolocl.backends.gpu.separable import bind_separable
from yolocl.backends.gpu.tiling import (
    TILE_SPEEDS,
    VECTOR,
    GemmShape,
    GemmTile,
    GemmTiling,
    gemm_shape,
    padded_channels,
    rank_tilings,
    winograd_tiles,
)
from yolocl.engine import winograd
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.engine.steps import Step
from yolocl.engine.workspace import TENSOR, WINDOW, Workspace, activation_settings, window_fields
from yolocl.graph.layers import Shape, Window
from yolocl.graph.network import Floats
from yolocl.plan.blocks import ActivatedSum, Block, BlockFinder, Separable, stages_of
from yolocl.plan.precision import FP16, FP32, Precision
from yolocl.plan.stages import Conv, Depthwise, Reduce, Stage
from yolocl.plan.target import Target, round_up
from yolocl.runtime.context import Context
from yolocl.runtime.launch import GroupTooLarge, Kernel, Launch, fit_group
from yolocl.runtime.sources import Macros
from yolocl.runtime.structs import Fields, Struct
from yolocl.runtime.tuning_format import KernelConfig

_EPILOGUE = Struct("gpu/conv.cl", "Epilogue")


class GpuBackend(KernelBackend):
    name = "gpu"
    precisions: ClassVar[tuple[Precision, ...]] = (FP32, FP16)
    gemm_speedup: ClassVar[float] = 1  # of its dense convolutions, over the portable kernels

    def __init__(self, context: Context, precision: Precision) -> None:
        super().__init__(context, precision)
        device = context.device
        self.target = Target(VECTOR)
        # A CPU that offers half arithmetic mostly emulates it.
        self.half_math = precision == FP16 and device.kind == "gpu" and device.has("cl_khr_fp16")
        self.group_size = min(128 if device.largest_group >= 1024 else 64, device.largest_group)
        self.specialised = device.kind == "gpu"  # see kernels/gpu/layer.cl
        self._tiles = [
            t for t in TILE_SPEEDS if t.items <= device.largest_group and t.local_bytes <= device.local_memory
        ]

    def choices(self, conv: Conv, batch: int) -> list[KernelConfig]:
        ranked = rank_tilings(conv, batch, self._tiles, self.context.device)
        return with_grouped(conv, [tiling.choice for tiling in ranked])

    def convolve(self, conv: Conv, choice: KernelConfig, workspace: Workspace) -> list[Launch]:
        if choice == GROUPED:
            return self.layer_kernels(workspace).fitted(partial(bind_grouped, conv))
        tiling = GemmTiling.of(choice)
        binder = _Binder(conv, tiling, workspace, self.group_size, self.half_math)
        try:
            return binder.through_winograd() if tiling.winograd else binder.direct()
        except GroupTooLarge:  # only the built kernel can tell
            self._tiles = [tile for tile in self._tiles if tile != tiling.tile]
            return self.convolve(conv, self.choices(conv, workspace.batch)[0], workspace)

    def steps(self, stages: Iterable[Stage], workspace: Workspace) -> Iterator[Step]:
        finder, kernels = BlockFinder(workspace.plan, self.target.vector), self.layer_kernels(workspace)
        waiting, unfused = list(stages), list[Stage]()
        while waiting:
            block = finder.at_start(waiting)
            if block and (launches := kernels.fitted(partial(self._bind_block, block))):
                yield from self.unfused_steps(unfused, workspace)
                yield Step(stages_of(block), launches)
                waiting, unfused = waiting[len(stages_of(block)) :], []
            else:
                unfused.append(waiting.pop(0))
        yield from self.unfused_steps(unfused, workspace)

    def unfused_steps(self, stages: list[Stage], workspace: Workspace) -> Iterator[Step]:
        """For neighbouring stages that are in no block."""
        kernels = self.layer_kernels(workspace)
        for stage in stages:
            if isinstance(stage, Depthwise):
                yield Step([stage], kernels.fitted(partial(bind_depthwise, stage)))
            elif isinstance(stage, Reduce) and is_large(stage, workspace):
                yield Step([stage], kernels.fitted(partial(bind_large_pool, stage)))
            else:
                yield from super().steps([stage], workspace)

    def layer_kernels(self, workspace: Workspace) -> LayerKernels:
        return LayerKernels(workspace, min(2 * self.group_size, self.device.largest_group), self.specialised)

    def _bind_block(self, block: Block, kernels: LayerKernels) -> list[Launch]:
        """Nothing, if its stages had better run apart."""
        if isinstance(block, ActivatedSum):
            return [self.common(kernels.workspace).add(block.add, block.activation.output, block.activation.activation)]
        if isinstance(block, Separable):
            return bind_separable(block, kernels, self.gemm_speedup)
        return bind_excitation(block, kernels)


class _Binder:
    def __init__(self, conv: Conv, tiling: GemmTiling, workspace: Workspace, group_size: int, half_math: bool) -> None:
        self.half_math = half_math
        self.conv, self.tiling, self.workspace, self.group_size = conv, tiling, workspace, group_size
        self.context = workspace.context
        self.gemm = gemm_shape(conv, tiling.winograd)
        self.channels, filters = padded_channels(conv)
        self.kernel, bias = conv.filters()
        self.bias = self.context.upload(np.pad(bias, (0, filters * conv.groups - len(bias))))
        self.activation, slope = activation_settings(conv.activation)
        sizes = {"pixels": workspace.batch * conv.shape.pixels, "filters": filters}
        self.epilogue = _EPILOGUE.pack({**workspace.epilogue_fields(conv), **sizes, "slope": slope})

    def direct(self) -> list[Launch]:
        conv, arena, splits = self.conv, self.workspace.arena, self.tiling.splits
        pixels, filters = self.gemm.pixels, self.gemm.filters
        partials = self.workspace.scratch(
            "splitk_partials", 4 * splits * self.workspace.batch * pixels * filters * (splits > 1)
        )
        rows = self.kernel.reshape(conv.groups, -1, conv.depth, conv.window.taps).transpose(0, 3, 2, 1)
        geometry = self.workspace.tensor(conv.source), WINDOW.pack(window_fields(conv.window)), self.epilogue
        macros = self.activation if splits == 1 else {}
        launches = [self._gemm((arena, arena), rows, self.bias, partials, geometry, macros)]
        if splits > 1:
            arguments = arena, partials, self.bias, self.epilogue, splits
            finish, size = self._kernel("splitk_reduce", "splitk_reduce", VECTOR, *arguments)
            items = pixels // (4 if conv.pooled else 1) * filters // VECTOR
            launches.append(Launch(finish, lambda images: (-(-images * items // size),), (size,)))
        return launches

    def through_winograd(self) -> list[Launch]:
        workspace, (across, tiles) = self.workspace, winograd_tiles(self.conv)
        channels, filters, count = self.channels, self.gemm.filters, workspace.batch * tiles
        transformed = workspace.scratch("transformed", 4 * count * winograd.POSITIONS * channels)
        products = workspace.scratch("splitk_partials", 4 * count * winograd.POSITIONS * filters)
        rows = winograd.transform_weights(self.kernel).transpose(0, 2, 1)[:, None]
        source, window = workspace.tensor(self.conv.source), WINDOW.pack(window_fields(self.conv.window))
        first = self._kernel(
            "winograd", "winograd_input", 1, workspace.arena, transformed, source, window, across, tiles
        )
        last = self._kernel(
            "winograd", "winograd_output", 1, workspace.arena, products, self.bias, self.epilogue, across, tiles
        )
        epilogue = _plain_epilogue(count, filters)
        geometry = TENSOR.pack(_row_of_tiles(count, channels)), WINDOW.pack(window_fields(Window((1, 1)))), epilogue
        no_bias = self.context.upload(np.zeros(winograd.POSITIONS * filters, np.float32))
        middle = self._gemm((transformed, products), rows, no_bias, no_bias, geometry, {})
        return [_per_image(*first, tiles * channels), middle, _per_image(*last, tiles * filters)]

    def _gemm(
        self,
        buffers: tuple[cl.Buffer, cl.Buffer],
        rows: Floats,
        bias: cl.Buffer,
        partials: cl.Buffer,
        geometry: tuple[Any, ...],
        macros: dict[str, str],
    ) -> Launch:
        """`rows` is [group, tap, channel, filter]."""
        tile, splits, gemm, device = self.tiling.tile, self.tiling.splits, self.gemm, self.context.device
        precision = FP32 if self.tiling.winograd else self.workspace.precision  # half is too coarse for its products
        settings: Macros = {
            "VEC": VECTOR,
            **precision.macros,
            "TILE_PIXELS": tile.pixels,
            "TILE_FILTERS": tile.filters,
            "ITEM_PIXELS": tile.item_pixels,
            "ITEM_FILTERS": tile.item_filters,
            "DEPTH": tile.depth,
            "DEPTH_LOOP": "UNROLLED" if device.kind == "gpu" else "ROLLED",
            "SPLIT": splits > 1,
            "HALF_MATH": precision == FP16 and self.half_math,
        }
        # NVIDIA's compiler otherwise takes so many registers that only one large group fits a multiprocessor.
        options = ["-cl-nv-maxrregcount=128"] if device.compute_capability and tile.items == 256 else []
        program = self.context.program("gpu/conv.cl", {**settings, **macros}, options)
        weights = self.context.upload(_pack(rows, self.channels, gemm, tile, precision.dtype))
        sizes = self.channels, -(-gemm.depth // tile.depth), splits
        kernel = Kernel(program, "conv", *buffers, weights, bias, partials, *geometry, *sizes)
        kernel.require_group(tile.items, device)
        filter_tiles, copies = -(-gemm.filters // tile.filters), gemm.groups * splits
        return Launch(kernel, lambda n: (-(-n * gemm.pixels // tile.pixels) * filter_tiles, copies), (tile.items, 1))

    def _kernel(self, file: str, name: str, vector: int, *arguments: Any) -> tuple[Kernel, int]:
        """The kernel, and its group size."""

        def build(group_size: int) -> Kernel:
            macros: Macros = {
                "VEC": vector,
                **self.workspace.precision.macros,
                "HALF_MATH": self.half_math,
                "GROUP_SIZE": group_size,
                **self.activation,
            }
            return self.context.kernel(f"gpu/{file}.cl", name, macros, *arguments)

        return fit_group(build, self.group_size, self.context.device)


def _per_image(kernel: Kernel, group_size: int, items: int) -> Launch:
    groups = -(-items // group_size)
    return Launch(kernel, lambda images: (groups, images), (group_size, 1))


def _plain_epilogue(tiles: int, filters: int) -> bytes:
    """For Winograd's GEMMs, whose products are stored as they are."""
    tensors = {"output": _row_of_tiles(tiles, filters), "pooled": None, "upsampled": None, "residual": None}
    return _EPILOGUE.pack({**tensors, "height": 1, "width": tiles, "pixels": tiles, "filters": filters, "slope": 1.0})


def _row_of_tiles(tiles: int, channels: int) -> Fields:
    """Winograd's [tile][36][channels] as the fields of a tensor."""
    pitch = winograd.POSITIONS * channels
    return {"offset": 0, "image_stride": 0, "pitch": pitch, "span": pitch, **Shape(pitch, 1, tiles)._asdict()}


def _pack(rows: Floats, channels: int, gemm: GemmShape, tile: GemmTile, stored: np.dtype[Any]) -> Any:
    """[group, tap, channel, filter] to [group, filter tile, depth, tile.filters], padded with zeros."""
    groups, taps, real_channels, filters = rows.shape
    padded = np.zeros((groups, round_up(gemm.depth, tile.depth), round_up(filters, tile.filters)), stored)
    padded[:, : gemm.depth].reshape(groups, taps, channels, -1)[:, :, :real_channels, :filters] = rows
    return padded.reshape(groups, padded.shape[1], -1, tile.filters).transpose(0, 2, 1, 3)
