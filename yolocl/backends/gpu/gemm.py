"""Binds the kernels of a dense convolution: its GEMM, and the passes that split-K and Winograd add."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import pyopencl as cl

from yolocl.backends.gpu.tiling import VECTOR, GemmTile, GemmTiling, gemm_shape, padded_channels, winograd_tiles
from yolocl.engine import winograd
from yolocl.engine.workspace import TENSOR, WINDOW, Workspace, activation_settings, window_fields
from yolocl.graph.layers import Shape, Window
from yolocl.graph.network import Floats
from yolocl.plan.precision import FP16, FP32
from yolocl.plan.stages import Conv
from yolocl.plan.target import round_up
from yolocl.runtime.launch import Kernel, Launch, fit_group
from yolocl.runtime.sources import Macros
from yolocl.runtime.structs import Fields, Struct

_EPILOGUE = Struct("gpu/conv.cl", "Epilogue")


class GemmBinder:
    file: ClassVar[str] = "gpu/conv.cl"

    def __init__(self, conv: Conv, tiling: GemmTiling, workspace: Workspace, group_size: int, half_math: bool) -> None:
        self.half_math = half_math
        self.conv, self.tiling, self.workspace, self.group_size = conv, tiling, workspace, group_size
        self.context = workspace.context
        self.gemm = gemm_shape(conv, tiling.winograd)
        self.channels, filters = padded_channels(conv)
        self.kernel, bias = conv.filters()
        self.precision = FP32 if tiling.winograd else workspace.precision  # half is too coarse for Winograd's products
        self.bias = self.context.upload(np.pad(bias, (0, filters * conv.groups - len(bias))))
        self.activation, slope = activation_settings(conv.activation)
        sizes = {"pixels": workspace.batch * conv.shape.pixels, "filters": filters}
        self.epilogue = _EPILOGUE.pack({**workspace.epilogue_fields(conv), **sizes, "slope": slope})

    def launches(self) -> list[Launch]:
        return self._through_winograd() if self.tiling.winograd else self._direct()

    def spills(self, plain: GemmTile) -> bool:
        """Whether the tile takes more scratch memory than the `plain` one: some drivers give every kernel a little."""
        used = self._scratch_bytes(self.tiling.tile)
        return used > 0 and used > self._scratch_bytes(plain)

    def _scratch_bytes(self, tile: GemmTile) -> int:
        return Kernel(self._program(tile), "conv").scratch_bytes(self.context.device)

    def reduction(self) -> Launch:
        """Adds split-K's partials."""
        arguments = self.workspace.arena, self._partials(), self.bias, self.epilogue, self.tiling.splits
        finish, size = self._kernel("splitk_reduce", "splitk_reduce", VECTOR, *arguments)
        items = self.gemm.pixels // (4 if self.conv.pooled else 1) * self.gemm.filters // VECTOR
        return Launch(finish, lambda images: (-(-images * items // size),), (size,))

    def _partials(self) -> cl.Buffer:
        values = self.tiling.splits * self.workspace.batch * self.gemm.pixels * self.gemm.filters
        return self.workspace.scratch("splitk_partials", 4 * values * (self.tiling.splits > 1))

    def _direct(self) -> list[Launch]:
        conv, arena = self.conv, self.workspace.arena
        rows = self.kernel.reshape(conv.groups, -1, conv.depth, conv.window.taps).transpose(0, 3, 2, 1)
        geometry = self.workspace.tensor(conv.source), WINDOW.pack(window_fields(conv.window)), self.epilogue
        gemm = self._gemm((arena, arena), rows, self.bias, self._partials(), geometry)
        return [gemm, self.reduction()] if self.tiling.splits > 1 else [gemm]

    def _through_winograd(self) -> list[Launch]:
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
        middle = self._gemm((transformed, products), rows, no_bias, no_bias, geometry)
        return [_per_image(*first, tiles * channels), middle, _per_image(*last, tiles * filters)]

    def _gemm(
        self,
        buffers: tuple[cl.Buffer, cl.Buffer],
        rows: Floats,
        bias: cl.Buffer,
        partials: cl.Buffer,
        geometry: tuple[Any, ...],
    ) -> Launch:
        """`rows` is [group, tap, channel, filter]."""
        tile, splits, gemm = self.tiling.tile, self.tiling.splits, self.gemm
        program, weights = self._program(tile), self.context.upload(self._pack(rows))
        sizes = self.channels, -(-gemm.depth // tile.depth), splits
        kernel = Kernel(program, "conv", *buffers, weights, bias, partials, *geometry, *sizes)
        kernel.require_group(tile.items, self.context.device)
        filter_tiles, copies = -(-gemm.filters // tile.filters), gemm.groups * splits
        return Launch(kernel, lambda n: (-(-n * gemm.pixels // tile.pixels) * filter_tiles, copies), (tile.items, 1))

    def _program(self, tile: GemmTile) -> cl.Program:
        activates = self.tiling.splits == 1 and not self.tiling.winograd
        settings: Macros = {
            "VEC": VECTOR,
            **self.precision.macros,
            "TILE_PIXELS": tile.pixels,
            "TILE_FILTERS": tile.filters,
            "ITEM_PIXELS": tile.item_pixels,
            "ITEM_FILTERS": tile.item_filters,
            "DEPTH": tile.depth,
            "SPLIT": self.tiling.splits > 1,
            "HALF_MATH": self.precision == FP16 and self.half_math,
            **self._own_macros(),
            **(self.activation if activates else {}),
        }
        # NVIDIA's compiler otherwise takes so many registers that only one large group fits a multiprocessor.
        options = ["-cl-nv-maxrregcount=128"] if self.context.device.compute_capability and tile.items == 256 else []
        return self.context.program(self.file, settings, options)

    def _own_macros(self) -> Macros:
        return {"DEPTH_LOOP": "UNROLLED" if self.context.device.kind == "gpu" else "ROLLED"}

    def _pack(self, rows: Floats) -> Any:
        """[group, tap, channel, filter] to [group, filter tile, depth, tile.filters], padded with zeros."""
        (groups, taps, real_channels, filters), tile, depth = rows.shape, self.tiling.tile, self.gemm.depth
        padded = np.zeros((groups, round_up(depth, tile.depth), round_up(filters, tile.filters)), self.precision.dtype)
        padded[:, :depth].reshape(groups, taps, self.channels, -1)[:, :, :real_channels, :filters] = rows
        return padded.reshape(groups, padded.shape[1], -1, tile.filters).transpose(0, 2, 1, 3)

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
