"""Layouts, schedules and tasks for direct convolution, in kernels/cpu/int8/direct.cl."""

from __future__ import annotations

from math import hypot

import numpy as np
from numpy.typing import NDArray

from yolocl.backends.cpu.choices import bandwidth
from yolocl.backends.cpu.direct import DirectSchedule, split_fields
from yolocl.backends.cpu.int8.bands import BandLayout, line_offsets, schedule_costs, tallest_band
from yolocl.backends.cpu.int8.epilogue import epilogue_fields
from yolocl.backends.cpu.int8.instructions import SOURCE, InstructionSet
from yolocl.backends.cpu.int8.packing import operand_type, pack_panels
from yolocl.backends.cpu.machine import CACHE_LINE, Machine
from yolocl.backends.cpu.tasks import TaskList
from yolocl.engine.workspace import window_fields
from yolocl.graph.network import Floats
from yolocl.plan.target import NARROW_SPAN, round_up
from yolocl.quantization.scales import Int8Filters, Int8s, pair_sums
from yolocl.quantization.stages import Int8Conv
from yolocl.runtime.structs import Struct

_ARGS = Struct(SOURCE, "DirectArgs")
_LINE = 4 * CACHE_LINE  # bytes, and a row of an AMX tile
_TILE_ROWS = 16
_FILTER_RUN, _STRIP_LINES = 64, 3  # as in the kernel
_ROW_RUN = 96  # rows whose sums fit the L1 cache
_FEW_WEIGHTS = 1 << 14  # words for a run of filters, which can be read again for each run of rows
_LARGEST_PAIR = 128  # that 255 can multiply within a short

# In cycles.
_STAGING, _REQUANTIZING = 0.1, 4  # for a byte, and for a vector


