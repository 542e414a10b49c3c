"""One row of a comparison: a model at a batch size, timed in yolocl and in each peer."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from comparison.darknet_peer import darknet_ms
from comparison.race import Call, race
from yolocl.api.model import Model
from yolocl.formats.model import ModelFiles
from yolocl.media.images import as_frame, scale_frame
from yolocl.pipeline.loading import open_runner
from yolocl.pipeline.runner import Runner
from yolocl.runtime.choice import choose_device
from yolocl.tools import measure
from yolocl.util.paths import data_folder
from yolocl.zoo.locating import locate

FP32, FP16, MMA, PORTABLE_FP16 = "yolocl fp32", "yolocl fp16", "yolocl fp16, mma.sync", "yolocl fp16, portable"
TURING, END_TO_END = "yolocl fp16, Turing's", "yolocl fp16, end to end"
CUDNN_FP32, CUDNN_FP16, COMPILED, DARKNET = "cuDNN fp32", "cuDNN fp16", "torch.compile fp16", "Darknet"

_PICTURE = data_folder("samples") / "coffee.jpg"


@dataclass(frozen=True)
class Row:
    kind: str  # gpu or cpu
    setting: str  # the hardware and the peers' versions
    model: str
    size: int
    batch: int
    ms: dict[str, float]  # by engine


def measure_gpu(name: str, size: int, batch: int, darknet: Path | None) -> Row:
    from comparison.torch_peer import torch_call, versions

    files, device = locate(name, need_weights=False), choose_device("gpu")
    frame = scale_frame(as_frame(_PICTURE, 3), 1280, 720)
    by_name = {MMA: ("nvidia-mma", 80), TURING: ("nvidia-turing", 75), PORTABLE_FP16: ("gpu", 0)}
    kernels: dict[str, tuple[str | None, str]] = {FP32: (None, "fp32"), FP16: (None, "fp16")}
    kernels |= {title: (name, "fp16") for title, (name, least) in by_name.items() if device.compute_capability >= least}
    runners = {
        engine: open_runner(files, size=size, device=device.index, backend=backend, precision=precision, batch=batch)
        for engine, (backend, precision) in kernels.items()
    }
    calls: dict[str, Call] = {engine: measure.network_call(runner, frame) for engine, runner in runners.items()}
    if files.weights:  # with random weights, the number of candidates means nothing
        calls[END_TO_END] = measure.end_to_end_call(runners[FP16], frame)
    network = runners[FP32].network
    calls[CUDNN_FP32] = torch_call(network, batch, half=False)
    calls[CUDNN_FP16] = torch_call(network, batch, half=True)
    calls[COMPILED] = torch_call(network, batch, half=True, compiled=True)
    ms = race(calls, 0.1) | _darknet(darknet, files, runners[FP32])
    return Row("gpu", f"{device.name}, driver {device.driver}; {versions()}", files.name, size, batch, ms)


def measure_cpu(name: str, size: int, batch: int, darknet: Path | None) -> Row:
    from comparison.cpu_peers import cpu_calls, versions
    from yolocl.formats.onnx.model import to_onnx

    files, device = locate(name, need_weights=False), choose_device("cpu")
    runner = open_runner(files, size=size, device=device.index, batch=batch)
    model = Model(runner)
    x = np.random.default_rng(0).random((batch, *runner.network.input_shape), np.float32)
    peers = cpu_calls(to_onnx(runner.network, runner.weights), x, device.compute_units)
    ms = race({FP32: lambda: model.forward(x), **peers}, 0.3, rest=0.25) | _darknet(darknet, files, runner)
    setting = f"{device.name}, {device.compute_units} cores, {device.platform} {device.driver}; {versions()}"
    return Row("cpu", setting, files.name, size, batch, ms)


def _darknet(program: Path | None, files: ModelFiles, runner: Runner) -> dict[str, float]:
    if program is None or runner.batch > 1:
        return {}
    return {DARKNET: darknet_ms(program, files.cfg, runner.network, _PICTURE)}
