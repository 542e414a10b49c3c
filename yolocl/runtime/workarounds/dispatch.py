"""Calls into a driver that pyopencl does not offer, through the table with which each of its objects begins."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import pyopencl as cl

SPILL_MEM_SIZE_INTEL = 0x4109  # of cl_intel_required_subgroup_size
NUM_EUS_PER_SUB_SLICE_INTEL = 0x4254  # of cl_intel_device_attribute_query

# Places in the dispatch table, which cl_khr_icd fixes.
_GET_DEVICE_INFO, _GET_KERNEL_WORK_GROUP_INFO, _ENQUEUE_WRITE_BUFFER, _ENQUEUE_ND_RANGE_KERNEL = 3, 40, 49, 59
_GET_EXTENSION_FUNCTION = 107
_PINNED_NV = 2  # of cl_nv_create_buffer

_POINTER, _STATUS, _COUNT = ctypes.c_void_p, ctypes.c_int32, ctypes.c_uint32
_SIZE, _FLAGS = ctypes.c_size_t, ctypes.c_uint64
_FIND = ctypes.CFUNCTYPE(_POINTER, _POINTER, ctypes.c_char_p)
_CREATE_BUFFER_NV = ctypes.CFUNCTYPE(_POINTER, _POINTER, _FLAGS, _FLAGS, _SIZE, _POINTER, _POINTER)
# These keep Python's lock, since giving that up takes longer than the call.
_WRITE = ctypes.PYFUNCTYPE(_STATUS, _POINTER, _POINTER, _COUNT, _SIZE, _SIZE, _POINTER, _COUNT, _POINTER, _POINTER)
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


def write_without_event(queue: cl.CommandQueue, buffer: cl.Buffer, start: int, address: int, size: int) -> int:
    """Enqueues a copy from the host, and gives OpenCL's status. The caller keeps the memory until it is done."""
    write = _WRITE(_entry(queue.int_ptr, _ENQUEUE_WRITE_BUFFER))
    return int(write(queue.int_ptr, buffer.int_ptr, False, start, size, address, 0, None, None))


def pin_memory(context: cl.Context, address: int, size: int) -> cl.Buffer | None:
    """By cl_nv_create_buffer, for as long as the buffer lasts. None if the driver refuses."""
    platform = context.devices[0].platform.int_ptr
    create = _FIND(_entry(platform, _GET_EXTENSION_FUNCTION))(platform, b"clCreateBufferNV")
    flags, status = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, ctypes.byref(_STATUS())
    handle = create and _CREATE_BUFFER_NV(create)(context.int_ptr, flags, _PINNED_NV, size, address, status)
    return cast(cl.Buffer, cl.Buffer.from_int_ptr(handle, retain=False)) if handle else None


def _entry(handle: int, place: int) -> int:
    return int(ctypes.POINTER(_POINTER).from_address(handle)[place])


def _query(place: int, objects: tuple[int, ...], name: int, value: ctypes.c_uint32 | ctypes.c_uint64) -> int:
    takes = *[_POINTER] * len(objects), ctypes.c_uint32, ctypes.c_size_t, _POINTER, _POINTER
    query = ctypes.CFUNCTYPE(_STATUS, *takes)(_entry(objects[0], place))
    status = query(*objects, name, ctypes.sizeof(value), ctypes.byref(value), None)
    return 0 if status else value.value
