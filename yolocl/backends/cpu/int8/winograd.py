"""Whole-number weights and tasks for Winograd convolution, in kernels/cpu/int8/winograd.cl."""

from __future__ import annotations

import numpy as np

from yolocl.backends.cpu import winograd
from yolocl.backends.cpu.int8.epilogue import epilogue_fields
from yolocl.backends.cpu.int8.packing import pack_panels
from yolocl.backends.cpu.tasks import TaskList
from yolocl.backends.cpu.winograd import WinogradSchedule
from yolocl.backends.cpu.winograd_variants import VARIANTS, WinogradVariant, weight_transform
from yolocl.graph.network import Floats
from yolocl.plan.target import round_up
from yolocl.quantization.requantization import largest_sums
from yolocl.quantization.scales import Int8Filters
from yolocl.quantization.stages import Int8Conv

# What makes each of a line's transformed weights whole. The kernel multiplies F4's last by 4 more.
_FACTORS = {"F3": [6] * 5, "F4": [24] * 5 + [6], "F4_STRIDED": [6] * 6}


def variants_for(conv: Int8Conv) -> list[WinogradVariant]:
    return [variant for variant in winograd.variants_for(conv) if variant.name in _FACTORS]


def depth_of(conv: Int8Conv) -> int:
    """In words of two shorts."""
    return round_up(conv.depth, 4) // 2


def is_exact(variant: WinogradVariant, filters: Int8Filters) -> bool:
    """Whether no input can overflow the sums, which the kernel holds multiplied by a power of two."""
    return bool(largest_sums(filters).max() * (_FACTORS[variant.name][0] ** 2 // 9) < 1 << 31)


def add_winograd(tasks: TaskList, conv: Int8Conv, filters: Int8Filters, schedule: WinogradSchedule, panel: int) -> None:
    machine, variant, depth = tasks.machine, VARIANTS[schedule.variant], depth_of(conv)
    factors = np.outer(_FACTORS[variant.name], _FACTORS[variant.name]).reshape(-1, 1)
    transform = np.rint(weight_transform(variant) * factors).astype(np.float32)  # whose products are exact, and quick
    count = round_up(conv.shape.channels, machine.vector)

    def write(to: Floats) -> None:
        kernel = np.pad(filters.kernel, ((0, count - conv.shape.channels), (0, -conv.depth % 4), (0, 0), (0, 0)))
        taps = np.empty((count * depth, 2, 9), np.float32)
        pack_panels(kernel.reshape(count, depth, 2, 9), taps, schedule.part, panel, machine.vector)
        step = schedule.part * machine.vector * depth if schedule.blocks else len(taps)
        for first in range(0, len(taps), step):
            run = taps[first : first + step].reshape(-1, 9)
            planes = to[first * len(transform) :].view(np.int16)[: len(transform) * len(run)]
            planes.reshape(len(transform), -1)[...] = transform @ run.T

    weights = tasks.reserve(len(transform) * count * depth, write)
    fields = {"epilogue": epilogue_fields(tasks, conv, filters), "weights": weights, "half_weights": 0, "bias": 0}
    winograd.schedule_winograd(tasks, conv, schedule, depth, fields)
