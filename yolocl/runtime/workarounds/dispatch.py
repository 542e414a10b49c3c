"""Calls into a driver that pyopencl does not offer, through the table with which each of its objects begins."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial

import pyopencl as cl

SPILL_MEM_SIZE_INTEL = 0x4109  # of cl_intel_required_subgroup_size
NUM_EUS_PER_SUB_SLICE_INTEL = 0x4254  # of cl_intel_device_attribute_query

# Places in the dispatch table, which cl_khr_icd fixes.
_GET_DEVICE_INFO, _GET_KERNEL_WORK_GROUP_INFO, _ENQUEUE_ND_RANGE_KERNEL = 3, 40, 59
_POINTER, _STATUS, _COUNT = ctypes.c_void_p, ctypes.c_int32, ctypes.c_uint32
# It keeps Python's lock, since giving that up takes longer than the call.
_ENQUEUE = ctypes.PYFUNCTYPE(
    _STATUS, _POINTER, _POINTER, _COUNT, _POINTER, _POINTER, _POINTER, _COUNT, _POINTER, _POINTER
)


def kernel_info(kernel: cl.Kernel, device: cl.Device, name: int) -> int:
    """A 64-bit value from clGetKernelWorkGroupInfo, or 0 if the driver does not know the query."""
    return _query(_GET_KERNEL_WORK_GROUP_INFO, (kernel.int_ptr, device.int_ptr), name, ctypes.c_uint64())


def device_info(device: cl.Device, name: int) -> int:
    """A 32-bit value from clGetDeviceInfo, or 0 if the driver does not know the query."""
    return _query(_GET_DEVICE_INFO, (device.int_ptr,), name, ctypes.c_uint32())


def launch_without_event(
    queue: cl.CommandQueue, kernel: cl.Kernel, items: Sequence[int], group_size: Sequence[int]
) -> Callable[[], int]:
    """A call that enqueues the kernel and gives OpenCL's status. The caller keeps the queue and the kernel alive.

    pyopencl asks for an event with every launch, which costs NVIDIA's driver 1.5 to 2 microseconds.
    """
    sizes = ((ctypes.c_size_t * len(items))(*values) for values in (items, group_size))
    enqueue = _ENQUEUE(_entry(queue.int_ptr, _ENQUEUE_ND_RANGE_KERNEL))
    return partial(enqueue, queue.int_ptr, kernel.int_ptr, len(items), None, *sizes, 0, None, None)


def _entry(handle: int, place: int) -> int:
    return int(ctypes.POINTER(_POINTER).from_address(handle)[place])


def _query(place: int, objects: tuple[int, ...], name: int, value: ctypes.c_uint32 | ctypes.c_uint64) -> int:
    takes = *[_POINTER] * len(objects), ctypes.c_uint32, ctypes.c_size_t, _POINTER, _POINTER
    query = ctypes.CFUNCTYPE(_STATUS, *takes)(_entry(objects[0], place))
    status = query(*objects, name, ctypes.sizeof(value), ctypes.byref(value), None)
    return 0 if status else value.value
