"""int8 against float32 and the peers' int8: on so many cores of the CPU, and with the portable kernels on a GPU.

Each line of the table is measured in a process of its own, which has only its cores, and whose crash spares the others.
"""

from __future__ import annotations

import logging
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from comparison.race import Call, race
from yolocl.api.model import Model
from yolocl.backends.cpu.int8.backend import Int8CpuBackend
from yolocl.backends.cpu.int8.selection import candidates, first_working
from yolocl.backends.reference import as_tensor
from yolocl.backends.registry import open_backend
from yolocl.engine.interface import Backend, PlacedFrame
from yolocl.errors import DeviceError, InputError, YoloclError
from yolocl.formats.model import read_model
from yolocl.formats.onnx.model import to_onnx
from yolocl.graph.network import Floats
from yolocl.graph.resize import stretch_placement
from yolocl.media.images import as_frame
from yolocl.pipeline.runner import Runner
from yolocl.plan.precision import FP16, FP32, INT8, Precision
from yolocl.quantization.scales import Calibration, Quantization
from yolocl.runtime.choice import choose_device
from yolocl.runtime.context import context_for
from yolocl.runtime.devices import list_devices
from yolocl.tools.quantize import Quantizer
from yolocl.util.paths import data_folder
from yolocl.zoo.locating import locate

_TITLES = "device", "network", "against fp32", "against the faster peer", "fp16's time over fp32's", "milliseconds"


class _Case(NamedTuple):
    name: str
    size: int
    calibration: Calibration
    x: Floats
    outputs: list[Floats]  # in int8 on the CPU, with its default instructions


def print_table(
    sizes: Mapping[str, int], cores: Sequence[int] | None, gpu: str | None, batches: Sequence[int], photos: Path | None
) -> bool:
    """Whether every line could be measured. With no `gpu` named, one is used if there is one."""
    usable = sorted(os.sched_getaffinity(0))
    cores = sorted({min(2, len(usable)), len(usable)}) if cores is None else cores
    if not all(0 < count <= len(usable) for count in cores):
        raise InputError(f"--cores must be from 1 to {len(usable)}")
    pictures = sorted((photos or data_folder("samples")).glob("*.[jJ][pP]*[gG]"))
    if not pictures:
        raise InputError(f"{photos} holds no JPEG")
    if gpu is None and any(device.kind == "gpu" for device in list_devices()):
        gpu = "gpu"
    cpu = choose_device("cpu")
    print(f"{cpu.name}, {cpu.platform} {cpu.driver}.")
    if cores:
        from comparison.cpu_peers import versions
        from comparison.int8_peers import write_int8_models

        logging.getLogger().setLevel(logging.ERROR)  # ONNX Runtime's quantiser gives advice there
        print(f"{versions()}.")
    print("", _line(*_TITLES), _line(*["---"] * len(_TITLES)), sep="\n", flush=True)
    measured = []
    for name, size in sizes.items():
        with tempfile.TemporaryDirectory() as folder, _load(name, size, _on_cpu(FP32)) as exact:
            case = _calibrated(exact, pictures)
            if cores:
                write_int8_models(to_onnx(exact.network, exact.weights), case.x, Path(folder))
            measured += [_print_line(partial(_cpu_line, case, Path(folder)), usable[:count]) for count in cores]
            measured += [_print_line(partial(_gpu_line, case, gpu, batch), usable) for batch in batches if gpu]
    return all(measured)


def _print_line(measure: Callable[[], str], cores: list[int]) -> bool:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.sched_setaffinity, (0, cores)) as pool:
        try:
            print(pool.submit(measure).result(), flush=True)
        except (YoloclError, BrokenExecutor) as error:
            print(f"error: {error}", file=sys.stderr)
            return False
    return True


def _on_cpu(precision: Precision) -> Backend:
    return open_backend(context_for(choose_device("cpu")), "cpu", precision)


def _load(name: str, size: int, backend: Backend, batch: int = 1) -> Runner:
    model = read_model(locate(name, need_weights=False), (size, size))
    return Runner(name, model.names, model.network, model.read_weights(), backend, batch)


