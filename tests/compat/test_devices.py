from types import SimpleNamespace

import pytest

import yolocl
from tests.support.models import picture, write_model
from yolocl.backends import opening
from yolocl.compat import _devices, dnn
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


def forward(files, target):
    net = dnn.readNet(*files)
    net.setPreferableTarget(target)
    net.setInput(dnn.blobFromImage(picture(), 1 / 255, (16, 12)))
    return net.forward()


@pytest.mark.parametrize("target", [dnn.DNN_TARGET_CPU, dnn.DNN_TARGET_CUDA_FP16])
def test_cv2_dnn_opens_an_fpga_as_load_does(tmp_path, monkeypatch, target):
    def open_backend(context, name, precision):
        raise DeviceError(f"{context.kind} {name} {precision.name}")

    board = SimpleNamespace(kind="fpga", name="board", is_rusticl=False)
    monkeypatch.setattr(_devices, "choose_device", lambda request: board)
    monkeypatch.setattr(opening, "on_first_device", lambda request, use: use(board, True))
    monkeypatch.setattr(opening, "context_for", lambda device, threads: device)
    monkeypatch.setattr(opening, "open_backend", open_backend)
    monkeypatch.setenv("YOLOCL_DEVICE", "fpga")
    files = write_model(tmp_path)
    for run in (lambda: yolocl.load(*files), lambda: forward(files, target)):
        with pytest.raises(DeviceError, match=r"^fpga None fp32$"):
            run()
