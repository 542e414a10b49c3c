from types import SimpleNamespace

import pytest

from yolocl.compat import _devices
from yolocl.errors import DeviceError


@pytest.fixture
def machine(on_the_reference, monkeypatch):
    def with_devices(*kinds):
        devices = [SimpleNamespace(index=index, kind=kind) for index, kind in enumerate(kinds)]
        monkeypatch.setattr(_devices, "list_devices", lambda: devices)

    monkeypatch.delenv("YOLOCL_DEVICE")
    monkeypatch.setattr(_devices, "probe", lambda device: None)
    return with_devices


def test_darknet_counts_only_gpus(machine):
    machine("cpu", "gpu", "gpu")
    assert [_devices.numbered_gpu(number) for number in (None, -1, 0, 1)] == [None, "cpu", "1", "2"]
    with pytest.raises(DeviceError, match="no GPU 2"):
        _devices.numbered_gpu(2)


def test_a_missing_kind_gives_the_default(machine):
    machine("cpu")
    assert [_devices.numbered_gpu(1), _devices.device_of_kind("gpu"), _devices.device_of_kind("cpu")] == [
        None,
        None,
        "cpu",
    ]


def test_the_environment_overrules_the_script(machine, monkeypatch):
    machine("cpu", "gpu")
    monkeypatch.setenv("YOLOCL_DEVICE", "gpu")
    assert _devices.device_of_kind("cpu") is _devices.numbered_gpu(-1) is None
