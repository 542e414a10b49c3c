"""The programs that yolocl would build on a GPU that is not here. This machine's device only lends its memory."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from platform_checks.tools import ROOT, CheckFailed, say
from yolocl.backends.amd.backend import AmdBackend
from yolocl.backends.gpu.backend import GpuBackend
from yolocl.backends.gpu.int8.backend import Int8GpuBackend
from yolocl.backends.gpu.int8.convolution import bind_conv, rank_tiles
from yolocl.backends.gpu.int8.dot import Dot
from yolocl.backends.gpu.tiling import GemmTiling, plainest
from yolocl.engine.device_engine import DeviceEngine
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.graph import reference
from yolocl.graph.network import Network
from yolocl.graph.random_weights import random_weights
from yolocl.plan.precision import FP16, FP32, INT8
from yolocl.plan.stages import Conv
from yolocl.quantization.scales import Quantization
from yolocl.quantization.stages import Int8Conv
from yolocl.quantization.statistics import Statistics
from yolocl.runtime.choice import choose_device
from yolocl.runtime.context import PROBE, Context
from yolocl.runtime.devices import Device
from yolocl.runtime.sources import Macros, Rewrites, program_text

_GEMMS = ("gpu/conv.cl", "amd/conv.cl", "gpu/int8/conv.cl")
_IN_REGISTERS = (*_GEMMS, "gpu/depthwise.cl")  # files whose programs may use no scratch memory
_SETTINGS = ("SIZES", "ACTIVATION", "CHANNELS", "GROUP_SIZE")  # programs that differ only in these count as one
_MOST_VARIANTS = 3  # in each precision, of a file that is no GEMM
_NETWORKS = ("cfg/yolo-fastest-1.1.cfg", "tests/support/layers/*.cfg")
_BLOCKS = ROOT / "scripts/platform_checks/blocks.cfg"


class Program(NamedTuple):
    file: str
    macros: Macros
    options: Sequence[str]

    @property
    def text(self) -> str:
        return program_text(self.file, self.macros)

    def __str__(self) -> str:
        return f"{self.file} with {' '.join(f'{name}={value}' for name, value in self.macros.items())}"


class _Recorder(Context):
    def __init__(self, device: Device) -> None:
        super().__init__(device, device.handle)
        self.compute_units = device.compute_units
        self.found: dict[str, Program] = {}

    def program(self, file: str, macros: Macros, options: Sequence[str] = (), rewrites: Rewrites = ()) -> Any:
        key = repr([file, *(item for item in macros.items() if item[0] not in _SETTINGS)])
        alike = [one for one in self.found.values() if (one.file, one.macros.get("HALF")) == (file, macros.get("HALF"))]
        if file in _GEMMS or len(alike) < _MOST_VARIANTS:
            self.found.setdefault(key, Program(file, dict(macros), options))


def programs_for(name: str, dot: Dot, *extensions: str) -> list[Program]:
    """Each tile that may be chosen, whole and split, in each precision, and the kernels of every other stage."""
    limits = {"compute_units": 32, "largest_group": 256, "local_memory": 64 << 10}
    context = _Recorder(replace(choose_device(""), name=name, kind="gpu", **limits))  # type: ignore[arg-type]
    context.program(PROBE, {})
    with (
        mock.patch("pyopencl.Kernel"),
        mock.patch("yolocl.runtime.launch.Kernel.largest_group", return_value=256),
        mock.patch("yolocl.runtime.launch.Kernel.scratch_bytes", return_value=0),
        mock.patch.object(Device, "has", lambda device, extension: extension in ("cl_khr_fp16", *extensions)),
    ):
        backends = [GpuBackend(context, FP32), GpuBackend(context, FP16)]
        for backend in backends + ([AmdBackend(context, FP16)] if context.device.rdna else []):
            backend.rates = None
            _bind_everything(backend)
        _bind_int8(Int8GpuBackend(context, INT8), dot)
    programs = list(context.found.values())
    _require_every_file(programs)
    return programs


def compile_all(programs: list[Program], target: str, scratch_of: Callable[[Program], int]) -> int:
    """`scratch_of` compiles one. Returns how many were tiles."""

    def attempt(program: Program) -> int:
        try:
            return scratch_of(program)
        except CheckFailed as failure:
            raise CheckFailed(f"{program} does not compile for {target}") from failure

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sizes = list(pool.map(attempt, programs))
    users = [(program, size) for program, size in zip(programs, sizes, strict=True) if size]
    for program, size in users:
        say(f"{target}: {size} bytes of scratch memory in {program if program.file in _GEMMS else program.file}")
    if count := sum(program.file in _IN_REGISTERS for program, _ in users):
        raise CheckFailed(f"{count} of the tiles and depthwise kernels use scratch memory on {target}")
    return sum(program.file in _GEMMS for program in programs)


def _bind_everything(backend: GpuBackend) -> None:
    for index, network in enumerate(_networks()):
        engine = DeviceEngine(backend, network, random_weights(network), network.outputs, 1)
        engine.build_ends()
        if index:
            continue
        conv = next(stage for stage in engine.plan.stages if isinstance(stage, Conv))
        if not isinstance(backend, AmdBackend):
            backend.binder(conv, GemmTiling(plainest(backend.tiles), winograd=True), engine.workspace).launches()
        for tile in [tile for tile in backend.tiles if tile not in backend.spilling]:
            for splits in (1, 2):
                backend.binder(conv, GemmTiling(tile, splits), engine.workspace).launches()


def _bind_int8(backend: Int8GpuBackend, dot: Dot) -> None:
    """With the given dot product, since choosing one means running it."""
    network = read_cfg(_BLOCKS).network
    weights, image = random_weights(network), np.random.default_rng(0).random((1, *network.input_shape), np.float32)
    statistics = Statistics(network, weights, 1)
    statistics.add(image, reference.run(statistics.network, statistics.weights, image, statistics.wanted))
    backend.rates = None
    quantization = Quantization(network, weights, statistics.calibration())
    with mock.patch("yolocl.backends.gpu.int8.backend.working_dot", return_value=dot):
        engine = backend.engine(network, weights, network.outputs, 1, quantization)
    conv = next(stage for stage in engine.plan.stages if isinstance(stage, Int8Conv))
    for tile in rank_tiles(conv, 1, backend.device):
        bind_conv(conv, tile, dot, engine.workspace, backend.specialised)


def _networks() -> Iterator[Network]:
    for path in (_BLOCKS, *(path for pattern in _NETWORKS for path in sorted(ROOT.glob(pattern)))):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield read_cfg(path).network


def _require_every_file(programs: list[Program]) -> None:
    files = {f"gpu/{path.name}" for path in (ROOT / "kernels/gpu").glob("*.cl")}
    included = {file for file in files if any(program_text(file, {}) in program.text for program in programs)}
    if missed := sorted(files - included):
        raise CheckFailed(f"no network reaches {', '.join(missed)}: add a layer to {_BLOCKS.name}")
