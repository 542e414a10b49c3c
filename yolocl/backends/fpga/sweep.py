"""How the pipeline goes through one pass: the counts that its four kernels must agree on, and their limits."""

from __future__ import annotations

import numpy as np

from yolocl.backends.fpga.design import MIN_POOL_WIDTH, Design
from yolocl.backends.fpga.schedule import make_schedule
from yolocl.backends.fpga.steps import FpgaStep, Pass
from yolocl.errors import DeviceError
from yolocl.graph.network import Network


class DesignLimitError(DeviceError):
    """A layer is too large for a design's on-chip buffers."""


def checked_steps(network: Network, design: Design) -> list[FpgaStep]:
    """The steps that give the network's usual outputs, if all of them are within the design's limits."""
    steps = make_schedule(network, network.outputs, design).steps
    for step in steps:
        if isinstance(step, Pass):
            Sweep(step, design)
    return steps


def _ceil(count: int, size: int) -> int:
    return -(-count // size)


class Sweep:
    def __init__(self, step: Pass, design: Design) -> None:
        self.step, self.design = step, design
        self._divide_filters()
        self._divide_rows()
        self._measure_pool()

    def _divide_filters(self) -> None:
        """Each group of lanes reads one band of the channels: all of them, unless the convolution is grouped."""
        sums, vec, lanes = self.step.sums, self.design.vec_size, self.design.lane_num
        count, depth = sums.shape.channels, self.step.channels // sums.groups
        self.first_channels = np.arange(count) // (count // sums.groups) * depth  # of each filter
        self.bands = (self.first_channels[::lanes] // vec).astype(np.int32)
        ends = self.first_channels + depth - self.bands.repeat(lanes)[:count] * vec
        self.groups, self.vecs = len(self.bands), _ceil(int(ends.max()), vec)
        self.steps = sums.window.taps * self.vecs

    def _divide_rows(self) -> None:
        """A row is cut into equal tiles, as wide as a bank of the window buffer allows."""
        window, width = self.step.sums.window, self.step.sums.shape.width
        self.column_size = window.size[0] * self.vecs
        reach, room = (window.size[1] - 1) * window.dilation + 1, self.design.max_steps // self.column_size
        if reach > room:
            self._refuse("a window of {} values", reach * self.column_size * self.design.vec_size, "max_window")
        self.tiles = _ceil(width, (room - reach) // window.stride[1] + 1)
        self.tile = _ceil(width, self.tiles)
        self.last_tile = width - (self.tiles - 1) * self.tile
        self.tile_columns = (self.tile - 1) * window.stride[1] + reach
        self.fetches = self.tile_columns * self.column_size

    def _measure_pool(self) -> None:
        pool, source, pooled = self.step.pool, self.step.sums.shape, self.step.pooled
        self.corner = [size - 1 - before for size, before in zip(pool.size, pool.before, strict=True)]
        self.pool_rows = max(source.height, self.corner[0] + (pooled.height - 1) * pool.stride[0] + 1)
        self.pool_columns = max(source.width, self.corner[1] + (pooled.width - 1) * pool.stride[1] + 1)
        if pool.size[0] > 1:
            self.pool_columns = max(self.pool_columns, MIN_POOL_WIDTH)
            if self.pool_columns > self.design.max_width:
                self._refuse("a pool over rows of {} pixels", self.pool_columns, "max_width")

    def _refuse(self, what: str, needed: int, limit: str) -> None:
        raise DesignLimitError(
            f"Layer {self.step.layer} needs {what.format(needed)}, and this design's {limit} is "
            f"{getattr(self.design, limit)}. Use a smaller model or size, or a board file with a larger {limit}."
        )

    # Each kernel's scalar arguments, with the names and in the order that its signature has.

    def read_arguments(self) -> dict[str, int]:
        source, sums, vec = self.step.source, self.step.sums, self.design.vec_size
        window, pitch, (_, height, width) = sums.window, source.pitch // vec, source.shape
        row_dy = 0 if self.step.stacked else window.dilation
        return {
            "groups": self.groups,
            "vecs": self.vecs,
            "offset": source.offset // vec,
            "pitch": pitch,
            "channels": self.step.channels,
            "height": height,
            "width": width,
            "top": window.before[0],
            "left": window.before[1],
            "stride_y": window.stride[0],
            "row_dy": row_dy,
            "row_step": source.span // window.size[0] // vec if self.step.stacked else row_dy * width * pitch,
            "out_height": sums.shape.height,
            "tiles": self.tiles,
            "tile_dx": self.tile * window.stride[1],
            "tile_columns": self.tile_columns,
            "fetches": self.fetches,
            "sends": self.tile * self.steps,
            "last_sends": self.last_tile * self.steps,
            "steps": self.steps,
            "column_size": self.column_size,
            "column_gap": (window.dilation - 1) * self.column_size,
            "window_step": window.stride[1] * self.column_size,
        }

    def conv_arguments(self) -> dict[str, int]:
        counts = {"groups": self.groups, "steps": self.steps, "pixels": self.step.sums.shape.pixels}
        return counts | {"looks_up": int(self.step.looks_up)} if self.design.tables else counts

    def pool_arguments(self) -> dict[str, int]:
        pool, source, pooled = self.step.pool, self.step.sums.shape, self.step.pooled
        return {
            "groups": self.groups,
            "height": source.height,
            "width": source.width,
            "rows": self.pool_rows,
            "columns": self.pool_columns,
            "size_y": pool.size[0],
            "size_x": pool.size[1],
            "first_y": self.corner[0],
            "first_x": self.corner[1],
            "stride_y": pool.stride[0],
            "stride_x": pool.stride[1],
            "out_height": pooled.height,
            "out_width": pooled.width,
        }

    def write_arguments(self) -> dict[str, int]:
        output, repeat, word = self.step.output, self.step.repeat, self.design.word_size
        pitch = output.pitch // word
        return {
            "groups": self.groups,
            "offset": output.offset // word,
            "pitch": pitch,
            "words": _ceil(output.shape.channels, word),
            "height": self.step.pooled.height,
            "width": self.step.pooled.width,
            "repeat": repeat,
            "row_step": output.shape.width * pitch,
            "block_step": repeat * pitch,
            "block_row_step": repeat * output.shape.width * pitch,
        }
