from dataclasses import replace

import numpy as np
import pytest

from tests.support.devices import device_for
from yolocl.backends import registry
from yolocl.backends.gpu import self_test
from yolocl.errors import DeviceError, InputError, YoloclWarning
from yolocl.plan.precision import FP16, FP32
from yolocl.runtime.context import Context
from yolocl.runtime.devices import Device


@pytest.fixture
def context():
    """A new one, since a self-test's outcome is kept for each context."""
    device = device_for("gpu")
    return Context(replace(device, kind="gpu"), device.handle)


@pytest.mark.parametrize(
    ("capability", "name"),
    [(70, "gpu"), (75, "nvidia-turing"), (86, "nvidia-mma"), (90, "nvidia"), (120, "nvidia-mma")],
)
def test_tensor_cores_are_chosen_for_half_precision(context, monkeypatch, capability, name):
    monkeypatch.setattr(Device, "compute_capability", capability)
    monkeypatch.setattr(self_test, "self_test", lambda backend: None)
    assert registry.open_backend(context, None, FP16).name == name
    assert registry.open_backend(context, None, FP32).name == "gpu"


@pytest.mark.parametrize(
    ("card", "name"),
    [("Tesla T4", "nvidia-turing"), ("NVIDIA GeForce GTX 1660 Ti", "gpu"), ("NVIDIA T400", "gpu")],
)
def test_only_turing_cards_with_tensor_cores_use_them_by_default(card, name, monkeypatch):
    monkeypatch.setattr(Device, "compute_capability", 75)
    monkeypatch.setattr(self_test, "self_test", lambda backend: None)
    device = replace(device_for("gpu"), name=card, kind="gpu")
    assert registry.open_backend(Context(device, device.handle), None, FP16).name == name


def test_turings_kernels_can_be_asked_for_on_a_later_card(context, monkeypatch):
    monkeypatch.setattr(Device, "compute_capability", 90)
    monkeypatch.setattr(self_test, "self_test", lambda backend: None)
    assert registry.open_backend(context, "nvidia-turing", FP16).name == "nvidia-turing"


def test_a_failed_self_test_gives_the_portable_kernels_and_a_warning(context, monkeypatch):
    monkeypatch.setattr(Device, "compute_capability", 90)
    monkeypatch.setattr(self_test, "self_test", lambda backend: "they are broken")
    with pytest.warns(YoloclWarning, match="they are broken. Using the portable kernels"):
        assert registry.open_backend(context, None, FP16).name == "gpu"
    with pytest.raises(DeviceError, match="they are broken"):
        registry.open_backend(context, "nvidia", FP16)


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
