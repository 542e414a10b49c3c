"""One OpenCL context for each device, with the programs built in it."""

from __future__ import annotations

import logging
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.errors import DeviceError
from yolocl.runtime.binaries import cache_path, driver_identity, load_binary, store_binary
from yolocl.runtime.devices import Device, count_units
from yolocl.runtime.forks import keep_after_fork
from yolocl.runtime.launch import Kernel
from yolocl.runtime.sources import Macros, Recipe, Rewrites, program_text
from yolocl.runtime.workarounds.host_memory import check_host_memory
from yolocl.runtime.workarounds.pinning import pin_driver_threads
from yolocl.util.resources import usable_cores

PROBE = "common/probe.cl"  # which every device builds, whether it is then used or not

_LARGEST_FILL = 1 << 30  # NVIDIA's driver can hang on a fill of 2 GiB or more


class BuildError(DeviceError):
    """The device's compiler refused a kernel, so another device may still do."""


class Context:
    compiles = True  # False if its programs come from a bundle

    def __init__(self, device: Device, handle: cl.Device) -> None:
        self.device = device
        self.compute_units = count_units(handle)  # fewer than the device's if threads are limited
        self.handle = cl.Context([handle])
        self._programs: dict[Recipe, cl.Program] = {}
        self.binaries: dict[Recipe, bytes] = {}
        self._building = threading.Lock()
        keep_after_fork(self)

    def new_queue(self, *, timed: bool = False) -> cl.CommandQueue:
        properties: Any = cl.command_queue_properties.PROFILING_ENABLE if timed else 0
        return cl.CommandQueue(self.handle, properties=properties)

    def allocate(self, size: int, flags: int = cl.mem_flags.READ_WRITE) -> cl.Buffer:
        self._check_size(size)
        return cl.Buffer(self.handle, flags, max(size, 16))

    def upload(self, array: NDArray[Any]) -> cl.Buffer:
        self._check_size(array.nbytes)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.handle, flags, hostbuf=np.ascontiguousarray(array))

    def _check_size(self, size: int) -> None:
        if size > self.device.largest_buffer:
            raise DeviceError(
                f"This needs {size / 2**20:,.0f} MiB in one piece, and {self.device.name} allows "
                f"{self.device.largest_buffer / 2**20:,.0f} MiB. Use a smaller batch, size or image."
            )
        if self.device.kind == "cpu":
            check_host_memory(size)

    def kernel(self, file: str, name: str, macros: Macros, *arguments: Any) -> Kernel:
        return Kernel(self.program(file, macros), name, *arguments)

    def program(self, file: str, macros: Macros, options: Sequence[str] = (), rewrites: Rewrites = ()) -> cl.Program:
        """Build a file of kernels/, or take it from a cache. `rewrites` edit the compiler's binary before its use."""
        recipe = Recipe(program_text(file, macros), ("-w", *options), rewrites)
        with self._building:
            if recipe not in self._programs:
                try:
                    self._programs[recipe] = self._load_or_compile(recipe, announced=file != PROBE)
                except cl.Error as error:
                    lines = str(error).splitlines()
                    cause = next((line for line in lines if "error" in line), lines[0]).strip()
                    raise BuildError(f"{self.device.name} could not build {file}: {cause}") from error
            return self._programs[recipe]

    def load(self, binary: bytes) -> cl.Program:
        """A program that was compiled elsewhere."""
        return self._build((), self.handle.devices, [binary])

    def _load_or_compile(self, recipe: Recipe, announced: bool) -> cl.Program:
        device, options = self.device, recipe.options
        path = cache_path(*driver_identity(device), *recipe.identity)
        if binary := load_binary(path):
            try:
                self.binaries[recipe] = binary
                return self._build(options, self.handle.devices, [binary])
            except cl.Error:
                pass  # the driver changed without changing its version: compile again
        if announced:
            _announce_compiling(device.name)
        program = self._build(options, recipe.text)
        binary = bytes(program.binaries[0])
        if recipe.rewrites:
            binary = recipe.rewrite(binary)
            program = self._build(options, self.handle.devices, [binary])
        if binary:
            self.binaries[recipe] = binary
            store_binary(path, binary)
        return program

    def _build(self, options: Sequence[str], *source: Any) -> cl.Program:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # some drivers log every successful build
            program: cl.Program = cl.Program(self.handle, *source).build(list(options))
        return program


def fill_with_zeros(queue: cl.CommandQueue, buffer: cl.Buffer) -> None:
    for start in range(0, buffer.size, _LARGEST_FILL):
        size = min(_LARGEST_FILL, buffer.size - start)
        cl.enqueue_fill_buffer(queue, buffer, np.zeros(1, np.uint8), start, size).wait()


@cache
def _announce_compiling(device: str) -> None:
    logging.getLogger("yolocl").info("compiling kernels for %s; later runs reuse them", device)


@cache
def _shared_context(device: Device, threads: int | None) -> Context:
    if device.kind == "cpu":
        pin_driver_threads(threads is None)
    if threads is None:
        return Context(device, device.handle)
    partition: list[Any] = [cl.device_partition_property.EQUALLY, threads]
    return Context(device, device.handle.create_sub_devices(partition)[0])


def context_for(device: Device, threads: int | None = None) -> Context:
    """The context that all models on this device share. `threads` limits a CPU to that many cores.

    Without it, a CPU is limited to the cores that the process may use: drivers count those of the whole host.
    """
    if threads is not None and device.kind != "cpu":
        raise DeviceError(f"Threads can only be limited on a CPU, and {device.name} is not one. Choose device 'cpu'.")
    with device_errors(device):
        if device.kind == "cpu" and threads is None and usable_cores() < device.compute_units:
            threads = usable_cores() if device.handle.partition_max_sub_devices > 1 else None
        return _shared_context(device, threads if threads and threads < device.compute_units else None)


@contextmanager
def device_errors(device: Device) -> Iterator[None]:
    """Turns the driver's errors into DeviceError."""
    try:
        yield
    except cl.MemoryError as error:
        raise DeviceError(f"{device.name} ran out of memory. Use a smaller batch or size.") from error
    except MemoryError as error:
        raise DeviceError("The host ran out of memory. Use a smaller batch, size or model.") from error
    except cl.Error as error:
        raise DeviceError(f"{device.name} failed: {str(error).splitlines()[0]}") from error