class StagedInput:
    """How a band of the input lies in scratch memory, and which runs of it make a window. Sizes count bytes."""

    def __init__(self, conv: Int8Conv, instructions: InstructionSet) -> None:
        window, size = conv.window, 4 // instructions.pack
        self.conv, self.layout, self._size = conv, BandLayout.of(conv), size
        narrow = conv.source.shape.channels <= NARROW_SPAN
        self.strips = narrow and window.size[0] == _STRIP_LINES and window.dilation == conv.groups == 1
        if self.strips:
            self.layout = self.layout._replace(phases=1, halo=0)
        self._values = conv.depth * (_STRIP_LINES if self.strips else 1)  # of a staged pixel
        tight = self._values * size if narrow else round_up(self._values * size, 4)
        # A pitch that is an even number of lines would put a tile's rows into a few of the cache's sets.
        spread = instructions.tiles and tight % (2 * _LINE) == 0
        self.pixel_size = tight + _LINE * spread
        self.line_size = self.layout.row_width * window.stride[1] * self.pixel_size
        # A segment is a whole line of the window if that is one run, and otherwise one tap.
        self._joined = 1 if spread or window.dilation > 1 else window.size[1]
        run = (self._joined - 1) * self.pixel_size + self._values * size
        self.depth = round_up(run, _LINE if instructions.tiles else 8) // 4
        self.segments = 1 if self.strips else window.taps // self._joined

    def phase_size(self, lines: int) -> int:
        return (lines + self.layout.halo) * self.line_size

    def offsets(self, lines: int) -> NDArray[np.int64]:
        """Of the segments from a window's start, in a band of so many lines. For strips, also a line of zeros."""
        conv, window = self.conv, self.conv.window
        if self.strips:
            return np.zeros(conv.source.shape.width * conv.source.pitch // 4 + 1, np.int64)
        across = np.arange(0, window.size[1], self._joined) * window.dilation * self.pixel_size
        return np.asarray(np.add.outer(line_offsets(conv, self.phase_size(lines), self.line_size), across))

    def matrix(self, kernel: Int8s, filters: int, pack: int) -> NDArray[np.int32]:
        """[filters, segments * depth], with zeros wherever a segment holds no channel of a tap."""
        values = np.zeros((filters, self.segments, self.depth * pack), operand_type(pack))
        taps = kernel.transpose((0, 3, 2, 1) if self.strips else (0, 2, 3, 1))
        taps = taps.reshape(len(kernel), self.segments, self._joined, self._values)
        for tap in range(self._joined):
            values[: len(kernel), :, tap * self.pixel_size // self._size :][..., : self._values] = taps[:, :, tap]
        return values.view(np.int32).reshape(filters, -1)


def direct_costs(
    conv: Int8Conv, batch: int, machine: Machine, instructions: InstructionSet
) -> dict[DirectSchedule, float]:
    """Each item stages its own band, and reads its own part of the weights."""
    if instructions.pairs and conv.window.taps == 1:
        instructions = instructions.in_pairs
    staged, workers, panel = StagedInput(conv, instructions), machine.workers, instructions.panel(machine)
    vectors, words = machine.vectors(conv.shape.channels // conv.groups), staged.segments * staged.depth

    def cycles(lines: int, part: int, uses: int) -> float:
        rows = round_up(staged.layout.rows(conv, lines), _TILE_ROWS if instructions.tiles else 1)
        size, weights = staged.layout.phases * staged.phase_size(lines), words * part * machine.vector
        reads = 1 if weights > machine.cache // 2 else 1 / uses
        summing = hypot(rows * words * part * instructions.cycles, weights * reads / bandwidth(machine))
        crowding = 1 + max(size / (4 * machine.cache) - 0.25, 0) / 2
        return (summing + rows * part * _REQUANTIZING + size * _STAGING) * crowding + weights / 12

    parts = (round_up(-(-vectors // split), panel) for split in (1, 2, 4, 8, workers, 2 * workers))
    return schedule_costs(conv, batch * conv.groups, vectors, parts, workers, cycles)


def add_direct(
    tasks: TaskList, conv: Int8Conv, filters: Int8Filters, schedule: DirectSchedule, instructions: InstructionSet
) -> None:
    if instructions.pairs and conv.window.taps == 1 and pair_sums(filters.kernel).max() <= _LARGEST_PAIR:
        instructions = instructions.in_pairs
    machine, staged, lines = tasks.machine, StagedInput(conv, instructions), tallest_band(conv, schedule.bands)
    vectors = machine.vectors(conv.shape.channels // conv.groups)
    run_filters = min(_FILTER_RUN, schedule.part * machine.vector)
    if instructions.tiles:  # one block of rows stays in the L1 cache, and the weights stream past it
        run = 2 * _TILE_ROWS * (_FILTER_RUN // run_filters)
    elif staged.segments * staged.depth * run_filters <= _FEW_WEIGHTS:
        run = _ROW_RUN * (_FILTER_RUN // run_filters)
    else:
        run = staged.layout.rows(conv, lines)
    sums_at = 0 if conv.output else round_up(lines * conv.shape.width * run_filters // 4, CACHE_LINE)
    staged_at = sums_at + round_up(run * run_filters, CACHE_LINE)
    # Rows that are only there to fill a tile read past the band.
    beyond = (_TILE_ROWS * conv.window.stride[1] + conv.window.before[1]) * staged.pixel_size + 4 * _LINE
    args = {
        "epilogue": epilogue_fields(tasks, conv, filters, instructions.offset * (instructions.pack == 4)),
        "source": tasks.workspace.tensor_fields(conv.source),
        "window": window_fields(conv.window),
        "split": split_fields(conv.groups, vectors, schedule),
        "layout": staged.layout._asdict(),
        "pack": instructions.pack,
        "strips": staged.strips,
        "channels": conv.depth,
        "pixel_size": staged.pixel_size,
        "line_size": staged.line_size,
        "phase_size": staged.phase_size(lines),
        "run": run,
        "segments": staged.segments,
        "depth": staged.depth,
        "offsets": tasks.store(staged.offsets(lines)),
        "weights": _store_weights(tasks, staged, filters.kernel, schedule.part, instructions),
        "sums_at": sums_at,
        "staged_at": staged_at,
    }
    own = staged_at + (staged.layout.phases * staged.phase_size(lines) + beyond) // 4
    tasks.add({"DIRECT": conv.groups * -(-vectors // schedule.part) * schedule.bands}, _ARGS, args, own)


def _store_weights(tasks: TaskList, staged: StagedInput, kernel: Int8s, part: int, instructions: InstructionSet) -> int:
    machine, filters = tasks.machine, round_up(len(kernel), tasks.machine.vector)

    def write(to: Floats) -> None:
        matrix, groups = staged.matrix(kernel, filters, instructions.pack), staged.conv.groups
        for rows, room in zip(np.split(matrix, groups), np.split(to.view(np.int32), groups), strict=True):
            pack_panels(rows, room, part, instructions.panel(machine), machine.vector)

    return tasks.reserve(filters * staged.segments * staged.depth, write)
