"""The calls that `bench` times, and the time of each step on the device."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.api.model import Model, runner_of
from yolocl.backends.fpga.engine import FpgaEngine
from yolocl.engine.interface import Frame
from yolocl.engine.kernel_backend import Step
from yolocl.engine.workspace import Workspace
from yolocl.graph.network import Network
from yolocl.graph.resize import stretch_placement
from yolocl.media.images import as_frame
from yolocl.plan.planner import make_plan
from yolocl.plan.target import Target
from yolocl.runtime.context import device_errors
from yolocl.runtime.launch import Launch

Pixels = NDArray[np.uint8]

_PROFILE_ROUNDS = 15
_FPGA_PROFILE_ROUNDS = 3  # a circuit's time hardly varies, and the emulator is slow


class StepTime(NamedTuple):
    label: str
    ms: float
    flops: int  # of the whole batch, as a direct convolution would need them


def network_call(model: Model, frame: Pixels) -> Callable[[], object]:
    """Runs one batch from an input on the device to the outputs on the device, and waits."""
    if isinstance(fpga := runner_of(model).engine(), FpgaEngine):
        fpga.forward(frames_for(model, frame)[:1])
        return lambda: fpga.run_steps(model.batch)
    engine, batch = runner_of(model).device_engine("bench"), model.batch
    engine.forward(frames_for(model, frame))

    def call() -> None:
        engine.enqueue_network(batch)
        engine.queue.finish()

    return call


def end_to_end_call(model: Model, frame: Pixels) -> Callable[[], object]:
    """Runs one batch from frames in ordinary memory to results: boxes after NMS, or the output of a headless net."""
    runner = runner_of(model)
    frames = [Frame(pixels.copy(), placement) for pixels, placement in frames_for(model, frame)]
    if not runner.network.heads:
        return lambda: runner.engine().forward(frames)
    images = [pixels for pixels, _ in frames]
    return (lambda: model.detect(images[0])) if model.batch == 1 else (lambda: model.detect_batch(images))


def frames_for(model: Model, frame: Pixels) -> list[Frame]:
    pixels = as_frame(frame, runner_of(model).network.input_shape.channels)
    return [Frame(pixels, stretch_placement(*model.size))] * model.batch


def profile(model: Model, frame: Pixels) -> list[StepTime]:
    """Each step's time by the device's clock. Stages that normally share one long kernel run apart here."""
    if isinstance(fpga := runner_of(model).engine(), FpgaEngine):
        fpga.forward(frames_for(model, frame)[:1])
        return _fpga_profile(fpga, model.batch)
    engine = runner_of(model).device_engine("bench")
    engine.forward(frames_for(model, frame))
    with device_errors(engine.backend.context.device):
        steps = engine.separate_steps()
        times = device_times(engine.workspace, [step.launches for step in steps], _PROFILE_ROUNDS)
    flops = [model.batch * sum(stage.flops for stage in step.stages) for step in steps]
    return [StepTime(*row) for row in zip(map(step_label, steps), times, flops, strict=True)]


def _fpga_profile(engine: FpgaEngine, batch: int) -> list[StepTime]:
    """By the host's clock, since each step is waited for and some run on the host."""
    steps = engine.schedule.steps
    times: list[list[float]] = [[] for _ in steps]
    with engine.exclusive():
        for _ in range(_FPGA_PROFILE_ROUNDS):
            for index, found in enumerate(times):
                start = time.perf_counter()
                engine.run_step(index)
                found.append(1e3 * (time.perf_counter() - start))
    rows = zip(steps, times, strict=True)
    return [StepTime(f"{step.layer}: {step.label}", batch * median(found), batch * step.flops) for step, found in rows]


def step_label(step: Step) -> str:
    return f"{step.stages[0].layer}: {', '.join(stage.label for stage in step.stages)}"


def device_times(workspace: Workspace, runs: Sequence[Sequence[Launch]], rounds: int) -> list[float]:
    """The median milliseconds that the device spends in each run of launches. All runs take turns."""
    queue = workspace.context.new_queue(timed=True)
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        events = [[launch.enqueue(queue, workspace.batch) for launch in run] for run in runs]
        queue.finish()
        for found, run_events in zip(times, events, strict=True):
            found.append(sum(event.profile.end - event.profile.start for event in run_events) / 1e6)
    return [median(found) for found in times]


def device_memory(network: Network, batch: int, precision: str) -> int:
    """About how many bytes the tensors need on a device, with memory reused. Weights come on top."""
    plan = make_plan(network, {}, network.outputs, Target(vector=4))
    return plan.image_stride * batch * {"fp16": 2, "int8": 1}.get(precision, 4)
