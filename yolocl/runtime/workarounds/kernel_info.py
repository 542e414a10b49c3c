"""Intel's GPUs tell of their cores and of spilled registers through queries that pyopencl refuses to pass on."""

from __future__ import annotations

import ctypes

import pyopencl as cl

SPILL_MEM_SIZE_INTEL = 0x4109  # of cl_intel_required_subgroup_size
NUM_EUS_PER_SUB_SLICE_INTEL = 0x4254  # of cl_intel_device_attribute_query

_GET_DEVICE_INFO, _GET_KERNEL_WORK_GROUP_INFO = 3, 40  # their places in the dispatch table, which cl_khr_icd fixes
_POINTER = ctypes.c_void_p


def kernel_info(kernel: cl.Kernel, device: cl.Device, name: int) -> int:
    """A 64-bit value from clGetKernelWorkGroupInfo, or 0 if the driver does not know the query."""
    return _query(_GET_KERNEL_WORK_GROUP_INFO, (kernel.int_ptr, device.int_ptr), name, ctypes.c_uint64())


def device_info(device: cl.Device, name: int) -> int:
    """A 32-bit value from clGetDeviceInfo, or 0 if the driver does not know the query."""
    return _query(_GET_DEVICE_INFO, (device.int_ptr,), name, ctypes.c_uint32())


def _query(place: int, objects: tuple[int, ...], name: int, value: ctypes.c_uint32 | ctypes.c_uint64) -> int:
    table = ctypes.POINTER(_POINTER).from_address(objects[0])  # every object of a driver begins with it
    takes = *[_POINTER] * len(objects), ctypes.c_uint32, ctypes.c_size_t, _POINTER, _POINTER
    query = ctypes.CFUNCTYPE(ctypes.c_int32, *takes)(table[place])
    status = query(*objects, name, ctypes.sizeof(value), ctypes.byref(value), None)
    return 0 if status else value.value
