"""Holds a device to the NumPy reference, stage by stage."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from yolocl.backends.reference import ReferenceEngine, as_tensor
from yolocl.engine.device_engine import DeviceEngine
from yolocl.engine.interface import Batch, PlacedFrame
from yolocl.engine.kernel_backend import KernelBackend
from yolocl.graph import reference
from yolocl.graph.decode import decode
from yolocl.graph.layers import INPUT
from yolocl.graph.network import Floats, Weights
from yolocl.graph.resize import letterbox_placement
from yolocl.pipeline.runner import Runner
from yolocl.plan.precision import FP32
from yolocl.plan.stages import Tensor
from yolocl.quantization.reference import Int8Reference, Maps
from yolocl.quantization.roles import layers_behind
from yolocl.quantization.scales import Quantization
from yolocl.runtime.context import device_errors
from yolocl.util.limits import IMAGE_CHANNELS

_FRAME_SIZE = (500, 281)
_FAINT = 1e-4  # a score that some boxes reach even with random weights
_BOXES = 200  # about so many of the best are compared


class StageError(NamedTuple):
    layer: int
    label: str
    error: float
    tolerance: float


def relative_error(got: Floats, want: Floats) -> float:
    with np.errstate(all="ignore"):
        error = float(np.abs(got - want).max()) / max(float(np.abs(want).max()), 1e-30)
    return error if math.isfinite(error) else math.inf


def verify(runner: Runner) -> Iterator[StageError]:
    """The error of every layer output that exists on the device, in the order of execution, then of a whole run.

    Resizing and decoding come last. Each is given as soon as it is known, since a driver may crash at the next.
    """
    network, tolerance = runner.network, runner.backend.precision.tolerance
    if runner.backend.device and not isinstance(runner.engine(), DeviceEngine):
        yield from _verify_by_layers(runner, tolerance)
        return
    engine = runner.device_engine("verify")
    image = np.random.default_rng(0).random((1, *network.input_shape), np.float32)
    # The image goes last in a full batch, among blank ones, which also shows whether images stay apart.
    batch = np.concatenate([np.zeros((runner.batch - 1, *network.input_shape), np.float32), image])
    if runner.quantization:
        with device_errors(engine.backend.context.device):
            yield from verify_int8(engine, runner.weights, runner.quantization, batch)
            yield from _check_both_ends(engine, image, FP32.tolerance)
        return
    layers = sorted({*engine.plan.layers.values(), *network.outputs} - {INPUT})
    want = dict(zip(layers, reference.run(network, runner.weights, image, layers), strict=True)) | {INPUT: image}
    with device_errors(engine.backend.context.device):
        engine.send(batch)
        yield from _step_through(engine, want, tolerance)
    for layer, got in zip(network.outputs, engine.forward(batch), strict=True):
        yield StageError(layer, "whole network in one run", relative_error(got[-1:], want[layer]), tolerance)
    with device_errors(engine.backend.context.device):
        yield from _check_both_ends(engine, image, tolerance)


def verify_int8(
    engine: DeviceEngine[KernelBackend], weights: Weights, quantization: Quantization, batch: Floats
) -> Iterator[StageError]:
    """For the last image. The reference goes on from what the device made, so that each stage stands alone.

    A layer that stays in float32 is held to that precision's tolerance, and everything else must be exact.
    """
    engine.send(batch)
    made = _maps_on_device(engine, len(batch))
    exact = Int8Reference(engine.network, weights, quantization, engine.wanted)
    maps: Maps = {INPUT: batch[-1]}
    for layer in (None, *exact.layers):
        index = layer.index if layer else INPUT
        own = maps[index] = exact.run_layer(layer, maps) if layer else maps[INPUT]
        for got, label in sorted(made.get(index, []), key=lambda found: found[0].dtype != own.dtype):
            want = exact.int8s(maps, index) if got.dtype == np.int8 else exact.floats(maps, index)
            tolerance = FP32.tolerance if got.dtype == own.dtype == np.float32 else 0.0
            error = relative_error(got.astype(np.float32), want.astype(np.float32))
            yield StageError(max(index, 0), label, error, tolerance)
            if got.dtype == own.dtype:
                maps[index] = got
    for index, got in zip(engine.wanted, engine.forward(batch), strict=True):
        error = relative_error(got[-1], exact.floats(maps, index))
        yield StageError(index, "whole network in one run", error, 0.0)


@contextmanager
def mapped_tensor(engine: DeviceEngine[KernelBackend], tensor: Tensor, image: int) -> Iterator[NDArray[Any]]:
    """One image's [C, H, W] in an int8 plan's arena, as bytes or floats, to read or write within the block."""
    (channels, height, width), root = tensor.shape, tensor.root
    dtype = np.dtype(np.int8 if tensor.packing > 1 else np.float32)
    start = 4 * image * engine.plan.image_stride + root.offset * dtype.itemsize
    map_buffer: Any = cl.enqueue_map_buffer  # its type stub is wrong
    flags = cl.map_flags.READ | cl.map_flags.WRITE
    pixels, _ = map_buffer(engine.queue, engine.workspace.arena, flags, start, (height, width, root.pitch), dtype)
    with pixels.base:
        yield pixels[..., tensor.offset - root.offset :][..., :channels].transpose(2, 0, 1)


def _maps_on_device(engine: DeviceEngine[KernelBackend], images: int) -> dict[int, list[tuple[NDArray[Any], str]]]:
    """Runs the steps one by one. For each layer, the last image's floats or bytes or both, with what made them."""
    plan, seen = engine.plan, {engine.plan.input}
    made: dict[int, list[tuple[NDArray[Any], str]]] = {}

    def keep(tensors: Iterable[Tensor], label: str) -> None:
        for tensor in tensors:
            if tensor in plan.layers and tensor not in seen:
                seen.add(tensor)
                with mapped_tensor(engine, tensor, images - 1) as values:
                    made.setdefault(plan.layers[tensor], []).append((values.copy(), label))

    for step in engine.separate_steps():
        keep(step.stages[0].reads, "route")  # a route is whole once something reads it
        for launch in step.launches:
            launch.enqueue(engine.queue, images)
        keep(step.stages[-1].writes, step.stages[-1].label)
    keep(plan.outputs.values(), "route")
    return made


