"""Keeps a model that fits the latest blob and the preferred target."""

from __future__ import annotations

from numbers import Integral

from yolocl.api.model import Model
from yolocl.compat._devices import device_of_kind, is_gpu
from yolocl.compat._opencv.definition import Definition
from yolocl.errors import InputError
from yolocl.graph.network import Floats
from yolocl.plan.precision import FP16, FP32, Precision

_MODELS_KEPT = 3  # each holds the weights on the device
_LARGEST_BATCH = 16  # a larger blob runs in parts

# OpenCV's DNN_TARGET_ numbers. Any other target gets the default device.
_TARGETS = {
    0: ("cpu", FP32),  # CPU
    1: ("gpu", FP32),  # OPENCL
    2: ("gpu", FP16),  # OPENCL_FP16
    4: ("gpu", FP32),  # VULKAN
    6: ("gpu", FP32),  # CUDA
    7: ("gpu", FP16),  # CUDA_FP16
    10: ("cpu", FP32),  # CPU_FP16
}
_DEFAULT_TARGET = None, FP32


class Session:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._target: tuple[str | None, Precision] = _DEFAULT_TARGET
        self._models: dict[tuple[int, int], Model] = {}  # by size, the most recently used last

    def prefer(self, target_id: object) -> None:
        if not isinstance(target_id, Integral):
            raise InputError(f"the target must be one of the DNN_TARGET_ constants, not {target_id!r}")
        target = _TARGETS.get(int(target_id), _DEFAULT_TARGET)
        if target != self._target:
            self._target, self._models = target, {}

    def forward(self, blob: Floats, layers: list[int]) -> list[Floats]:
        model, usual = self._model_for(blob), self._definition.network.outputs
        wanted = usual if set(layers) <= set(usual) else sorted(set(layers))  # another choice needs another engine
        outputs = dict(zip(wanted, model.forward(blob, wanted), strict=True))
        return [outputs[layer] for layer in layers]

    def _model_for(self, blob: Floats) -> Model:
        size, batch = (blob.shape[3], blob.shape[2]), min(len(blob), _LARGEST_BATCH)
        model = self._models.pop(size, None)
        if model is None or model.batch < batch:
            kind, precision = self._target
            device = device_of_kind(kind)
            if precision != FP32 and not is_gpu(device):  # OpenCV, too, falls back to fp32 with the device
                precision = FP32
            model = self._definition.build(size, batch, device, precision)
        self._models = dict([*self._models.items(), (size, model)][-_MODELS_KEPT:])
        return model
