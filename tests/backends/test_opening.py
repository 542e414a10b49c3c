"""A device that cannot build the kernels is passed over."""

from dataclasses import replace

import pytest

from tests.support.devices import device_for, load_open
from tests.support.models import picture, write_model
from yolocl.backends.opening import on_first_backend
from yolocl.compat import dnn
from yolocl.errors import DeviceError, YoloclWarning
from yolocl.runtime import choice
from yolocl.runtime.context import BuildError, Context


@pytest.fixture
def refused(monkeypatch):
    """A machine with two devices. Returns the list of files that the faster one's compiler refuses."""
    files, program = [], Context.program
    devices = [replace(device_for("cpu"), index=index) for index in (7, 8)]

    def failing(context, file, *rest, **more):
        if context.device.index == 8 and file in files:
            raise BuildError(f"it could not build {file}: error: no")
        return program(context, file, *rest, **more)

    monkeypatch.setattr(choice, "list_devices", lambda: devices)
    monkeypatch.setattr(choice, "_speed", lambda device: device.index)
    monkeypatch.setattr(Context, "program", failing)
    return files


@pytest.mark.parametrize("file", ["cpu/tasks.cl", "common/resize.cl", "common/decode.cl", "common/transfer.cl"])
def test_the_next_device_takes_over(refused, file, tmp_path):
    refused.append(file)
    with pytest.warns(YoloclWarning, match=f"could not build {file}: error: no. Using "):
        model = load_open(*write_model(tmp_path))
    assert model.runner.backend.device.index == 7
    assert len(model.detect(picture()))


def test_opencvs_interface_passes_it_over_too(refused, tmp_path):
    refused.append("cpu/tasks.cl")
    net = dnn.readNetFromDarknet(*map(str, write_model(tmp_path)))
    net.setInput(dnn.blobFromImage(picture(), 1 / 255, (8, 8)))
    with pytest.warns(YoloclWarning, match="could not build"):
        assert net.forward().any()


def test_a_named_device_is_never_replaced(refused, tmp_path):
    refused.append("cpu/tasks.cl")
    with pytest.raises(DeviceError, match="could not build cpu/tasks"):
        load_open(*write_model(tmp_path), device=8)


def test_rusticls_cpu_gets_the_portable_kernels(monkeypatch):
    llvmpipe = replace(device_for("cpu"), platform="rusticl")
    monkeypatch.setattr(choice, "list_devices", lambda: [llvmpipe])
    assert on_first_backend(lambda backend, is_last: backend.name) == "gpu"
    with pytest.raises(DeviceError, match="crashes Mesa's compiler"):
        on_first_backend(lambda backend, is_last: backend.name, name="cpu")
