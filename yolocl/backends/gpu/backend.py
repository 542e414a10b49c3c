"""Binds the portable convolution kernels to a stage."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import pyopencl as cl

from yolocl.backends.gpu.tiling import (
    TILE_SPEEDS,
    VECTOR,
    Product,
    Tile,
    Tiling,
    padded_channels,
    product_of,
    rank_tilings,
    winograd_tiles,
)
from yolocl.engine import winograd
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.engine.workspace import Workspace, activation_settings, window_fields
from yolocl.graph.layers import Window
from yolocl.graph.network import Floats
from yolocl.plan.precision import FP16, FP32, Precision
from yolocl.plan.stages import Conv
from yolocl.plan.target import Target, round_up
from yolocl.runtime.context import Context
from yolocl.runtime.launch import GroupTooLarge, Kernel, Launch, fit_group, int_struct
from yolocl.runtime.sources import Macros
from yolocl.runtime.tuning_format import KernelConfig

_ABSENT = (0,) * 8


class GpuBackend(KernelBackend):
    name = "gpu"
    precisions: ClassVar[tuple[Precision, ...]] = (FP32, FP16)

    def __init__(self, context: Context, precision: Precision) -> None:
        super().__init__(context, precision)
        device = context.device
        self.target = Target(VECTOR)
        # A CPU that offers half arithmetic mostly emulates it.
        self.half_terms = precision == FP16 and device.kind == "gpu" and device.has("cl_khr_fp16")
        self.group_size = min(128 if device.largest_group >= 1024 else 64, device.largest_group)
        self._tiles = [
            t for t in TILE_SPEEDS if t.items <= device.largest_group and t.local_bytes <= device.local_memory
        ]

    def choices(self, conv: Conv, batch: int) -> list[KernelConfig]:
        ranked = rank_tilings(conv, batch, self._tiles, self.context.device)
        return [tiling.choice for tiling in ranked]

    def convolve(self, conv: Conv, choice: KernelConfig, workspace: Workspace) -> list[Launch]:
        tiling = Tiling.of(choice)
        binder = _Binder(conv, tiling, workspace, self.group_size, self.half_terms)
        try:
            return binder.through_winograd() if tiling.winograd else binder.direct()
        except GroupTooLarge:  # only the built kernel can tell
            self._tiles = [tile for tile in self._tiles if tile != tiling.tile]
            return self.convolve(conv, self.choices(conv, workspace.batch)[0], workspace)


class _Binder:
    def __init__(self, conv: Conv, tiling: Tiling, workspace: Workspace, group_size: int, half_terms: bool) -> None:
        self.half_terms = half_terms
        self.conv, self.tiling, self.workspace, self.group_size = conv, tiling, workspace, group_size
        self.context = workspace.context
        self.product = product_of(conv, tiling.winograd)
        self.channels, filters = padded_channels(conv)
        self.kernel, bias = conv.filters()
        self.bias = self.context.upload(np.pad(bias, (0, filters * conv.groups - len(bias))))
        self.activation, slope = activation_settings(conv.activation)
        tensors = [workspace.fields(tensor) for tensor in (conv.output, conv.pooled, conv.upsampled, conv.residual)]
        self.result = _result(tensors, conv.shape.height, conv.shape.width, workspace.batch, filters, slope)

    def direct(self) -> list[Launch]:
        conv, arena, splits = self.conv, self.workspace.arena, self.tiling.splits
        pixels, filters = self.product.pixels, self.product.filters
        partial = self.workspace.scratch("partial", 4 * splits * self.workspace.batch * pixels * filters * (splits > 1))
        rows = self.kernel.reshape(conv.groups, -1, conv.depth, conv.window.taps).transpose(0, 3, 2, 1)
        geometry = self.workspace.tensor(conv.source), int_struct(*window_fields(conv.window)), self.result
        macros = self.activation if splits == 1 else {}
        launches = [self._multiply((arena, arena), rows, self.bias, partial, geometry, macros)]
        if splits > 1:
            arguments = arena, partial, self.bias, self.result, splits
            finish, size = self._kernel("sum_splits", "sum_splits", VECTOR, *arguments)
            items = pixels // (4 if conv.pooled else 1) * filters // VECTOR
            launches.append(Launch(finish, lambda images: (-(-images * items // size),), (size,)))
        return launches

    def through_winograd(self) -> list[Launch]:
        workspace, (across, tiles) = self.workspace, winograd_tiles(self.conv)
        channels, filters, count = self.channels, self.product.filters, workspace.batch * tiles
        transformed = workspace.scratch("transformed", 4 * count * winograd.POSITIONS * channels)
        products = workspace.scratch("partial", 4 * count * winograd.POSITIONS * filters)
        rows = winograd.transform_weights(self.kernel).transpose(0, 2, 1)[:, None]
        source, window = workspace.tensor(self.conv.source), int_struct(*window_fields(self.conv.window))
        first = self._kernel(
            "winograd", "winograd_input", 1, workspace.arena, transformed, source, window, across, tiles
        )
        last = self._kernel(
            "winograd", "winograd_output", 1, workspace.arena, products, self.bias, self.result, across, tiles
        )
        result = _result([_row_of_tiles(count, filters), _ABSENT, _ABSENT, _ABSENT], 1, count, 1, filters, 1.0)
        geometry = int_struct(*_row_of_tiles(count, channels)), int_struct(*window_fields(Window((1, 1)))), result
        no_bias = self.context.upload(np.zeros(winograd.POSITIONS * filters, np.float32))
        middle = self._multiply((transformed, products), rows, no_bias, no_bias, geometry, {})
        return [_per_image(*first, tiles * channels), middle, _per_image(*last, tiles * filters)]

    def _multiply(
        self,
        buffers: tuple[cl.Buffer, cl.Buffer],
        rows: Floats,
        bias: cl.Buffer,
        partial: cl.Buffer,
        geometry: tuple[Any, ...],
        macros: dict[str, str],
    ) -> Launch:
        """`rows` is [group, tap, channel, filter]."""
        tile, splits, product, device = self.tiling.tile, self.tiling.splits, self.product, self.context.device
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
            "HALF_TERMS": precision == FP16 and self.half_terms,
        }
        # NVIDIA's compiler otherwise takes so many registers that only one large group fits a multiprocessor.
        options = ["-cl-nv-maxrregcount=128"] if device.compute_capability and tile.items == 256 else []
        program = self.context.program("gpu/conv.cl", {**settings, **macros}, options)
        weights = self.context.upload(_pack(rows, self.channels, product, tile, precision.dtype))
        sizes = self.channels, -(-product.depth // tile.depth), splits
        kernel = Kernel(program, "conv", *buffers, weights, bias, partial, *geometry, *sizes)
        kernel.require_group(tile.items, device)
        filter_tiles, copies = -(-product.filters // tile.filters), product.groups * splits
        return Launch(kernel, lambda n: (-(-n * product.pixels // tile.pixels) * filter_tiles, copies), (tile.items, 1))

    def _kernel(self, file: str, name: str, vector: int, *arguments: Any) -> tuple[Kernel, int]:
        """The kernel, and its group size."""

        def build(group_size: int) -> Kernel:
            macros: Macros = {
                "VEC": vector,
                **self.workspace.precision.macros,
                "GROUP_SIZE": group_size,
                **self.activation,
            }
            return self.context.kernel(f"gpu/{file}.cl", name, macros, *arguments)

        return fit_group(build, self.group_size, self.context.device)


def _per_image(kernel: Kernel, group_size: int, items: int) -> Launch:
    groups = -(-items // group_size)
    return Launch(kernel, lambda images: (groups, images), (group_size, 1))


def _result(tensors: list[tuple[int, ...]], height: int, width: int, images: int, filters: int, slope: float) -> Any:
    """The kernels' Result struct."""
    sizes = height, width, images * height * width, filters, int(np.float32(slope).view(np.int32))
    return int_struct(*(field for tensor in tensors for field in tensor), *sizes, 0, 0, 0)


def _row_of_tiles(count: int, channels: int) -> tuple[int, ...]:
    """Winograd's [tile][36][channels] as the fields of a tensor."""
    pitch = winograd.POSITIONS * channels
    return 0, pitch, 0, pitch, pitch, 1, count, 0


def _pack(rows: Floats, channels: int, product: Product, tile: Tile, stored: np.dtype[Any]) -> Any:
    """[group, tap, channel, filter] to [group, filter tile, depth, tile.filters], padded with zeros."""
    groups, taps, real_channels, filters = rows.shape
    padded = np.zeros((groups, round_up(product.depth, tile.depth), round_up(filters, tile.filters)), stored)
    padded[:, : product.depth].reshape(groups, taps, channels, -1)[:, :, :real_channels, :filters] = rows
    return padded.reshape(groups, padded.shape[1], -1, tile.filters).transpose(0, 2, 1, 3)
