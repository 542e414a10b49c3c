"""A CPU device within what the process may use, and a first run that says why it is slow."""

import logging
import sys

import pytest

from tests.support.devices import device_for
from tests.support.models import conv, write_model
from tests.support.processes import run_python
from yolocl.runtime import context


def test_a_quota_limits_the_drivers_threads(monkeypatch):
    monkeypatch.setattr(context, "usable_cores", lambda: 1)
    assert context.context_for(device_for("cpu")).compute_units == 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce a cap on address space")
def test_a_cap_on_address_space_gives_a_refusal(tmp_path):
    code = """
        import resource, sys, yolocl
        yolocl.load(*sys.argv[1:], device="cpu")
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 29),) * 2)
        try:
            yolocl.load(*sys.argv[1:], device="cpu", size=3072)
        except yolocl.DeviceError as error:
            print(error)
    """
    assert "ran out of memory" in run_python(code, *write_model(tmp_path, conv(16, 1)))


def test_only_a_run_that_compiles_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path))
    device, said = device_for("cpu"), []
    for _ in range(2):
        context._announce_compiling.cache_clear()
        caplog.clear()
        with caplog.at_level(logging.INFO, "yolocl"):
            for width in (1, 4):
                context.Context(device, device.handle).program(
                    "common/select.cl", {"VEC": width, "HALF": 0, "GROUP_SIZE": 1}
                )
        said.append(caplog.messages)
    assert said == [[f"compiling kernels for {device.name}; later runs reuse them"], []]