def _in_int8(exact: Runner, backend: Backend, calibration: Calibration) -> Runner:
    return replace(exact, backend=backend, quantization=Quantization(exact.network, exact.weights, calibration))


def _calibrated(exact: Runner, pictures: Sequence[Path]) -> _Case:
    """As `yolocl quantize` does it. With random weights no box means anything, so no layer stays in float32."""
    shape, rounded = exact.network.input_shape, _on_cpu(INT8)
    frames = (PlacedFrame(as_frame(path, shape.channels), stretch_placement(*exact.size)) for path in pictures)
    made = Quantizer(exact.network, exact.weights, exact.backend, rounded).run(
        (as_tensor([frame], shape) for frame in frames),
        len(pictures),
        all_int8=locate(exact.name, need_weights=False).weights is None,
    )
    assert made
    x = np.random.default_rng(0).random((1, *shape), np.float32)
    outputs = Model(_in_int8(exact, rounded, made.calibration)).forward(x)
    return _Case(exact.name, shape.width, made.calibration, x, outputs)


def _checked(case: _Case, exact: Runner, backend: Backend, label: str) -> Runner:
    """Layers in float32 differ between devices in their last digits, so with those there is no check."""
    runner = _in_int8(exact, backend, case.calibration)
    got = Model(runner).forward(case.x)
    if not case.calibration.float_layers and not all(map(np.array_equal, got, case.outputs)):
        raise DeviceError(f"{case.name} in int8 has other bits on {label} than with the CPU's default instructions")
    return runner


def _cpu_line(case: _Case, folder: Path) -> str:
    """The VNNI sets are also timed where they are not the default."""
    from comparison.int8_peers import int8_calls

    context, threads = context_for(choose_device("cpu")), len(os.sched_getaffinity(0))
    offered, exact = candidates(context), _load(case.name, case.size, _on_cpu(FP32))
    default = first_working(context.device, offered)
    runners = {}
    for entry in dict.fromkeys([default, *(entry for entry in offered if entry.macro == "VNNI")]):
        working = first_working(context.device, [entry, default])  # which warns if `entry` fails
        runners[working.name] = _checked(case, exact, Int8CpuBackend(context, working), working.name)
    runners |= {"fp32": exact, "fp16": replace(exact, backend=_on_cpu(FP16))}
    calls: dict[str, Call] = {name: partial(Model(runner).forward, case.x) for name, runner in runners.items()}
    peers = int8_calls(folder, case.x, threads)
    ms = race(calls | peers, 0.25, rest=0.15)
    return table_line(f"`{default.name}` on {threads} of {os.cpu_count()} cores", _title(case), ms, list(peers))


def _gpu_line(case: _Case, request: str, batch: int) -> str:
    """By `network_ms`."""
    context = context_for(choose_device(request))
    exact = _load(case.name, case.size, open_backend(context, "gpu", FP32), batch)
    runners = {"int8": _checked(case, exact, open_backend(context, "gpu", INT8), context.device.name), "fp32": exact}
    x = case.x.repeat(batch, axis=0)
    ms = race({name: runner.engine().network_call(x) for name, runner in runners.items()}, 0.2)
    return table_line(f"{context.device.name}, portable, batch {batch}", _title(case), ms, [])


def _title(case: _Case) -> str:
    floats = len(case.calibration.float_layers)
    return case.name + f", {floats} layers in float32" * bool(floats)


def table_line(device: str, network: str, ms: Mapping[str, float], peers: Sequence[str]) -> str:
    """The first of `ms` is int8's."""
    own = next(iter(ms.values()))
    return _line(
        device,
        network,
        f"{ms['fp32'] / own:.2f}x",
        f"{min(ms[peer] for peer in peers) / own:.2f}x" if peers else "",
        f"{ms['fp16'] / ms['fp32']:.2f}" if "fp16" in ms else "",
        ", ".join(f"{engine} {value:.2f}" for engine, value in ms.items()),
    )


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