def _check_both_ends(engine: DeviceEngine[KernelBackend], image: Floats, tolerance: float) -> Iterator[StageError]:
    """Resizing, from a letterboxed frame, and decoding, from the heads' inputs as the device computed them."""
    network = engine.network
    channels, height, width = network.input_shape
    batch: Batch = image
    if channels in IMAGE_CHANNELS:
        pixels = np.random.default_rng(0).integers(0, 256, (*_FRAME_SIZE[::-1], channels), np.uint8)
        batch = [PlacedFrame(pixels, letterbox_placement(*_FRAME_SIZE, width, height))]
    outputs = engine.forward(batch)
    if batch is not image:
        (got,) = engine.read([engine.plan.input], 1)
        error = relative_error(got, as_tensor(batch, network.input_shape))
        yield StageError(0, "resize a frame", error, tolerance)
    if network.heads:
        scores = np.sort(decode(network, outputs, _FAINT)["score"])
        thresh = min(0.9 * float(scores[-_BOXES:][0]), 0.25) if len(scores) else _FAINT
        error = _candidate_error(engine.submit(batch, thresh)(), decode(network, outputs, thresh), thresh)
        yield StageError(network.heads[-1].index, "decode boxes", error, tolerance)


def _candidate_error(got: NDArray[Any], want: NDArray[Any], thresh: float) -> float:
    """The largest error of a score or a coordinate. It is infinite if a box clear of the threshold is unmatched."""
    sides = [{row[1:3]: np.array([row[3], *row[4]]) for row in rows.tolist()} for rows in (got, want)]
    clear = {key for side in sides for key, values in side.items() if values[0] > 1.1 * thresh}
    if not all(key in side for key in clear for side in sides):
        return math.inf
    ours, theirs = (np.arctan([side[key] for key in clear]) for side in sides)  # a box's size can be infinite
    return relative_error(ours, theirs) if clear else 0.0


def _verify_by_layers(runner: Runner, tolerance: float) -> list[StageError]:
    """For an engine with no plan to step through: a run that keeps every layer, then the usual run.

    In int8, the reference is the int8 one.
    """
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


def _step_through(
    engine: DeviceEngine[KernelBackend], want: dict[int, Floats], tolerance: float
) -> Iterator[StageError]:
    batch, layers = engine.workspace.batch, engine.plan.layers
    checked = {engine.plan.input}

    def check(tensor: Tensor, label: str, layer: int) -> Iterator[StageError]:
        """`tensor` is a layer's output, or a run of its channels, or else something that the reference lacks."""
        whole, first = tensor, 0
        while whole not in layers and whole.parent is not None:
            whole, first = whole.parent, first + whole.first
        if whole in layers and tensor not in checked:
            checked.add(tensor)
            got = want[layers[whole]].copy()
            got[:, first : first + tensor.shape.channels] = engine.read([tensor], batch)[0][-1:]
            error = relative_error(got, want[layers[whole]])
            yield StageError(layers.get(tensor, layer), label, error, tolerance)

    for step in engine.separate_steps():
        for tensor in step.stages[0].reads:
            if tensor in layers:  # a route is whole once something reads it
                yield from check(tensor, "route", layers[tensor])
        for launch in step.launches:
            launch.enqueue(engine.queue, batch)
        last = step.stages[-1]
        for tensor in last.writes:
            yield from check(tensor, last.label, last.layer)
