"""Runs a network on the circuit, one image and one step at a time. Resizing and the heads run on the host."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import median

import numpy as np
import pyopencl as cl

from yolocl.backends.fpga.circuit import CHIP, Circuit
from yolocl.backends.fpga.packing import gather_table, pack_filters, pack_tables
from yolocl.backends.fpga.schedule import make_schedule
from yolocl.backends.fpga.steps import FpgaStep, GatherStep, HostStep, Pass
from yolocl.backends.fpga.sweep import Sweep
from yolocl.backends.reference import as_tensor
from yolocl.engine.interface import Batch, Pending, StepTime
from yolocl.errors import DeviceError
from yolocl.graph import reference
from yolocl.graph.activations import ACTIVATIONS
from yolocl.graph.decode import decode
from yolocl.graph.layers import INPUT
from yolocl.graph.network import Floats, Network, Weights
from yolocl.plan.stages import Tensor
from yolocl.quantization.roles import sums_of
from yolocl.quantization.scales import Quantization, map_name
from yolocl.runtime.context import device_errors
from yolocl.runtime.forks import check_process, keep_after_fork

_PROFILE_ROUNDS = 3  # a circuit's time hardly varies, and the emulator is slow
_MAX_ARENA = 1 << 30  # values: kernels index with 32 bits, and reach a little outside a padded map


class FpgaEngine:
    """`quantization` is given exactly if the design is int8."""

    def __init__(
        self,
        circuit: Circuit,
        network: Network,
        weights: Weights,
        wanted: Sequence[int],
        quantization: Quantization | None = None,
    ) -> None:
        datapath = quantization.datapath if quantization else None
        self.network, self.schedule = network, make_schedule(network, wanted, circuit.design, datapath)
        self._circuit, self._weights, self._wanted, self._quantization = circuit, weights, wanted, quantization
        self._on_host: dict[Tensor, Floats] = {}  # what the host made, which it keeps in float32
        if self.schedule.size > _MAX_ARENA:
            raise DeviceError("This network's feature maps are too large for the FPGA's addresses. Use a smaller size.")
        keep_after_fork(self)
        with self.exclusive():
            self._arena = circuit.context.allocate(self.schedule.size * circuit.design.dtype.itemsize)
            self._runs = [self._prepare(step) for step in self.schedule.steps]

    def forward(self, batch: Batch) -> list[Floats]:
        results = []
        for image in as_tensor(batch, self.network.input_shape):
            with self.exclusive():
                self._store(self.schedule.input, image, map_name(INPUT))
                self.run_steps()
                results.append(list(map(self._fetch, self.schedule.outputs, map(map_name, self._wanted))))
        return [np.stack(outputs) for outputs in zip(*results, strict=True)]

    def submit(self, batch: Batch, thresh: float) -> Pending:
        found = decode(self.network, self.forward(batch), thresh)
        return lambda: found

    def network_call(self, batch: Batch) -> Callable[[], None]:
        self.forward(batch[:1])
        return partial(self.run_steps, len(batch))

    def profile(self, batch: Batch) -> list[StepTime]:
        """By the host's clock, since each step is waited for and some run on the host."""
        self.forward(batch[:1])
        times: list[list[float]] = [[] for _ in self._runs]
        with self.exclusive():
            for _ in range(_PROFILE_ROUNDS):
                for run, found in zip(self._runs, times, strict=True):
                    start = time.perf_counter()
                    run(self)
                    found.append(1e3 * (time.perf_counter() - start))
        return [
            StepTime(f"{step.layer}: {step.label}", len(batch) * median(found), len(batch) * step.flops)
            for step, found in zip(self.schedule.steps, times, strict=True)
        ]

    def run_steps(self, times: int = 1) -> None:
        """From the last input to the outputs."""
        with self.exclusive():
            for run in self._runs * times:
                run(self)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        check_process()
        with CHIP, device_errors(self._circuit.context.device):
            yield

    def _prepare(self, step: FpgaStep) -> Callable[[FpgaEngine], None]:
        """The result does not refer to the engine, so that dropping that frees the device's memory at once."""
        if isinstance(step, HostStep):
            return partial(FpgaEngine._run_on_host, step=step)
        call = self._gather_call(step) if isinstance(step, GatherStep) else self._pass_call(step)
        return lambda engine: engine._circuit.run(call)

    def _gather_call(self, step: GatherStep) -> dict[str, list[object]]:
        table, output = self._circuit.context.upload(gather_table(step)), step.output
        return {"gather": [self._arena, table, output.shape.size, output.offset, output.pitch, output.shape.channels]}

    def _pass_call(self, step: Pass) -> dict[str, list[object]]:
        sweep, upload = Sweep(step, self._circuit.design), self._circuit.context.upload
        filters = map(upload, pack_filters(sweep, self.network, self._weights, self._quantization))
        tables = []
        if sweep.design.tables and self._quantization:
            tables = [upload(pack_tables(sweep, self.network, self._quantization))]
        return {
            "mem_read": [self._arena, upload(sweep.bands), *sweep.read_arguments().values()],
            "conv": [*filters, *sweep.conv_arguments().values(), *tables],
            "max_pool": [*sweep.pool_arguments().values()],
            "mem_write": [self._arena, *sweep.write_arguments().values()],
        }

    def _run_on_host(self, step: HostStep) -> None:
        inputs = [self._fetch(tensor, name) for tensor, name in step.inputs]
        layer, quantization = self.network.layers[step.layer], self._quantization
        sums = sums_of(self.network, layer) if step.activation else None
        if sums and quantization and quantization.datapath.looks_up(sums):  # for a circuit that has no tables
            rounded = quantization.to_int8(inputs[0], step.inputs[0][1])
            output = quantization.to_floats(quantization.look_up(layer, sums, rounded), map_name(step.layer))
        elif step.activation:
            output = ACTIVATIONS[step.activation](inputs[0])
        else:
            output = reference.run_layer(layer, inputs, self._weights.get(step.layer))
        self._store(step.output, output, map_name(step.layer))

    def _store(self, tensor: Tensor, x: Floats, name: str) -> None:
        self._on_host[tensor] = x
        channels, height, width = tensor.shape
        pixels = np.zeros((height, width, tensor.pitch), self._circuit.design.dtype)
        pixels[..., :channels] = (self._quantization.to_int8(x, name) if self._quantization else x).transpose(1, 2, 0)
        cl.enqueue_copy(self._circuit.queue, self._arena, pixels, dst_offset=tensor.offset * pixels.itemsize)

    def _fetch(self, tensor: Tensor, name: str) -> Floats:
        if tensor in self._on_host:
            return self._on_host[tensor]
        (channels, height, width), start = tensor.shape, tensor.root.offset
        pixels = np.empty((height, width, tensor.pitch), self._circuit.design.dtype)
        cl.enqueue_copy(self._circuit.queue, pixels, self._arena, src_offset=start * pixels.itemsize)
        x = np.ascontiguousarray(pixels[..., tensor.offset - start :][..., :channels].transpose(2, 0, 1))
        return self._quantization.to_floats(x, name) if self._quantization else x
