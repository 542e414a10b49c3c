"""Holds one instruction set to the integer reference. It is a program, since an illegal instruction kills its process.

python -m yolocl.backends.cpu.int8.self_test DEVICE INSTRUCTIONS
"""

from __future__ import annotations

import sys

import numpy as np

from yolocl.backends.cpu.choices import DIRECT
from yolocl.backends.cpu.int8.backend import Int8CpuBackend
from yolocl.backends.cpu.int8.instructions import INSTRUCTION_SETS
from yolocl.backends.reference import ReferenceEngine
from yolocl.errors import DeviceError
from yolocl.graph.layers import INPUT, Convolution, Shape, Shortcut, Window
from yolocl.graph.network import Network
from yolocl.graph.random_weights import random_weights
from yolocl.plan.stages import Conv
from yolocl.quantization.scales import Calibration, Quantization, measured_maps
from yolocl.runtime.context import context_for
from yolocl.runtime.devices import list_devices
from yolocl.runtime.tuning_format import KernelConfig

_SHAPE, _WINDOW = Shape(48, 5, 7), Window((3, 3), before=(1, 1))
_BY_WINOGRAD = 1  # the layer that is, where the instructions have it
_NETWORK = Network(
    _SHAPE._replace(channels=3),
    (
        Convolution(index=0, inputs=(INPUT,), shape=_SHAPE, window=_WINDOW, activation="mish"),
        Convolution(index=1, inputs=(0,), shape=_SHAPE, window=_WINDOW, activation="leaky"),
        Convolution(index=2, inputs=(1,), shape=_SHAPE, window=_WINDOW, activation="linear"),
        Shortcut(index=3, inputs=(2, 0), shape=_SHAPE, activation="linear"),
        Convolution(index=4, inputs=(3,), shape=_SHAPE, window=_WINDOW, groups=48, activation="leaky"),
        Convolution(index=5, inputs=(4,), shape=_SHAPE, window=Window((1, 1)), activation="leaky"),
    ),
)


class _EveryKernel(Int8CpuBackend):
    def choose(self, conv: Conv, batch: int) -> KernelConfig:
        choices = self.choices(conv, batch)
        return next((choice for choice in choices if (choice[0] != DIRECT) == (conv.layer == _BY_WINOGRAD)), choices[0])


def fault_of(device: int, name: str) -> str | None:
    weights, wanted = random_weights(_NETWORK), _NETWORK.outputs
    ranges = {name: np.full(channels, 2, np.float32) for name, channels in measured_maps(_NETWORK).items()}
    quantization = Quantization(_NETWORK, weights, Calibration(ranges, 2))
    x = np.random.default_rng(0).uniform(-3, 3, (1, *_NETWORK.input_shape)).astype(np.float32)
    try:
        backend = _EveryKernel(context_for(list_devices()[device]), INSTRUCTION_SETS[name])
        got = backend.engine(_NETWORK, weights, wanted, 1, quantization).forward(x)
    except DeviceError as error:
        return str(error)
    want = ReferenceEngine(_NETWORK, weights, wanted, quantization).forward(x)
    return None if np.array_equal(got, want) else "they compute wrong results"


if __name__ == "__main__":
    sys.exit(fault_of(int(sys.argv[1]), sys.argv[2]))
