"""Layouts, schedules and tasks for direct and depthwise convolution, in kernels/cpu/int8/direct.cl."""

from __future__ import annotations

from math import hypot

import numpy as np
from numpy.typing import NDArray

from yolocl.backends.cpu.choices import bandwidth
from yolocl.backends.cpu.direct import DirectSchedule
from yolocl.backends.cpu.int8.epilogue import epilogue_fields
from yolocl.backends.cpu.int8.instructions import SOURCE, InstructionSet
from yolocl.backends.cpu.int8.packing import operand_type, pack_panels
from yolocl.backends.cpu.machine import CACHE_LINE, Machine
from yolocl.backends.cpu.tasks import TaskList
from yolocl.engine.workspace import window_fields
from yolocl.graph.network import Floats
from yolocl.plan.target import NARROW_SPAN, round_up
from yolocl.quantization.scales import Int8Filters, Int8s
from yolocl.quantization.stages import Int8Conv, Int8Depthwise
from yolocl.runtime.structs import Struct

_ARGS = Struct(SOURCE, "DirectArgs")
_LINE = 4 * CACHE_LINE  # bytes, and a row of an AMX tile
_TILE_ROWS = 16
_FILTER_RUN = 64  # as in the kernel
_ROW_RUN = 96  # rows whose sums fit the L1 cache
_FEW_WEIGHTS = 1 << 14  # words for a run of filters, which can be read again for each run of rows

# In cycles.
_STAGING, _REQUANTIZING, _ITEM = 0.1, 4, 600  # for a byte, for a vector and for an item


