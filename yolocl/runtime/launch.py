"""A kernel with its arguments and its grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyopencl as cl

from yolocl.errors import DeviceError
from yolocl.runtime.devices import Device
from yolocl.runtime.workarounds.dispatch import SPILL_MEM_SIZE_INTEL, kernel_info, launch_without_event
from yolocl.runtime.workarounds.invokers import share_invokers

NDRange = tuple[int, ...]

_SMALLEST_FITTED_GROUP = 2  # in groups of 1, the common kernels divide their work in another way


class GroupTooLarge(DeviceError):
    pass


class Kernel:
    """Keeps its arguments alive, which OpenCL does not. An int is passed as `int` and a float as `float`."""

    def __init__(self, program: cl.Program, name: str, *arguments: Any) -> None:
        share_invokers()
        self.handle = cl.Kernel(program, name)
        self._arguments: dict[int, Any] = {}
        for index, argument in enumerate(arguments):
            self.set(index, argument)

    def set(self, index: int, argument: Any) -> None:
        held = self._arguments.get(index, self)
        if held is argument or (type(argument) in (int, float) and type(held) is type(argument) and held == argument):
            return  # setting a number takes as long as a launch
        self._arguments[index] = argument
        if isinstance(argument, int):
            argument = np.int32(argument)
        elif isinstance(argument, float):
            argument = np.float32(argument)
        self.handle.set_arg(index, argument)

    def largest_group(self, device: Device) -> int:
        """A kernel's own limit can be below the device's, because of the registers that it uses."""
        if device.compute_capability:  # NVIDIA reports 256 for every kernel, and fits the size that it requires
            return device.largest_group
        info = cl.kernel_work_group_info.WORK_GROUP_SIZE
        return cast(int, self.handle.get_work_group_info(info, self.handle.context.devices[0]))

    def scratch_bytes(self, device: Device) -> int:
        """The private memory that did not fit the registers, as far as the driver tells."""
        handle = self.handle.context.devices[0]
        private = self.handle.get_work_group_info(cl.kernel_work_group_info.PRIVATE_MEM_SIZE, handle)
        return private + (kernel_info(self.handle, handle, SPILL_MEM_SIZE_INTEL) if device.is_intel_gpu else 0)

    def require_group(self, items: int, device: Device) -> None:
        if items > (limit := self.largest_group(device)):
            raise GroupTooLarge(f"{device.name} runs {self.handle.function_name} in groups of {limit}, not {items}")


def fit_group(build: Callable[[int], Kernel], items: int, device: Device) -> tuple[Kernel, int]:
    """A kernel that `build` makes for a group size, and that size: `items`, or less if the kernel allows no more."""
    kernel = build(items)
    while items > _SMALLEST_FITTED_GROUP and (limit := kernel.largest_group(device)) < items:
        items = max(limit, _SMALLEST_FITTED_GROUP)
        kernel = build(items)
    return kernel, items


@dataclass
class Launch:
    """`groups` counts work-groups, and is a function if that depends on the number of images."""

    kernel: Kernel
    groups: NDRange | Callable[[int], NDRange]
    group_size: NDRange

    def enqueue(self, queue: cl.CommandQueue, images: int, after: list[cl.Event] | None = None) -> cl.Event:
        self.set_images(images)
        return cl.enqueue_nd_range_kernel(queue, self.kernel.handle, self.items(images), self.group_size, None, after)

    def set_images(self, images: int) -> None:
        """For a kernel whose arguments depend on their number."""

    def items(self, images: int) -> NDRange:
        groups = self.groups(images) if callable(self.groups) else self.groups
        return tuple([count * size for count, size in zip(groups, self.group_size, strict=True)])


class LaunchSeries:
    """Launches that follow one another in a queue, again and again, and whose events nobody needs."""

    def __init__(self, launches: Sequence[Launch], queue: cl.CommandQueue, device: Device) -> None:
        self._launches, self._queue, self._without_events = launches, queue, bool(device.compute_capability)
        self._calls: dict[int, list[Callable[[], int]]] = {}  # by the number of images

    def enqueue(self, images: int) -> None:
        if not self._without_events:
            for launch in self._launches:
                launch.enqueue(self._queue, images)
            return
        if images not in self._calls:
            self._calls[images] = [
                launch_without_event(self._queue, launch.kernel.handle, launch.items(images), launch.group_size)
                for launch in self._launches
            ]
        for launch, call in zip(self._launches, self._calls[images], strict=True):
            launch.set_images(images)
            if call():
                launch.enqueue(self._queue, images)  # which raises the driver's error
