"""The self-test runs in another process while the model loads, and in this one whenever that reports no pass."""

import subprocess
import sys
from unittest.mock import Mock

import pytest

from tests.support.devices import device_for
from yolocl.backends import opening
from yolocl.backends.gpu import self_test
from yolocl.backends.nvidia import trial
from yolocl.backends.registry import SelfTestError
from yolocl.errors import DeviceError, YoloclWarning
from yolocl.plan.precision import FP16
from yolocl.runtime.context import BuildError
from yolocl.runtime.devices import Device

AS_ON_HOPPER = "from yolocl.runtime.devices import Device; Device.compute_capability = 90; "
REPORT = trial._PROGRAM


@pytest.fixture
def here(monkeypatch, tmp_path):
    """The self-test of this process."""
    device_for("gpu")
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path))
    monkeypatch.setattr(Device, "compute_capability", 90)
    monkeypatch.setattr(opening, "on_first_device", lambda _, attempt: attempt(device_for("gpu"), True))
    monkeypatch.setattr(
        opening, "open_backend", lambda context, *_, real=opening.open_backend: real(context, "nvidia", FP16)
    )
    monkeypatch.setattr(self_test, "self_test", Mock(return_value=None))
    return self_test.self_test


def elsewhere(monkeypatch, outcome):
    patch = f"from yolocl.backends.gpu import self_test; self_test.self_test = lambda backend: {outcome}; "
    monkeypatch.setattr(trial, "_PROGRAM", AS_ON_HOPPER + patch + REPORT)


def load(name=None, use=lambda backend, is_last: backend.name):
    return opening.on_first_backend(use, name=name, precision=FP16)


def test_a_pass_is_remembered_for_these_kernels_only(here, monkeypatch):
    elsewhere(monkeypatch, None)
    assert load() == "nvidia"
    trial._passed.clear()
    monkeypatch.setattr(subprocess, "Popen", Mock(side_effect=BlockingIOError))
    assert load() == "nvidia"
    assert not here.called and not subprocess.Popen.called
    monkeypatch.setattr(trial, "release_checksum", lambda: "another")
    assert load() == "nvidia"
    assert here.call_count == subprocess.Popen.call_count == 1


@pytest.mark.parametrize("outcome", ["'wrong'", "sys.exit(0)"])
def test_a_failure_gives_the_portable_kernels_and_a_warning(outcome, here, monkeypatch, tmp_path):
    elsewhere(monkeypatch, outcome)
    here.return_value = "they are broken"
    with pytest.warns(YoloclWarning, match="they are broken. Using the portable kernels"):
        assert load() == "gpu"
    with pytest.raises(DeviceError, match="they are broken"):
        load("nvidia")
    assert not list(tmp_path.rglob("*.bin"))
    here.return_value = None  # as when memory was short
    assert load() == "nvidia"


@pytest.mark.parametrize(("name", "value"), [("frozen", True), ("executable", "/usr/bin/uwsgi"), ("executable", None)])
def test_a_program_that_python_is_built_into_is_not_started_again(name, value, here, monkeypatch):
    monkeypatch.setattr(sys, name, value, raising=False)
    monkeypatch.setattr(subprocess, "Popen", None)
    assert load() == "nvidia" and here.call_count == 1


def test_a_load_that_fails_ends_the_other_process(here, monkeypatch):
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(trial, "_PROGRAM", "import time; time.sleep(60)")
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[0])
    with pytest.raises(ValueError, match="no weights"):
        load(use=Mock(side_effect=ValueError("no weights")))
    assert started[0].returncode not in (0, None) and not here.called


@pytest.mark.parametrize("error", [DeviceError, BuildError])
def test_a_failed_test_explains_a_load_that_fails_on_the_device(error, here, monkeypatch):
    def use(backend, is_last):
        if backend.name != "gpu":
            raise error("no such kernel")
        return backend.name

    monkeypatch.setattr(trial, "is_plain_python", lambda: False)
    here.return_value = "they are broken"
    with pytest.warns(YoloclWarning, match="they are broken"):
        assert load(use=use) == "gpu"
    with pytest.raises(SelfTestError, match="they are broken"):
        load("nvidia", use)
    here.return_value = None
    with pytest.raises(error, match="no such kernel"):
        load("nvidia", use)
