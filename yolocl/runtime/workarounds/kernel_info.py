"""Intel's GPUs tell of spilled registers through a query that pyopencl refuses to pass on."""

from __future__ import annotations

import ctypes

import pyopencl as cl

SPILL_MEM_SIZE_INTEL = 0x4109  # of cl_intel_required_subgroup_size

_GET_KERNEL_WORK_GROUP_INFO = 40  # its place in the dispatch table, which cl_khr_icd fixes
_POINTER = ctypes.c_void_p
_QUERY = ctypes.CFUNCTYPE(ctypes.c_int32, _POINTER, _POINTER, ctypes.c_uint32, ctypes.c_size_t, _POINTER, _POINTER)


def kernel_info(kernel: cl.Kernel, device: cl.Device, name: int) -> int:
    """A 64-bit value from clGetKernelWorkGroupInfo, or 0 if the driver does not know the query."""
    table = ctypes.POINTER(_POINTER).from_address(kernel.int_ptr)  # every object of a driver begins with it
    query, value = _QUERY(table[_GET_KERNEL_WORK_GROUP_INFO]), ctypes.c_uint64()
    status = query(kernel.int_ptr, device.int_ptr, name, ctypes.sizeof(value), ctypes.byref(value), None)
    return 0 if status else value.value
