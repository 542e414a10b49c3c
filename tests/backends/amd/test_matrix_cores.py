"""When the amd backend is chosen, and its machine code. tests/backends/test_oclgrind.py runs the plain twin."""

import os
from dataclasses import replace

import pytest
from platform_checks.amd import clang

from tests.support.devices import device_for
from tests.support.processes import run_python
from yolocl.backends import registry
from yolocl.backends.amd import race
from yolocl.backends.gpu import self_test
from yolocl.errors import DeviceError, YoloclWarning
from yolocl.plan.precision import FP16, FP32
from yolocl.runtime.context import Context


def context_named(name):
    real = device_for("gpu")
    return Context(replace(real, name=name, kind="gpu"), real.handle)


@pytest.fixture
def card(monkeypatch):
    """The outcomes of its self-test and its race, for a test to change."""
    outcomes = {"fault": None, "ms": [1.0, 2.0]}
    monkeypatch.setattr(self_test, "self_test", lambda backend: outcomes["fault"])
    monkeypatch.setattr(race, "race", lambda context: outcomes["ms"])
    monkeypatch.setattr("yolocl.runtime.devices.Device.compute_capability", 0)
    return outcomes


@pytest.mark.parametrize(
    ("name", "rdna"),
    [
        ("gfx1030", 0),
        ("gfx1100", 3),
        ("gfx1103:xnack-", 3),
        ("gfx1151", 3),
        ("gfx1201", 4),
        ("gfx1250", 0),
        ("AMD Radeon RX 7900 XTX (radeonsi, gfx1100, ACO)", 0),
    ],
)
def test_it_is_the_default_for_half_precision_on_rdna_3_and_4(card, name, rdna):
    context = context_named(name)
    assert context.device.rdna == rdna
    assert [registry.open_backend(context, None, one).name for one in (FP16, FP32)] == ["amd" if rdna else "gpu", "gpu"]


def test_it_must_beat_the_portable_kernels_unless_it_is_named(card):
    card["ms"] = [2.0, 2.0]
    assert [registry.open_backend(context_named("gfx1100"), name, FP16).name for name in (None, "amd")] == [
        "gpu",
        "amd",
    ]


def test_it_must_pass_its_self_test(card):
    card["fault"] = "they are broken"
    with pytest.warns(YoloclWarning, match="they are broken. Using the portable kernels"):
        assert registry.open_backend(context_named("gfx1200"), None, FP16).name == "gpu"
    with pytest.raises(DeviceError, match="they are broken"):
        registry.open_backend(context_named("gfx1200"), "amd", FP16)
    with pytest.raises(DeviceError, match="need an AMD GPU"):
        registry.open_backend(context_named("gfx1030"), "amd", FP16)


@pytest.fixture(params=["gfx1100", "gfx1200"])
def in_emulator(request, tmp_path):
    """Calls a function of tests/support/matrix_cores.py in a process of its own."""
    if not (emulator := os.environ.get("YOLOCL_TEST_AMD_EMULATOR")):
        pytest.skip("the emulator of AMD's GPUs is absent")
    clang(request.param)  # fetched here, since that is told on stderr
    code = """
        import pathlib, sys
        sys.path.append("scripts")
        from tests.support import matrix_cores
        getattr(matrix_cores, sys.argv[1])(pathlib.Path(sys.argv[2]), *sys.argv[3:])
        print("agrees")
    """
    return lambda function, *more: run_python(code, function, tmp_path, emulator, request.param, *more)


@pytest.mark.parametrize(("tile", "method"), [(0, "direct"), (1, "split"), (2, "direct"), (3, "split"), (4, "direct")])
def test_machine_code_passes_verify(in_emulator, tile, method):
    assert in_emulator("emulated", tile, method) == "agrees"


def test_machine_code_passes_the_self_test(in_emulator):
    assert in_emulator("emulated_self_test") == "agrees"
