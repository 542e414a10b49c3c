"""Holds a device to the NumPy reference, stage by stage."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from yolocl.backends.engine import DeviceEngine
from yolocl.backends.fpga.engine import FpgaEngine
from yolocl.backends.reference import ReferenceEngine
from yolocl.graph import reference
from yolocl.graph.layers import INPUT
from yolocl.graph.network import Floats
from yolocl.model import Model, runner_of
from yolocl.plan.roles import layers_behind
from yolocl.plan.stages import Tensor
from yolocl.runner import Runner
from yolocl.runtime.context import device_errors

TOLERANCES = {"fp32": 1e-4, "fp16": 2e-2, "int8": 0.0}  # of max|got - want| / max|want|


class StageError(NamedTuple):
    layer: int
    label: str
    error: float
    tolerance: float


def relative_error(got: Floats, want: Floats) -> float:
    with np.errstate(all="ignore"):
        error = float(np.abs(got - want).max()) / max(float(np.abs(want).max()), 1e-30)
    return error if math.isfinite(error) else math.inf


def verify(model: Model) -> list[StageError]:
    """The error of every layer output that exists on the device, in the order of execution, then of a whole run."""
    runner = runner_of(model)
    if isinstance(runner.engine(), FpgaEngine):
        return _verify_fpga(runner, TOLERANCES[model.precision])
    engine, network, tolerance = runner.device_engine("verify"), runner.network, TOLERANCES[model.precision]
    image = np.random.default_rng(0).random((1, *network.input_shape), np.float32)
    # The image goes last in a full batch, among blank ones, which also shows whether images stay apart.
    batch = np.concatenate([np.zeros((model.batch - 1, *network.input_shape), np.float32), image])
    whole_run = [output[-1:] for output in engine.forward(batch)]
    layers = sorted({*engine.plan.layers.values(), *network.outputs} - {INPUT})
    want = dict(zip(layers, reference.run(network, runner.weights, image, layers), strict=True)) | {INPUT: image}
    with device_errors(engine.backend.context.device):
        errors = _step_through(engine, want, tolerance)
    for layer, got in zip(network.outputs, whole_run, strict=True):
        errors.append(StageError(layer, "whole network in one run", relative_error(got, want[layer]), tolerance))
    return errors


def _verify_fpga(runner: Runner, tolerance: float) -> list[StageError]:
    """Every layer, in a run that keeps them all, then the usual run. In int8, the reference is the int8 one."""
    network = runner.network
    image = np.random.default_rng(0).random((1, *network.input_shape), np.float32)
    labels = {layer.index: layer.section for layer in layers_behind(network, network.outputs)}
    wanted = sorted({*labels, *network.outputs})
    exact = ReferenceEngine(network, runner.weights, wanted, runner.quantization).forward(image)
    want = dict(zip(wanted, exact, strict=True))
    runs = (labels, dict.fromkeys(network.outputs, "whole network in one run"))
    return [
        StageError(layer, label, relative_error(got, want[layer]), tolerance)
        for run in runs
        for (layer, label), got in zip(run.items(), runner.engine(list(run)).forward(image), strict=True)
    ]


def _step_through(engine: DeviceEngine, want: dict[int, Floats], tolerance: float) -> list[StageError]:
    errors: list[StageError] = []
    batch, layers = engine.workspace.batch, engine.plan.layers
    checked = {engine.plan.input}

    def check(tensor: Tensor, label: str, layer: int) -> None:
        """`tensor` is a layer's output, or a run of its channels, or else something that the reference lacks."""
        whole, first = tensor, 0
        while whole not in layers and whole.parent is not None:
            whole, first = whole.parent, first + whole.first
        if whole in layers and tensor not in checked:
            checked.add(tensor)
            got = want[layers[whole]].copy()
            got[:, first : first + tensor.shape.channels] = engine.read([tensor], batch)[0][-1:]
            error = relative_error(got, want[layers[whole]])
            errors.append(StageError(layers.get(tensor, layer), label, error, tolerance))

    for step in engine.separate_steps():
        for tensor in step.stages[0].reads:
            if tensor in layers:  # a route is whole once something reads it
                check(tensor, "route", layers[tensor])
        for launch in step.launches:
            launch.enqueue(engine.queue, batch)
        last = step.stages[-1]
        for tensor in last.writes:
            check(tensor, last.label, last.layer)
    return errors
