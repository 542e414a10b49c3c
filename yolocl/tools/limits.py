"""Measures the rates that bound a stage's time on a device."""

from __future__ import annotations

from functools import cache, partial
from typing import NamedTuple

import pyopencl as cl

from yolocl.backends.cpu.machine import Machine
from yolocl.runtime.context import Context, device_errors, fill_with_zeros
from yolocl.runtime.launch import Kernel, Launch, fit_group
from yolocl.runtime.workarounds.pages import prefer_huge_pages

_PROBE_BYTES = 1 << 29  # more than any cache
_ROUNDS = 5
_GROUPS_PER_UNIT = 8
_PRODUCTS_PER_UNIT = 1 << 28  # a few milliseconds, on a CPU's core or a GPU's multiprocessor
_MMA_PRODUCTS = 16 * 8 * 16


class Limits(NamedTuple):
    """Rates are per millisecond."""

    launch_ms: float  # of a kernel that does nothing, by the device's clock
    bytes: float
    products: float  # multiply-adds in float32
    tensor_products: float | None  # in half precision, by `mma.sync`


@cache
def measure_limits(context: Context, tensor_cores: bool) -> Limits:
    """Each is the best of several runs, since whatever else uses the device can only lower it."""
    device, groups = context.device, _GROUPS_PER_UNIT * context.compute_units
    on_cpu = device.kind == "cpu"
    vector, group_size = (Machine.of(context).vector, 1) if on_cpu else (4, min(256, device.largest_group))
    with device_errors(device):
        queue = context.new_queue(timed=True)
        values = context.allocate(min(_PROBE_BYTES, device.largest_buffer, device.memory // 4))
        prefer_huge_pages(queue, values)
        fill_with_zeros(queue, values)

        def build(name: str, items: int) -> Kernel:
            return context.kernel("common/peaks.cl", name, {"VEC": vector, "HALF": 0, "GROUP_SIZE": items}, values, 0)

        def probe(name: str, work: int, step: int) -> tuple[int, float]:
            """The work that it did, up to `work`, and its time. A work-item does `step` for each of its `count`."""
            kernel, size = fit_group(partial(build, name), group_size, device)
            count = work // (4 * step * groups * size) * 4
            kernel.set(1, count)
            return count * step * groups * size, _best_ms(queue, Launch(kernel, (groups,), (size,)))

        read, read_ms = probe("read_memory", values.size, 4 * vector)
        products, products_ms = probe("multiply_add", _PRODUCTS_PER_UNIT * context.compute_units, 12 * vector)
        idle, size = fit_group(partial(build, "multiply_add"), group_size, device)
        launch_ms = _best_ms(queue, Launch(idle, (1,), (size,)))
        tensor_products = _tensor_rate(context, queue, values) if tensor_cores else None
        return Limits(launch_ms, read / read_ms, products / products_ms, tensor_products)


def _tensor_rate(context: Context, queue: cl.CommandQueue, values: cl.Buffer) -> float:
    groups, warps = _GROUPS_PER_UNIT * context.compute_units, 4
    count = 16 * _PRODUCTS_PER_UNIT // (_GROUPS_PER_UNIT * warps * 8 * _MMA_PRODUCTS)
    macros = {"EMULATED": 0, "TURING": context.device.compute_capability < 80}
    kernel = context.kernel("nvidia/peak.cl", "tensor_peak", macros, values, count)
    return groups * warps * count * 8 * _MMA_PRODUCTS / _best_ms(queue, Launch(kernel, (groups,), (32 * warps,)))


def _best_ms(queue: cl.CommandQueue, launch: Launch) -> float:
    events = [launch.enqueue(queue, 1) for _ in range(_ROUNDS)]
    queue.finish()
    return max(min(int(event.profile.end - event.profile.start) for event in events), 1) / 1e6
