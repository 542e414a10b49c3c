"""Runs the Hopper kernel without a GPU: its PTX becomes calls into machine.c, and Clang compiles both for this CPU."""

import ctypes
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pyopencl as cl
import pytest

from tests.support.devices import device_for
from yolocl.backends.nvidia import persistent
from yolocl.backends.nvidia.backend import HopperBackend
from yolocl.errors import DeviceError
from yolocl.plan.precision import FP16
from yolocl.runtime.context import Context
from yolocl.runtime.sources import program_text
from yolocl.runtime.workarounds.dispatch import launch_without_event

HERE = Path(__file__).parent
CLANG = next(filter(None, map(shutil.which, ["clang", *(f"clang-{version}" for version in range(22, 14, -1))])), None)
UNITS = 4
LIBRARIES = {}  # by their macros

# The first entry that is part of an asm statement's text gives its meaning.
INSTRUCTIONS = {
    ".b8 slots": "%0 = (size_t)shared_memory() + 8192",
    "mov.u32 %0, 0": "%0 = 0",
    "shfl.sync.idx": "%0 = shuffle(%0, %1)",
    "vote.sync.ballot": "%0 = ballot(%1 <= %2)",
    "bar.warp.sync": "bar_warp()",
    "barrier.sync 1, 256": "bar_sync(1, 256)",
    "cvt.rn.f16x2.f32": "%0 = to_half(%1) << 16 | to_half(%2)",
    "cvt.f32.f16": "%0 = from_half(%2), %1 = from_half(%2 >> 16)",
    "max.f16x2": "%0 = ({ float2 v = fmax(unpack_halves(%0), unpack_halves(%1)); pack_halves(v.x, v.y); })",
    "ex2.approx": "%0 = __builtin_exp2f(%0)",
    "rcp.approx": "%0 = 1.0f / %0",
    "@p st.global.v4": "%0 ? (void)(*%1 = (uint4)(%2, %3, %4, %5)) : (void)0",
    **dict.fromkeys(["ld.acquire", "ld.relaxed"], "yield(), %0 = *%1"),
    "red.release": "*%0 += %1",
    ".global.inc": "({ uint count = *%1; *%1 = count < %0 ? count + 1 : 0; %0 = count; })",
    "cp.async.bulk.shared": "copy_to_shared(%0, %1, %2), mbarrier_count(%3, 0, -%2)",
    "16, outside": "copy_to_shared(%0, %2 ? 0 : %1, 16)",
    "cp.async.cg": "copy_to_shared(%0, %1, 16)",
    "mbarrier.init": "mbarrier_start(%0, %1)",
    "mbarrier.test_wait": "%0 = mbarrier_is_past(%1, %2)",
    "tanh.approx": "%0 = 1.0f - 2.0f / (1.0f + __builtin_expf(2.0f * %0))",
    "mbarrier.try_wait": "mbarrier_await(%0, %1)",
    "mbarrier.arrive.expect_tx": "mbarrier_count(%0, 1, %1)",
    "@p mbarrier.arrive": "mbarrier_count(%0, %1, 0)",
    "mbarrier.arrive.noinc": "mbarrier_count(%0, 1, 0)",
    "wgmma.commit_group": "wgmma_commit(), wgmma_wait(1)",
    "wgmma.wait_group": "wgmma_wait(0)",
    **dict.fromkeys(["trap", "mma.sync.aligned"], "fail()"),
    **dict.fromkeys(["exit; //X", "fence", "setmaxnreg", "prefetch", "cp.async.wait_all"], "(void)0"),
}
NESTED = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
ASM = re.compile(rf'\basm(?: volatile)?\(((?:\s*"[^"]*")+)((?:[^()]|{NESTED})*)\)')
KERNEL = re.compile(r"kernel __attribute__.*\n((?s:.*))local SharedMemory shared;((?s:.*))")


