"""Schedules and tasks for depthwise convolution, in kernels/cpu/int8/depthwise.cl."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from yolocl.backends.cpu.direct import DirectSchedule, split_fields
from yolocl.backends.cpu.int8.bands import BandLayout, line_offsets, schedule_costs, tallest_band
from yolocl.backends.cpu.int8.epilogue import epilogue_fields
from yolocl.backends.cpu.int8.instructions import SOURCE, InstructionSet
from yolocl.backends.cpu.int8.packing import operand_type
from yolocl.backends.cpu.machine import CACHE_LINE, Machine
from yolocl.backends.cpu.tasks import TaskList
from yolocl.engine.workspace import window_fields
from yolocl.plan.target import round_up
from yolocl.quantization.scales import Int8Filters
from yolocl.quantization.stages import Int8Depthwise
from yolocl.runtime.structs import Struct

_ARGS = Struct(SOURCE, "DepthwiseArgs")
_RUN, _VECTORS = 8, 4  # as in the kernel
_L1_CACHE = 6 << 10  # words that a vector's staged input and sums may fill

# In cycles.
_STAGING, _REQUANTIZING, _VECTOR = 2, 4, 100  # for a column, for a row, and for a band's vector of channels


def depthwise_costs(conv: Int8Depthwise, batch: int, machine: Machine) -> dict[DirectSchedule, float]:
    layout, vectors = BandLayout.of(conv), machine.vectors(conv.shape.channels)
    line = 4 * CACHE_LINE // machine.vector  # no two parts write to one cache line

    def cycles(lines: int, part: int, uses: int) -> float:
        staged, rows = conv.depth * layout.phases * _phase_size(conv, layout, lines), layout.rows(conv, lines)
        held = (staged + rows * min(part, _VECTORS)) * machine.vector
        crowding = 1 + 0.3 * ((held > _L1_CACHE) + (held > machine.cache // 4))
        return part * ((staged * _STAGING + rows * (conv.window.taps / 2 + _REQUANTIZING)) * crowding + _VECTOR)

    return schedule_costs(conv, batch, vectors, (vectors, line), machine.workers, cycles)


def add_depthwise(
    tasks: TaskList, conv: Int8Depthwise, filters: Int8Filters, schedule: DirectSchedule, instructions: InstructionSet
) -> None:
    vector, layout, lines = tasks.machine.vector, BandLayout.of(conv), tallest_band(conv, schedule.bands)
    vectors, stride = tasks.machine.vectors(conv.shape.channels), conv.window.stride[1]
    pack = 2 if instructions.tiles else instructions.pack
    taps, phase_size = _taps_of_words(conv, pack), _phase_size(conv, layout, lines)
    offsets = np.add.outer(
        np.arange(conv.depth) * layout.phases * phase_size,
        np.add.outer(line_offsets(conv, phase_size, layout.row_width * stride), taps[:, -1] * conv.window.dilation),
    )
    kernel = np.zeros((vectors * vector, conv.depth * conv.window.size[0], conv.window.size[1] + 1), operand_type(pack))
    kernel[: conv.shape.channels, :, :-1] = filters.kernel.reshape(conv.shape.channels, -1, conv.window.size[1])
    words = np.ascontiguousarray(kernel[..., taps]).view(np.int32).reshape(vectors, vector, -1)
    sums_at = 0 if conv.output else round_up(lines * conv.shape.width * schedule.part * vector // 4, CACHE_LINE)
    staged_at = sums_at + round_up(layout.rows(conv, lines), _RUN) * _VECTORS * vector
    args = {
        "epilogue": epilogue_fields(tasks, conv, filters, instructions.offset * (pack == 4)),
        "source": tasks.workspace.tensor_fields(conv.source),
        "window": window_fields(conv.window),
        "split": split_fields(1, vectors, schedule),
        "layout": layout._asdict(),
        "operands": conv.depth,
        "phase_size": phase_size,
        "segments": offsets.size,
        "steps": tasks.store(np.diff(offsets.reshape(-1), prepend=0) * 4 * vector),
        "weights": tasks.store(words.swapaxes(1, 2)),
        "sums_at": sums_at,
        "staged_at": staged_at,
    }
    own = staged_at + (conv.depth * layout.phases * phase_size + _RUN * stride) * vector
    tasks.add({"DEPTHWISE": -(-vectors // schedule.part) * schedule.bands}, _ARGS, args, own)


def _phase_size(conv: Int8Depthwise, layout: BandLayout, lines: int) -> int:
    return conv.window.before[1] + (lines + layout.halo) * layout.row_width * conv.window.stride[1]


def _taps_of_words(conv: Int8Depthwise, pack: int) -> NDArray[np.int64]:
    """[word, value]: the tap of a window's line that each value of a word meets, or -1 for none."""
    taken = pack if conv.window.dilation == 1 else 1
    taps = np.add.outer(np.arange(conv.window.size[1] - 1, -1, -taken), np.arange(1 - pack, 1))
    taps[:, : pack - taken] = -1
    return np.asarray(np.maximum(taps, -1))
