from dataclasses import replace

import numpy as np
import pytest

from tests.support.devices import device_for
from yolocl.backends import registry
from yolocl.backends.gpu import self_test
from yolocl.errors import DeviceError, InputError
from yolocl.plan.precision import FP16, FP32
from yolocl.runtime.context import Context
from yolocl.runtime.devices import Device


@pytest.fixture
def context():
    device = device_for("gpu")
    return Context(replace(device, kind="gpu"), device.handle)


@pytest.mark.parametrize(
    ("capability", "name"),
    [(70, "gpu"), (75, "nvidia-turing"), (86, "nvidia-mma"), (90, "nvidia"), (120, "nvidia-mma")],
)
def test_tensor_cores_are_chosen_for_half_precision(context, monkeypatch, capability, name):
    monkeypatch.setattr(Device, "compute_capability", capability)
    assert registry.open_backend(context, None, FP16).name == name
    assert registry.open_backend(context, None, FP32).name == "gpu"


@pytest.mark.parametrize(
    ("card", "name"),
    [("Tesla T4", "nvidia-turing"), ("NVIDIA GeForce GTX 1660 Ti", "gpu"), ("NVIDIA T400", "gpu")],
)
def test_only_turing_cards_with_tensor_cores_use_them_by_default(card, name, monkeypatch):
    monkeypatch.setattr(Device, "compute_capability", 75)
    device = replace(device_for("gpu"), name=card, kind="gpu")
    assert registry.open_backend(Context(device, device.handle), None, FP16).name == name


def test_turings_kernels_can_be_asked_for_on_a_later_card(context, monkeypatch):
    monkeypatch.setattr(Device, "compute_capability", 90)
    assert registry.open_backend(context, "nvidia-turing", FP16).name == "nvidia-turing"


def test_the_self_test_notices_wrong_results(context, monkeypatch):
    class Zeros:
        def __init__(self, backend, network, *rest):
            self.forward = lambda x: [np.zeros((len(x), *network.layers[-1].shape), np.float32)]

    monkeypatch.setattr(self_test, "DeviceEngine", Zeros)
    assert self_test.self_test(registry.open_backend(context, "gpu", FP16)) == "they compute wrong results"


def test_tensor_cores_are_refused_elsewhere(context, monkeypatch):
    monkeypatch.setattr(Device, "compute_capability", 0)
    with pytest.raises(DeviceError, match="need an NVIDIA GPU"):
        registry.open_backend(context, "nvidia", FP16)
    with pytest.raises(InputError, match="no precision 'fp32'"):
        registry.open_backend(context, "nvidia", FP32)
