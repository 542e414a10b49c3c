"""The fastest device that works is chosen. Without one, the error says what to install."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pyopencl as cl
import pytest

from tests.support.devices import device_for
from tests.support.models import write_model
from tests.support.processes import run_python
from yolocl.errors import DeviceError, YoloclWarning
from yolocl.runtime import choice, context, devices
from yolocl.runtime.devices import Device
from yolocl.runtime.drivers import gpu_hint, install_hint
from yolocl.runtime.workarounds.dispatch import device_info


@pytest.fixture
def machine(monkeypatch):
    """A CPU, an integrated GPU, a card and a software GPU. Returns the faults by name, for a test to fill in."""
    kinds = {"Ryzen 9": "cpu", "Iris Xe": "gpu", "RTX 4090": "gpu", "llvmpipe": "gpu"}
    real, faults = device_for("gpu"), {}
    listed = [
        replace(real, index=index, name=name, kind=kind, shares_host_memory=name != "RTX 4090")
        for index, (name, kind) in enumerate(kinds.items())
    ]
    monkeypatch.setattr(choice, "list_devices", lambda: listed)
    monkeypatch.setattr(choice, "probe", lambda device: faults.get(device.name))
    return faults


@pytest.mark.parametrize(("wanted", "index"), [(None, 2), ("GPU", 2), ("cpu", 0), (1, 1), ("iris", 1), ("4090", 2)])
def test_requests(machine, wanted, index):
    assert choice.choose_device(wanted).index == index


@pytest.mark.parametrize("wanted", ["gpu", "GPU"])
def test_a_missing_gpu_gets_no_advice_about_cpus(wanted, monkeypatch):
    cpu = replace(device_for("gpu"), kind="cpu")
    monkeypatch.setattr(choice, "list_devices", lambda: [cpu])
    with pytest.raises(DeviceError) as caught:
        choice.choose_device(wanted)
    assert str(caught.value).splitlines()[1:] == [gpu_hint()]


def test_a_broken_device_is_passed_over_with_a_warning(machine):
    machine |= {"RTX 4090": "no compiler", "Iris Xe": "no compiler"}
    with pytest.warns(YoloclWarning, match=r"RTX 4090 does not work \(no compiler\).*Using Ryzen 9"):
        assert choice.choose_device().index == 0
    with pytest.raises(DeviceError, match="RTX 4090 does not work"):
        choice.choose_device("rtx")


@pytest.mark.parametrize(
    ("source", "fault"),
    [("not OpenCL", "could not build"), ("kernel void probe(global float *values) {}", "wrong results")],
)
def test_a_device_that_is_listed_but_does_not_work(source, fault, monkeypatch):
    device = replace(device_for("gpu"), name=f"device with {len(source)} faults")
    monkeypatch.setattr(choice, "list_devices", lambda: [device])
    monkeypatch.setattr(context, "program_text", lambda file, macros: source)
    with pytest.raises(DeviceError, match=fault) as caught:
        choice.choose_device()
    assert str(caught.value).splitlines()[1:] == [install_hint()]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's loader can be told to find no driver")
def test_no_platform(tmp_path):
    code = """
        import sys, yolocl
        from tests.support.models import picture

        assert len(yolocl.load(*sys.argv[1:], device="reference").detect(picture()))
        try:
            yolocl.load(*sys.argv[1:])
        except yolocl.YoloclError as error:
            print(error)
    """
    output = run_python(code, *write_model(tmp_path), OCL_ICD_VENDORS=tmp_path / "none.icd", OCL_ICD_FILENAMES=None)
    assert output == f"No OpenCL device was found. {install_hint()}"


@pytest.mark.parametrize(
    ("name", "language", "reason"),
    [("AMD TURKS", "OpenCL C 1.1", "only OpenCL C 1.1"), ("Microsoft Basic Render Driver", "OpenCL C 1.2", "software")],
)
def test_a_device_that_would_pass_the_probe_and_fail_later(name, language, reason, monkeypatch):
    cpu = replace(device_for("gpu"), kind="cpu")
    monkeypatch.setattr(choice, "list_devices", lambda: [replace(cpu, name=name, kind="gpu"), cpu])
    monkeypatch.setattr(
        Device, "language", property(lambda device: language if device.name == name else "OpenCL C 3.0")
    )
    with pytest.warns(YoloclWarning, match=f"{name} does not work .*{reason}"):
        assert choice.choose_device() is cpu


@pytest.mark.parametrize(
    ("kind", "extensions", "reported", "in_a_core", "units"),
    [
        ("GPU", "cl_intel_required_subgroup_size", 512, 16, 32),  # Arc A770, which must not outrank an RTX 4090
        ("GPU", "cl_intel_required_subgroup_size", 23, 0, 3),  # UHD 630, with a driver that lacks the query
        ("CPU", "cl_intel_required_subgroup_size", 16, 0, 16),
        ("GPU", "cl_khr_fp16", 128, 0, 128),
    ],
)
def test_intels_execution_units_count_by_the_core(kind, extensions, reported, in_a_core, units, monkeypatch):
    monkeypatch.setattr(devices, "device_info", lambda handle, name: in_a_core)
    handle = SimpleNamespace(type=getattr(cl.device_type, kind), extensions=extensions, max_compute_units=reported)
    assert devices.count_units(handle) == units


def test_the_query_for_intels_cores_reaches_the_driver():
    handle = device_for("gpu").handle
    assert device_info(handle, cl.device_info.MAX_COMPUTE_UNITS) == handle.max_compute_units
    assert device_info(handle, 0xFFFF) == 0
