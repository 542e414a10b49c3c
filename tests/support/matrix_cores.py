"""The amd backend without its GPU: as the instruction's twin under Oclgrind, or as machine code in an emulator."""

import ctypes
import os
import struct
import sys
from dataclasses import replace

import numpy as np
import pyopencl as cl

from tests.support.devices import device_for, model_of
from tests.support.models import POOL, assert_as_reference, case_of, conv
from tests.support.tilings import force
from yolocl.backends.amd.backend import WMMA_SPEEDS, AmdBackend
from yolocl.plan.precision import FP16
from yolocl.runtime.context import Context, context_for
from yolocl.runtime.devices import list_devices
from yolocl.runtime.launch import Kernel, Launch
from yolocl.runtime.sources import program_text
from yolocl.tools.verify import verify

SHORTCUT = "[shortcut] from=-2 activation=linear"
LAYERS = conv(21, 1) + conv(21, 3, "mish") + SHORTCUT + POOL + conv(37, more="stride=2") + "[upsample] stride=2"


def twin(folder, rdna, tile, method):
    """Enough pixels and filters for every wave of the tile to have some."""
    tile = list(WMMA_SPEEDS)[int(tile)]
    layers = conv(tile.filters - 3, 3, more="stride=2") + POOL
    network, weights, x = case_of(folder, layers, width=tile.pixels // 2 - 4, height=8, channels=3)
    (device,) = list_devices()
    backend = AmdBackend(context_for(device), FP16)
    backend.rdna = int(rdna)
    used = force(backend, tile, method)
    assert_as_reference(model_of(network, weights, backend), network, weights, x)
    assert used == {method}


def emulated(folder, emulator, target, tile, method):
    """`verify`, with the matrix kernels as `target`'s code. PoCL holds the buffers and runs the other kernels."""
    context, launched = _emulate(folder, emulator, target)
    backend = AmdBackend(context, FP16)
    used = force(backend, list(WMMA_SPEEDS)[int(tile)], method)
    network, weights, _ = case_of(folder, LAYERS, width=10, height=8, channels=5)
    stages = list(verify(model_of(network, weights, backend).runner))
    assert [stage for stage in stages if not stage.error <= stage.tolerance] == []
    assert method in used and len(launched) >= 3


def emulated_self_test(folder, emulator, target):
    context, launched = _emulate(folder, emulator, target)
    AmdBackend.open(context, FP16)
    assert len(launched) == 3


def _emulate(folder, emulator, target):
    os.environ["DEV"] = "CPU"
    sys.path.insert(0, emulator)
    real = device_for("gpu")
    return Context(replace(real, name=target, local_memory=64 << 10), real.handle), _divert(folder, target)


class _MachineCode:
    def __init__(self, text, folder, target):
        from platform_checks.amd import clang
        from platform_checks.tools import llvm, overlaid, run
        from tinygrad.runtime.support.elf import elf_loader

        (folder / "k.cl").write_text(text)
        run(*clang(target), "-mcumode", "-c", "k.cl", folder=folder)
        run(*overlaid(llvm()), "/usr/bin/ld.lld-19", "-shared", "k.o", "-o", "k.so", folder=folder)
        image, sections, _ = elf_loader((folder / "k.so").read_bytes())
        table, names = (next(s.content for s in sections if s.name == name) for name in (".symtab", ".strtab"))
        symbols = {names[n : names.index(0, n)]: at for n, _, _, _, at, _ in struct.iter_unpack("<IBBHQQ", table)}
        self.image = np.frombuffer(bytes(image) + bytes(256), np.uint8).copy()
        self.entry, self.descriptor = symbols[b"conv"], symbols[b"conv.kd"]
        self.family = "rdna3" if target < "gfx12" else "rdna4"

    def run(self, arguments, groups, size):
        """Five pointers, then values of four bytes or structs of them. Code object 5 wants the grid after those."""
        from test.mockgpu.amd.emu import run_asm

        groups, size = (*groups, 1), (*size, 1)
        hidden = bytes(-len(arguments) % 8) + struct.pack("<3I6H", *groups, *size, 0, 0, 0) + bytes(232)
        block = ctypes.create_string_buffer(arguments + hidden)
        local, scratch = struct.unpack_from("<II", self.image, self.descriptor)
        resources, wanted = struct.unpack_from("<IH", self.image, self.descriptor + 52)
        assert wanted & 0x7F == 8  # the kernel asks for its arguments alone
        pointer = list(divmod(ctypes.addressof(block), 2**32))[::-1]
        resources |= -(-local // 512) << 15
        start = self.image.ctypes.data + self.entry
        run_asm(start, len(self.image), *groups, *size, 0, resources, scratch, self.family, pointer)


def _divert(folder, target):
    """Has the matrix kernels compiled by clang and run by the emulator. Returns the list of their launches."""
    built, launched = {}, []
    program, make_kernel, require_group, enqueue = (
        Context.program,
        Kernel.__init__,
        Kernel.require_group,
        Launch.enqueue,
    )

    def diverted_program(context, file, macros, *rest):
        if not file.startswith("amd/"):
            return program(context, file, macros, *rest)
        assert not macros["EMULATED"]
        if (text := program_text(file, macros)) not in built:
            built[text] = _MachineCode(text, folder, target)
        return built[text]

    def diverted_kernel(kernel, code, name, *arguments):
        kernel.code, kernel.values = isinstance(code, _MachineCode) and code, arguments
        if not kernel.code:
            make_kernel(kernel, code, name, *arguments)

    def diverted_enqueue(launch, queue, images, after=None):
        if not launch.kernel.code:
            return enqueue(launch, queue, images, after)
        buffers, values = launch.kernel.values[:5], launch.kernel.values[5:]
        flags = cl.map_flags.READ | cl.map_flags.WRITE
        maps = {b: cl.enqueue_map_buffer(queue, b, flags, 0, (b.size,), np.uint8)[0] for b in set(buffers)}
        arguments = struct.pack("<5Q", *(maps[buffer].ctypes.data for buffer in buffers))
        arguments += b"".join(value if isinstance(value, bytes) else struct.pack("<i", value) for value in values)
        launch.kernel.code.run(arguments, launch.groups(images), launch.group_size)
        launched.append(launch)
        return [mapped.base.release(queue) for mapped in maps.values()][-1]

    Context.program, Kernel.__init__, Launch.enqueue = diverted_program, diverted_kernel, diverted_enqueue
    Kernel.require_group = lambda kernel, *rest: kernel.code or require_group(kernel, *rest)
    return launched
