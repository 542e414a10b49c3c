"""The calls that `bench` times."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from yolocl.api.model import Model
from yolocl.engine.interface import PlacedFrame, StepTime
from yolocl.graph.network import Network
from yolocl.graph.resize import stretch_placement
from yolocl.media.images import Pixels, as_frame
from yolocl.pipeline.runner import Runner
from yolocl.plan.planner import make_plan
from yolocl.plan.precision import Precision
from yolocl.plan.target import Target


def network_call(runner: Runner, frame: Pixels) -> Callable[[], object]:
    """Runs one batch from an input on the device to the outputs on the device, and waits."""
    return runner.engine().network_call(frames_for(runner, frame))


def end_to_end_call(runner: Runner, frame: Pixels) -> Callable[[], object]:
    """Runs one batch from frames in ordinary memory to results: boxes after NMS, or the output of a headless net."""
    frames = [PlacedFrame(np.array(pixels), placement) for pixels, placement in frames_for(runner, frame)]
    if not runner.network.heads:
        return lambda: runner.engine().forward(frames)
    model, images = Model(runner), [pixels for pixels, _ in frames]
    return (lambda: model.detect(images[0])) if runner.batch == 1 else (lambda: model.detect_batch(images))


def profile(runner: Runner, frame: Pixels) -> list[StepTime]:
    return runner.engine().profile(frames_for(runner, frame))


def frames_for(runner: Runner, frame: Pixels) -> list[PlacedFrame]:
    pixels = as_frame(frame, runner.network.input_shape.channels)
    return [PlacedFrame(pixels, stretch_placement(*runner.size))] * runner.batch


def device_memory(network: Network, batch: int, precision: Precision) -> int:
    """About how many bytes the tensors need on a device, with memory reused. Weights come on top."""
    return make_plan(network, {}, network.outputs, Target(vector=4)).image_stride * batch * precision.itemsize
