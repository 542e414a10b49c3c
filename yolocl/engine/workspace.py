"""The memory that a plan runs in, and its tensors as kernel arguments."""

from __future__ import annotations

import pyopencl as cl

from yolocl.errors import DeviceError
from yolocl.graph.layers import Window
from yolocl.plan.activations import SLOPES
from yolocl.plan.planner import Plan
from yolocl.plan.precision import Precision
from yolocl.plan.stages import Conv, Tensor
from yolocl.runtime.context import Context, fill_with_zeros
from yolocl.runtime.devices import Device
from yolocl.runtime.structs import Fields, Struct
from yolocl.runtime.workarounds.pages import prefer_huge_pages

MAX_INDEX = 2**31 - 1  # kernels index with 32 bits
TENSOR = Struct("common/tensor.cl", "Tensor")
WINDOW = Struct("common/tensor.cl", "Window")


class Workspace:
    def __init__(self, context: Context, queue: cl.CommandQueue, plan: Plan, batch: int, precision: Precision) -> None:
        self.context, self.queue, self.plan, self.batch, self.precision = context, queue, plan, batch, precision
        check_room(plan, context.device, batch, precision)
        self.arena = self.zeros(plan.image_stride * batch * precision.itemsize)
        self._scratch: dict[str, cl.Buffer] = {}

    def zeros(self, size: int) -> cl.Buffer:
        buffer = self.context.allocate(size)
        prefer_huge_pages(self.queue, buffer)
        fill_with_zeros(self.queue, buffer)
        return buffer

    def scratch(self, name: str, size: int) -> cl.Buffer:
        """Memory that is only valid within one stage, so that all stages can share it. It grows by doubling."""
        held = self._scratch.get(name)
        if held is None or held.size < size:
            doubled = min(2 * held.size if held else 0, self.context.device.largest_buffer)
            held = self._scratch[name] = self.zeros(max(size, doubled))
        return held

    def tensor_fields(self, tensor: Tensor) -> Fields:
        return {
            "offset": tensor.offset,
            "pitch": tensor.pitch,
            "image_stride": self.plan.image_stride,
            "span": tensor.span,
            **tensor.shape._asdict(),
        }

    def tensor(self, tensor: Tensor) -> bytes:
        return TENSOR.pack(self.tensor_fields(tensor))

    def epilogue_fields(self, conv: Conv) -> Fields:
        """Those that the CPU's and the GPU's Epilogue structs have in common."""
        tensors = {name: tensor and self.tensor_fields(tensor) for name, tensor in conv.epilogue_tensors.items()}
        return {**tensors, "height": conv.shape.height, "width": conv.shape.width}


def check_room(plan: Plan, device: Device, batch: int, precision: Precision) -> None:
    """Refuse a plan that cannot fit the device. This needs no weights and allocates nothing."""
    itemsize = precision.itemsize
    tensors = plan.image_stride * batch * itemsize
    total = tensors + itemsize * sum(stage.weight_count for stage in plan.stages)
    largest = min(device.largest_buffer, MAX_INDEX * itemsize)
    if total > device.memory:
        lack = f"{total / 2**20:,.0f} MiB, and {device.name} has {device.memory / 2**20:,.0f} MiB"
    elif tensors > largest:
        lack = f"{tensors / 2**20:,.0f} MiB in one piece, and {device.name} allows {largest / 2**20:,.0f} MiB"
    else:
        return
    raise DeviceError(f"At batch {batch} this model needs at least {lack}. Use a smaller batch or size.")


def window_fields(window: Window) -> Fields:
    return {
        "height": window.size[0],
        "width": window.size[1],
        "stride_y": window.stride[0],
        "stride_x": window.stride[1],
        "top": window.before[0],
        "left": window.before[1],
        "dilation": window.dilation,
    }


def activation_settings(activation: str) -> tuple[dict[str, str], float]:
    """The macros and the slope for kernels/common/activations.cl. An activation that it lacks fails to compile."""
    return ({}, SLOPES[activation]) if activation in SLOPES else ({"ACTIVATION": f"act_{activation}"}, 0.0)