class StagedInput:
    """How a band of the input lies in scratch memory, and which runs of it make a window. Sizes count bytes."""

    def __init__(self, conv: Int8Conv, instructions: InstructionSet) -> None:
        window, size, width = conv.window, 4 // instructions.pack, conv.source.shape.width
        self.conv, self.depthwise = conv, isinstance(conv, Int8Depthwise)
        self.channels = conv.source.shape.channels if self.depthwise else conv.depth
        (rows, columns), dilation, left = window.size, window.dilation, window.before[1]
        tight = self.channels * size if self.channels <= NARROW_SPAN else round_up(self.channels * size, 4)
        # A pitch that is an even number of lines would put a tile's rows into a few of the cache's sets.
        spread = instructions.tiles and tight % (2 * _LINE) == 0 and not self.depthwise
        self.pixel_size = tight + _LINE * spread
        reach = (rows - 1) * dilation + 1, (columns - 1) * dilation + 1
        needed = (conv.shape.width - 1) * window.stride[1] + reach[1]
        self.row_width = max(-(-max(left + width, needed - left) // window.stride[1]), conv.shape.width)
        self.line_size = self.row_width * window.stride[1] * self.pixel_size
        self.phases, self.halo = min(window.stride[0], reach[0]), (reach[0] - 1) // window.stride[0]
        # A segment is a whole line of the window if that is one run, and otherwise one tap.
        self.joined = 1 if spread or dilation > 1 or self.depthwise else columns
        run = (self.joined - 1) * self.pixel_size + self.channels * size
        self.depth = 1 if self.depthwise else round_up(run, _LINE if instructions.tiles else 8) // 4
        self.segments = window.taps // self.joined * (conv.depth if self.depthwise else 1)
        self._size = size

    def phase_size(self, lines: int) -> int:
        return (lines + self.halo) * self.line_size

    def rows(self, lines: int) -> int:
        return (lines - 1) * self.row_width + self.conv.shape.width

    def offsets(self, lines: int) -> NDArray[np.int64]:
        """Of the segments from a window's start, in a band of so many lines."""
        window, conv = self.conv.window, self.conv
        line, phase = np.divmod(np.arange(window.size[0]) * window.dilation, window.stride[0])
        across = np.arange(0, window.size[1], self.joined) * window.dilation * self.pixel_size
        taps = ((phase * self.phase_size(lines) + line * self.line_size)[:, None] + across).reshape(-1)
        operands = np.arange(conv.depth if self.depthwise else 1) * conv.shape.channels * self._size
        return np.asarray((operands[:, None] + taps).reshape(-1))

    def matrix(self, kernel: Int8s, filters: int, pack: int) -> NDArray[np.int32]:
        """[filters, segments * depth], with zeros wherever a segment holds no channel of a tap."""
        values = np.zeros((filters, self.segments, self.depth * pack), operand_type(pack))
        taps = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), self.segments, self.joined, self.channels)
        for tap in range(self.joined):
            values[: len(kernel), :, tap * self.pixel_size // self._size :][..., : self.channels] = taps[:, :, tap]
        return values.view(np.int32).reshape(filters, -1)


def direct_costs(
    conv: Int8Conv, batch: int, machine: Machine, instructions: InstructionSet
) -> dict[DirectSchedule, float]:
    """Cycles, summed over all cores. Each item stages its own band, and reads its own part of the weights."""
    staged, workers, panel = StagedInput(conv, instructions), machine.workers, instructions.panel(machine)
    groups, side = 1 if staged.depthwise else conv.groups, 2 if conv.pooled else 1
    vectors, lines = machine.vectors(conv.shape.channels // groups), conv.shape.height // side
    panels, words = -(-vectors // panel), staged.segments * staged.depth
    splits = [1] if staged.depthwise else [1, 2, 4, 8, workers, 2 * workers]
    counts = {
        min(count, lines) for power in range(10) for count in (1 << power, workers << power, 3 * workers << power)
    }
    costs = {}
    for part in sorted({min(-(-panels // split) * panel, vectors) for split in splits}, reverse=True):
        for bands in sorted(counts):
            tallest, items = -(-lines // bands) * side, batch * groups * bands * -(-vectors // part)
            turns = -(-items // workers)
            height = tallest if turns == 1 else lines * side / bands
            rows = round_up(staged.rows(tallest), _TILE_ROWS if instructions.tiles else 1) * height / tallest
            size, weights = staged.phases * staged.phase_size(tallest), words * part * machine.vector
            reads = 1 if weights > machine.cache // 2 else 1 / turns
            summing = hypot(rows * words * part * instructions.cycles, weights * reads / bandwidth(machine))
            crowding = 1 + max(size / (4 * machine.cache) - 0.25, 0) / 2
            item = (summing + rows * part * _REQUANTIZING + size * _STAGING) * crowding + _ITEM + weights / 12
            costs[DirectSchedule(bands, part)] = item * turns * workers
    return costs


def add_direct(
    tasks: TaskList, conv: Int8Conv, filters: Int8Filters, schedule: DirectSchedule, instructions: InstructionSet
) -> None:
    machine, staged, side = tasks.machine, StagedInput(conv, instructions), 2 if conv.pooled else 1
    groups = 1 if staged.depthwise else conv.groups
    vectors, lines = (
        machine.vectors(conv.shape.channels // groups),
        -(-conv.shape.height // side // schedule.bands) * side,
    )
    run_filters = min(_FILTER_RUN, schedule.part * machine.vector)
    few_weights = staged.segments * staged.depth * run_filters <= _FEW_WEIGHTS
    run = _ROW_RUN * (_FILTER_RUN // run_filters) if few_weights else round_up(staged.rows(lines), _TILE_ROWS)
    sums_at = 0 if conv.output else round_up(lines * conv.shape.width * run_filters // 4, CACHE_LINE)
    staged_at = sums_at + round_up(run * run_filters, CACHE_LINE)
    # Rows that are only there to fill a tile read past the band.
    beyond = (_TILE_ROWS * conv.window.stride[1] + conv.window.before[1]) * staged.pixel_size + 4 * _LINE
    args = {
        "epilogue": epilogue_fields(tasks, conv, filters, instructions.offset),
        "source": tasks.workspace.tensor_fields(conv.source),
        "window": window_fields(conv.window),
        "groups": groups,
        "group_vectors": vectors,
        "part_vectors": schedule.part,
        "bands": schedule.bands,
        **{name: getattr(staged, name) for name in _ARGS.names & vars(staged).keys()},
        "phase_size": staged.phase_size(lines),
        "run": run,
        "offsets": tasks.store(staged.offsets(lines)),
        "weights": _store_weights(tasks, staged, filters.kernel, schedule.part, instructions),
        "sums_at": sums_at,
        "staged_at": staged_at,
    }
    own = staged_at + (staged.phases * staged.phase_size(lines) + beyond) // 4
    tasks.add({"DIRECT": groups * -(-vectors // schedule.part) * schedule.bands}, _ARGS, args, own)


def _store_weights(tasks: TaskList, staged: StagedInput, kernel: Int8s, part: int, instructions: InstructionSet) -> int:
    machine, words = tasks.machine, staged.segments * staged.depth
    filters = round_up(len(kernel), machine.vector)
    if staged.depthwise:
        taps = np.pad(kernel.reshape(len(kernel), -1), ((0, filters - len(kernel)), (0, 0))).astype(np.int32) & 0xFFFF
        return tasks.store(taps.reshape(-1, machine.vector, words).swapaxes(1, 2))

    def write(to: Floats) -> None:
        matrix, groups = staged.matrix(kernel, filters, instructions.pack), staged.conv.groups
        for rows, room in zip(np.split(matrix, groups), np.split(to.view(np.int32), groups), strict=True):
            pack_panels(rows, room, part, instructions.panel(machine), machine.vector)

    return tasks.reserve(filters * words, write)