def translate(statement):
    text, operands = statement[1], re.findall(rf'"[=+]?\w"({NESTED})', statement[2])
    known = (meaning for key, meaning in INSTRUCTIONS.items() if key in text)
    meaning = "(void)0" if text == '""' else next(known, "an_instruction_that_is_not_simulated")
    return "(" + re.sub(r"%(\d)", lambda number: operands[int(number[1])], meaning) + ")"


def compile_kernel(folder, macros):
    products = {f"WGMMA_{n}(d, a, b)": f"wgmma_issue(d, {n}, a, b)" for n in (32, 64, 128)}
    text = ASM.sub(translate, program_text("nvidia/wgmma.cl", {**macros, **products, "EMULATED": 0}))
    text = KERNEL.sub(r"\1\n#define shared (*(local SharedMemory *)shared_memory())\n\2", text)
    source = folder / f"kernel{len(LIBRARIES)}.cl"
    source.write_text(text)
    opencl = ["-cl-std=CL1.2", "-cl-no-stdinc", "-include", HERE / "builtins.cl"]
    common = [CLANG, "-w", "-mf16c", "-fPIC"]
    subprocess.run([*common, *opencl, "-c", source, "-o", source.with_suffix(".o")], check=True)
    linked = [HERE / "machine.c", source.with_suffix(".o"), "-lm", "-Wl,-Bsymbolic"]
    subprocess.run(
        [
            *common,
            "-O2",
            "-fassociative-math",
            "-fno-signed-zeros",
            "-shared",
            *linked,
            "-o",
            source.with_suffix(".so"),
        ],
        check=True,
    )
    return ctypes.CDLL(source.with_suffix(".so"))


class SimulatedKernel:
    def __init__(self, library, name, *arguments):
        self.library, self.arguments, self.handle = library, list(arguments), self
        self.set = self.arguments.__setitem__

    def run(self, queue, groups):
        flags = cl.map_flags.READ | cl.map_flags.WRITE
        buffers = [argument for argument in self.arguments if isinstance(argument, cl.Buffer)]
        maps = {buffer: cl.enqueue_map_buffer(queue, buffer, flags, 0, buffer.size, "u1")[0] for buffer in buffers}
        words = [maps[argument].ctypes.data if argument in maps else argument for argument in self.arguments]
        outcome = self.library.launch(groups, (ctypes.c_ssize_t * len(words))(*words))
        events = [array.base.release(queue) for array in maps.values()]
        if outcome:
            raise DeviceError("the kernel deadlocked" if outcome == 1 else "the kernel trapped")
        return events[-1]


def simulated_hopper(monkeypatch, folder):
    """A backend whose persistent launches are simulated. Its other kernels run on the usual device."""
    if not CLANG or (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("simulating Hopper needs Clang on x86-64 Linux")
    device, enqueue = device_for("gpu"), cl.enqueue_nd_range_kernel

    class SimulatedContext(Context):
        def program(self, file, macros, *rest, **more):
            if file != "nvidia/wgmma.cl":
                return super().program(file, macros, *rest, **more)
            if (key := repr(macros)) not in LIBRARIES:
                LIBRARIES[key] = compile_kernel(folder, macros)
            return LIBRARIES[key]

    def dispatch(queue, kernel, items, group_size, *rest):
        if isinstance(kernel, SimulatedKernel):
            return kernel.run(queue, items[0] // group_size[0])
        return enqueue(queue, kernel, items, group_size, *rest)

    def without_event(queue, kernel, items, group_size):
        if not isinstance(kernel, SimulatedKernel):
            return launch_without_event(queue, kernel, items, group_size)

        def call():
            dispatch(queue, kernel, items, group_size)
            return cl.status_code.SUCCESS

        return call

    monkeypatch.setattr("yolocl.runtime.launch.launch_without_event", without_event)
    monkeypatch.setattr(persistent, "Kernel", SimulatedKernel)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", dispatch)
    context = SimulatedContext(device, device.handle)
    context.compute_units = UNITS
    return HopperBackend(context, FP16)
