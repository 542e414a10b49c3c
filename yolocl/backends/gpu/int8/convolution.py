"""Tiles, weights and launches for kernels/gpu/int8/conv.cl, and the epilogue that depthwise convolution shares."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.backends.gpu.int8.dot import Dot
from yolocl.engine.workspace import WINDOW, Workspace, window_fields
from yolocl.plan.target import round_up
from yolocl.quantization.requantization import check_sums, exact_in_float, gain_rows, shortcut_weights
from yolocl.quantization.scales import Int8Filters
from yolocl.quantization.stages import Int8Conv
from yolocl.runtime.devices import Device
from yolocl.runtime.launch import Kernel, Launch
from yolocl.runtime.structs import Struct

_SOURCE = "gpu/int8/conv.cl"
_EPILOGUE = Struct(_SOURCE, "Epilogue")
_DEPTH = 8  # words in a step, as in the kernel
_NOWHERE = -1 << 31  # the line of a word that only fills a step
# ptxas takes a few more, and then only one large group fits a multiprocessor. With .reqntid it ignores maxrregcount.
_FEWER_REGISTERS = ((rb"\.reqntid .*", rb"\g<0>\n.maxnreg 128"),)


class Int8Tile(NamedTuple):
    pixels: int
    filters: int
    item_filters: int

    @property
    def items(self) -> int:
        return self.pixels // 8 * self.filters // self.item_filters

    @property
    def local_bytes(self) -> int:
        return 8 * _DEPTH * (self.pixels + 4 + self.filters)


# With their guessed speeds, which follow the loads from local and global memory for each product.
TILES = {
    Int8Tile(128, 128, 8): 1.0,
    Int8Tile(128, 64, 8): 0.95,
    Int8Tile(128, 32, 4): 0.8,
    Int8Tile(64, 64, 4): 0.8,
    Int8Tile(128, 16, 4): 0.55,
    Int8Tile(32, 32, 4): 0.4,
}


class BoundEpilogue(NamedTuple):
    gains: cl.Buffer
    tables: cl.Buffer
    struct: bytes
    wide: bool
    constants: dict[str, int]  # the macros that make a program of its own for such an epilogue


def rank_tiles(conv: Int8Conv, batch: int, device: Device) -> list[Int8Tile]:
    """By the padded work of the busiest compute unit, counted as if it filled the unit at least once."""

    def cost(tile: Int8Tile) -> float:
        groups = conv.groups * -(-batch * conv.shape.pixels // tile.pixels) * -(-_filters_of(conv) // tile.filters)
        if device.kind == "gpu":
            groups = max(-(-groups // device.compute_units), 256 // tile.items)
        return groups * tile.pixels * tile.filters / TILES[tile]

    fitting = [t for t in TILES if t.items <= device.largest_group and t.local_bytes <= device.local_memory]
    return sorted((t for t in fitting if t.item_filters == 4 or not device.is_intel_gpu), key=cost)  # 64 sums spill


def bind_epilogue(conv: Int8Conv, filters: Int8Filters, workspace: Workspace) -> BoundEpilogue:
    check_sums(filters, conv.layer)
    shortcut = conv.shortcut() if conv.shortcut else None
    wide = not all(map(exact_in_float, filter(None, (filters, shortcut))))
    own = gain_rows(filters, filters.bias, wide, 4)
    added = gain_rows(shortcut, shortcut_weights(shortcut), wide, 4) if shortcut else own
    tables, step = np.zeros((1, 1), np.int8), -1
    if conv.table:
        tables = conv.table()
        tables, step = (tables[:1], 0) if (tables == tables[0]).all() else (np.pad(tables, ((0, 3), (0, 0))), 256)
    struct = _EPILOGUE.pack({**workspace.epilogue_fields(conv), "table_step": step})
    upload = workspace.context.upload
    parts = {f"HAS_{name.upper()}": tensor is not None for name, tensor in conv.epilogue_tensors.items()}
    gains = upload(np.stack([own, added], axis=1))
    return BoundEpilogue(gains, upload(tables), struct, wide, {"TABLE_STEP": step, **parts})


def bind_conv(conv: Int8Conv, tile: Int8Tile, dot: Dot, workspace: Workspace, specialised: bool) -> Launch:
    context, source, integers = workspace.context, conv.source, conv.integers()
    epilogue, taps, filters = bind_epilogue(conv, integers, workspace), _taps(conv), _filters_of(conv)
    macros = {
        "VEC": 4,
        "HALF": 0,
        "DOT": dot.macro,
        "WIDE": epilogue.wide,
        **{f"TILE_{name}": size for name, size in (("PIXELS", tile.pixels), ("FILTERS", tile.filters))},
        "ITEM_FILTERS": tile.item_filters,
        "ALIGNED": not any(size % 16 for size in (conv.depth, source.offset, source.pitch)),
        "DEPTH_LOOP": "UNROLLED" if specialised else "ROLLED",
        **(epilogue.constants if specialised else {}),
    }
    rewrites = _FEWER_REGISTERS if context.device.compute_capability and tile.items == 256 else ()
    tensors = workspace.tensor(source), WINDOW.pack(window_fields(conv.window)), epilogue.struct
    buffers = context.upload(_packed(conv, integers, tile, len(taps))), context.upload(taps), *epilogue[:2]
    sizes = conv.depth, filters, len(taps) // _DEPTH
    kernel = Kernel(
        context.program(_SOURCE, macros, dot.options, rewrites), "conv", workspace.arena, *buffers, *tensors, *sizes
    )
    kernel.require_group(tile.items, context.device)
    last = 1 + len(buffers) + len(tensors) + len(sizes)

    def groups(images: int) -> tuple[int, int]:
        kernel.set(last, images)
        return -(-images * conv.shape.pixels // tile.pixels) * -(-filters // tile.filters), conv.groups

    return Launch(kernel, groups, (tile.items, 1))


def _filters_of(conv: Int8Conv) -> int:
    return round_up(conv.shape.channels // conv.groups, 4)


def _taps(conv: Int8Conv) -> NDArray[np.int32]:
    window, source = conv.window, conv.source
    line, column, word = np.indices((*window.size, -(-conv.depth // 4))).reshape(3, -1)
    line, column = line * window.dilation, column * window.dilation
    taps = np.column_stack([(line * source.shape.width + column) * source.pitch + 4 * word, line << 16 | column])
    return np.vstack([taps, np.tile([0, _NOWHERE], (-len(taps) % _DEPTH, 1))]).astype(np.int32)


def _packed(conv: Int8Conv, integers: Int8Filters, tile: Int8Tile, words: int) -> NDArray[np.int32]:
    count, channels = conv.shape.channels // conv.groups, round_up(conv.depth, 4)
    rows = np.zeros((conv.groups, round_up(count, tile.filters), 4 * words), np.int8)
    by_tap = integers.kernel.reshape(conv.groups, count, conv.depth, -1).swapaxes(2, 3)
    rows[:, :count, : conv.window.taps * channels] = np.pad(
        by_tap, [(0, 0)] * 3 + [(0, channels - conv.depth)]
    ).reshape(conv.groups, count, -1)
    return rows.view(np.int32).reshape(conv.groups, -1, tile.filters, words).swapaxes(2, 3)
