"""Chooses the four-way dot product of kernels/gpu/int8/dot.cl that a device has, and tests it."""

from __future__ import annotations

import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from yolocl.errors import DeviceError, YoloclWarning
from yolocl.runtime.context import Context
from yolocl.runtime.devices import Device
from yolocl.runtime.launch import Kernel, Launch


class Dot(NamedTuple):
    macro: str
    options: tuple[str, ...] = ()
    claimed: bool = True  # False if only compiling it tells whether the device has it


PLAIN = Dot("PLAIN")


def candidates(device: Device) -> list[Dot]:
    amd = device.kind == "gpu" and device.has("cl_amd_device_attribute_query")
    offered = {
        Dot("DP4A"): device.compute_capability >= 61,
        Dot("SDOT4", claimed=False): amd,
        Dot("SUDOT4", claimed=False): amd,
        Dot("KHRONOS", ("-cl-std=CL3.0",)): device.has("cl_khr_integer_dot_product"),
        Dot("ARM"): device.has("cl_arm_integer_dot_product_int8"),
    }
    return [dot for dot, has in offered.items() if has]


@cache
def working_dot(context: Context) -> Dot:
    for dot in candidates(context.device):
        fault = fault_of(context, dot)
        if fault is None:
            return dot
        if dot.claimed:
            warnings.warn(f"int8's dot product {dot.macro} is left out: {fault}", YoloclWarning, stacklevel=2)
    return PLAIN


def fault_of(context: Context, dot: Dot) -> str | None:
    a, b = np.random.default_rng(0).integers(-127, 128, (2, 64, 4), np.int8)
    a[:2], b[0], b[1] = -127, -127, 127
    sums = np.arange(-32, 32, dtype=np.int32) << 24
    want, queue, buffer = sums + (a.astype(np.int32) * b).sum(axis=1), context.new_queue(), context.upload(sums)
    try:
        program = context.program("gpu/int8/probe.cl", {"DOT": dot.macro}, dot.options)
    except DeviceError as error:
        return str(error)
    Launch(Kernel(program, "try_dot", buffer, context.upload(a), context.upload(b)), (len(sums),), (1,)).enqueue(
        queue, 1
    )
    cl.enqueue_copy(queue, sums, buffer)
    return None if np.array_equal(sums, want) else "it computes wrong results"
