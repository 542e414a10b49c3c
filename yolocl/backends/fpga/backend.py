"""A circuit that is loaded on a device and has proved that it works."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from yolocl.backends.fpga.boards import EMULATOR, find_board
from yolocl.backends.fpga.circuit import CHIP, Circuit
from yolocl.backends.fpga.design import SOURCE, Design
from yolocl.backends.fpga.engine import FpgaEngine
from yolocl.backends.fpga.steps import FpgaStep, HostStep
from yolocl.backends.fpga.sweep import checked_steps
from yolocl.backends.reference import ReferenceEngine
from yolocl.errors import DeviceError
from yolocl.graph.layers import INPUT, Convolution, Pool, Shape, Window
from yolocl.graph.network import Network, Weights
from yolocl.graph.random_weights import random_weights
from yolocl.plan.precision import FP32, INT8, PRECISIONS, Precision
from yolocl.quantization.scales import Calibration, Quantization, measured_maps
from yolocl.runtime.context import Context, device_errors
from yolocl.runtime.forks import keep_after_fork

_SELF_TEST = Network(
    Shape(1, 4, 4),
    (
        Convolution(index=0, inputs=(INPUT,), shape=Shape(3, 4, 4), window=Window((1, 1)), activation="leaky"),
        Pool(index=1, inputs=(0,), shape=Shape(3, 2, 2), kind="max", window=Window((2, 2), (2, 2))),
        Convolution(index=2, inputs=(1,), shape=Shape(3, 2, 2), window=Window((1, 1)), activation="mish"),
    ),
)


class FpgaBackend:
    name = "fpga"
    precisions = (FP32, INT8)

    def __init__(self, context: Context, program: cl.Program, design: Design) -> None:
        self.context, self.device, self.design = context, context.device, design
        self.precision = PRECISIONS[design.precision]
        keep_after_fork(self)
        with CHIP, device_errors(context.device):
            self._circuit = Circuit(context, program, design)
            if self._circuit.identity() != design.identity:
                raise DeviceError(f"The binary is not the design {design}. Compile it again from the bundle's source.")
        if not self._passes_self_test():
            raise DeviceError(f"The pipeline computes wrong results on {context.device.name}.")

    @classmethod
    def open(cls, context: Context, precision: Precision) -> FpgaBackend:
        """From source, which only the emulator can do."""
        if not context.device.is_fpga_emulator:
            raise DeviceError(
                f"{context.device.name} cannot compile kernels. Make a bundle with "
                "`yolocl compile --board NAME --out BUNDLE`, and give it with --bundle."
            )
        design = find_board(EMULATOR).design(precision.name)
        return cls(context, context.program(SOURCE, design.macros), design)

    def engine(
        self, network: Network, weights: Weights, wanted: Sequence[int], batch: int, quantization: Quantization | None
    ) -> FpgaEngine:
        engine = FpgaEngine(self._circuit, network, weights, wanted, quantization)
        if list(wanted) == network.outputs:
            _note_host_steps(engine.schedule.steps)
        return engine

    def accept(self, network: Network, batch: int) -> None:
        """Refuse a network past the design's limits."""
        checked_steps(network, self.design)

    def _passes_self_test(self) -> bool:
        weights, wanted = random_weights(_SELF_TEST), [1, 2]
        ranges = {name: np.full(channels, 4, np.float32) for name, channels in measured_maps(_SELF_TEST).items()}
        quantization = Quantization(_SELF_TEST, weights, Calibration(ranges, 2)) if self.design.int8 else None
        x = np.linspace(-2, 2, 16, dtype=np.float32).reshape(1, *_SELF_TEST.input_shape)
        got = FpgaEngine(self._circuit, _SELF_TEST, weights, wanted, quantization).forward(x)
        return np.allclose(got, ReferenceEngine(_SELF_TEST, weights, wanted, quantization).forward(x), atol=1e-4)


def _note_host_steps(steps: list[FpgaStep]) -> None:
    on_host: dict[str, list[int]] = {}
    for step in steps:
        if isinstance(step, HostStep):
            on_host.setdefault(step.activation or step.section, []).append(step.layer)
    for work, layers in on_host.items():
        where = f"layer {layers[0]}" if len(layers) == 1 else f"{len(layers)} layers, from layer {layers[0]} on"
        logging.getLogger("yolocl").info("%s runs on the host, not on the FPGA (%s)", work, where)
