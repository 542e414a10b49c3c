"""Holds a device to the NumPy reference, stage by stage."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from yolocl.backends.engine import DeviceEngine
from yolocl.graph import reference
from yolocl.graph.layers import INPUT
from yolocl.graph.network import Floats
from yolocl.model import Model, runner_of
from yolocl.runtime.context import device_errors

TOLERANCES = {"fp32": 1e-4, "fp16": 2e-2}  # of max|got - want| / max|want|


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


def _step_through(engine: DeviceEngine, want: dict[int, Floats], tolerance: float) -> list[StageError]:
    errors: list[StageError] = []
    batch, layers = engine.workspace.batch, engine.plan.layers
    unchecked = set(layers) - {engine.plan.input}
    for step in engine.separate_steps():
        # A route is whole once something reads it. The step itself has not run yet at that point.
        checks = [("route", step.stages[0].reads, []), (step.stages[-1].label, step.stages[-1].writes, step.launches)]
        for label, tensors, launches in checks:
            for launch in launches:
                launch.enqueue(engine.queue, batch)
            for tensor in (tensor for tensor in tensors if tensor in unchecked):
                unchecked.remove(tensor)
                got = engine.read([tensor], batch)[0][-1:]
                errors.append(StageError(layers[tensor], label, relative_error(got, want[layers[tensor]]), tolerance))
    return errors
