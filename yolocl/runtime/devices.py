"""The OpenCL devices of this machine."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cache

import pyopencl as cl

from yolocl.runtime.drivers import register_pip_runtimes
from yolocl.runtime.forks import check_process
from yolocl.runtime.workarounds.dispatch import NUM_EUS_PER_SUB_SLICE_INTEL, device_info
from yolocl.runtime.workarounds.pinning import noting_driver_threads
from yolocl.runtime.workarounds.pocl_cache import provide_pocl_cache
from yolocl.util.resources import memory_limit

_INTELS_DRIVER = "cl_intel_required_subgroup_size"
_OLD_SUB_SLICE = 8  # execution units, where the driver is too old to say


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    platform: str
    driver: str
    kind: str  # gpu, cpu, fpga or other
    compute_units: int  # see count_units
    memory: int  # bytes, as are the next two
    largest_buffer: int
    local_memory: int
    largest_group: int  # work-items
    shares_host_memory: bool
    handle: cl.Device = field(compare=False, repr=False)

    def has(self, extension: str) -> bool:
        return extension in self.handle.extensions.split()

    @property
    def compute_capability(self) -> int:
        """NVIDIA's number for the architecture, such as 86 or 90. It is 0 for other devices."""
        if not self.has("cl_nv_device_attribute_query"):
            return 0
        return int(10 * self.handle.compute_capability_major_nv + self.handle.compute_capability_minor_nv)

    @property
    def language(self) -> str:
        """Such as "OpenCL C 1.2", often with the vendor's words after it."""
        return self.handle.opencl_c_version.strip()

    @property
    def is_rusticl(self) -> bool:
        """Whether the driver is Mesa's."""
        return self.platform == "rusticl"

    @property
    def is_software(self) -> bool:
        """A simulator or a software renderer, which may call itself a GPU."""
        return any(name in self.name.lower() for name in ("llvmpipe", "oclgrind"))

    @property
    def is_intel_gpu(self) -> bool:
        """With Intel's own driver."""
        return self.kind == "gpu" and self.has(_INTELS_DRIVER)

    @property
    def rdna(self) -> int:
        """3 or 4 for a GPU of that generation of AMD's, with AMD's own driver. It is 0 for other devices."""
        match = re.match(r"gfx(11[05]|120)\w\b", self.name)
        return 0 if not match else 4 if match[1] == "120" else 3

    @property
    def can_be_probed(self) -> bool:
        """A board has no compiler: it is tried with the binary that it loads."""
        return self.kind != "fpga"

    @property
    def is_fpga_emulator(self) -> bool:
        return self.kind == "fpga" and "emulation" in self.platform.lower()

    @property
    def family(self) -> str:
        """Names the devices that are alike enough to share tuning results."""
        return f"sm{self.compute_capability}" if self.compute_capability else self.name


def list_devices() -> list[Device]:
    """Every device that a driver lists, whether it works or not."""
    check_process()
    return list(_discover())


def count_units(handle: cl.Device) -> int:
    """Cores that each run whole work-groups. Intel's driver reports a GPU's execution units, of which one has many."""
    if handle.type & cl.device_type.GPU and _INTELS_DRIVER in handle.extensions.split():
        return -(-handle.max_compute_units // (device_info(handle, NUM_EUS_PER_SUB_SLICE_INTEL) or _OLD_SUB_SLICE))
    return handle.max_compute_units


@cache
def _discover() -> tuple[Device, ...]:
    register_pip_runtimes()
    provide_pocl_cache()
    with noting_driver_threads():
        handles = _handles()
    return tuple(_describe(index, handle) for index, handle in enumerate(handles))


def _handles() -> list[cl.Device]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # no driver is registered
        return []
    handles: dict[int, cl.Device] = {}  # a driver registered twice lists the same handles twice
    for platform in platforms:
        try:
            handles.update((handle.int_ptr, handle) for handle in platform.get_devices())
        except cl.Error:  # a driver without its hardware
            continue
    return list(handles.values())


def _describe(index: int, handle: cl.Device) -> Device:
    kinds = {"gpu": cl.device_type.GPU, "cpu": cl.device_type.CPU}
    other = "fpga" if any(word in handle.platform.name.lower() for word in ("fpga", "altera")) else "other"
    limit = memory_limit() if handle.type & cl.device_type.CPU else None
    return Device(
        index=index,
        name=handle.name.strip(),
        platform=handle.platform.name.strip(),
        driver=handle.driver_version.strip(),
        kind=next((kind for kind, bit in kinds.items() if handle.type & bit), other),
        compute_units=count_units(handle),
        memory=min(handle.global_mem_size, limit) if limit else handle.global_mem_size,
        largest_buffer=handle.max_mem_alloc_size,
        local_memory=handle.local_mem_size,
        largest_group=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        shares_host_memory=bool(handle.host_unified_memory),
        handle=handle,
    )
