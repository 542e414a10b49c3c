"""Which instruction set runs, and that those which this processor lacks compile to their instructions."""

import re

import cv2
import numpy as np
import pytest

import yolocl
from tests.support.devices import device_for
from tests.support.int8 import assembly_of
from tests.support.models import picture, write_model
from yolocl.backends.cpu.int8 import selection, self_test
from yolocl.backends.cpu.int8.instructions import INSTRUCTION_SETS, PLAIN, SOURCE, processor_features
from yolocl.backends.cpu.machine import Machine
from yolocl.cli.main import main
from yolocl.errors import DeviceError, InputError, YoloclWarning
from yolocl.runtime.context import context_for
from yolocl.runtime.sources import program_text


@pytest.fixture
def context():
    return context_for(device_for("cpu"))


def test_a_user_calibrates_runs_and_verifies(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files, model = write_model(tmp_path), ["--weights", "model.weights", "--device", "cpu"]
    cv2.imwrite("a.png", picture())
    assert main(["quantize", "a.png", *model, "--all-int8", "--out", "a.json"]) == 0
    int8, x = (
        {"precision": "int8", "calibration": "a.json"},
        np.random.default_rng(0).random((1, 3, 12, 16), np.float32),
    )
    on_cpu, exact = (yolocl.load(*files, device=device, **int8) for device in ("cpu", "reference"))
    assert (on_cpu.backend, on_cpu.precision) == ("cpu", "int8") and len(on_cpu.detect(picture()))
    np.testing.assert_array_equal(on_cpu.forward(x), exact.forward(x))
    assert main(["verify", *model, "--precision", "int8", "--calibration", "a.json", "--batch", "2"]) == 0
    assert "int8 conv 3x3 3 > 8x12x16 +pool" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("features", "vector", "names"),
    [
        ("avx2 avx512bw avx512_vnni avx_vnni avx512vbmi amx_int8", 16, "amx avx512-vnni avx-vnni avx512 avx2 plain"),
        ("avx2 avx512bw avx512_vnni", 8, "avx2 plain"),  # the driver does not compile for AVX-512
        ("avx2 avx_vnni", 8, "avx-vnni avx2 plain"),
        ("asimd asimddp", 4, "neon-dot plain"),
        ("sse2", 4, "plain"),
    ],
)
def test_the_features_decide(features, vector, names, context, monkeypatch):
    monkeypatch.setattr(selection, "processor_features", lambda: frozenset(features.split()))
    monkeypatch.setattr(Machine, "of", lambda _: Machine(vector, 32, 2))
    widest = 8 if "Intel" in context.device.platform else 16
    wanted = [name for name in names.split() if INSTRUCTION_SETS[name].vector <= widest]
    assert [entry.name for entry in selection.candidates(context)] == wanted


def test_the_environment_forces_one_that_the_processor_has(context, monkeypatch):
    monkeypatch.setenv("YOLOCL_CPU_INT8", "plain")
    assert selection.candidates(context) == [PLAIN]
    monkeypatch.setenv("YOLOCL_CPU_INT8", "mmx")
    with pytest.raises(InputError, match=r"YOLOCL_CPU_INT8 is 'mmx'.* offers .*plain"):
        selection.candidates(context)


def test_an_illegal_instruction_only_ends_the_self_test(context, tmp_path, monkeypatch):
    (tmp_path / "stand_in.py").write_text(
        "import os, signal, sys\n"
        f"open({str(tmp_path / 'tried')!r}, 'a').write(sys.argv[2] + ' ')\n"
        "if sys.argv[2] == 'amx': os.kill(os.getpid(), signal.SIGILL)\n"
        "sys.exit('they compute wrong results' if sys.argv[2] == 'avx2' else 0)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path))
    monkeypatch.setattr(selection, "_SELF_TEST", "stand_in")
    monkeypatch.setattr(selection, "_outcome", selection._outcome.__wrapped__)  # as in a new process each time
    entries = [INSTRUCTION_SETS[name] for name in ("amx", "avx2", "plain")]
    for _ in range(2):
        with pytest.warns(YoloclWarning, match=r"amx .*does not run them.*avx2 .*wrong results.*Using plain"):
            assert selection.first_working(context.device, entries) == PLAIN
    assert (tmp_path / "tried").read_text() == "amx avx2 plain avx2 "
    with pytest.raises(DeviceError, match="amx instructions failed"):
        selection.first_working(context.device, entries[:1])


def test_amx_is_passed_over_if_this_process_may_not_use_it(context, monkeypatch):
    monkeypatch.setattr(selection, "_outcome", lambda *_: "passed")
    monkeypatch.setattr(selection, "may_use_tiles", lambda: False)
    with pytest.warns(YoloclWarning, match="does not let this process"):
        assert selection.first_working(context.device, [INSTRUCTION_SETS["amx"], PLAIN]) == PLAIN


def test_the_self_test_notices_wrong_results(context, monkeypatch):
    fastest = selection.candidates(context)[0]
    assert set(fastest.features) <= processor_features()
    monkeypatch.setattr(self_test.ReferenceEngine, "forward", lambda self, x: [np.zeros((1, 48, 5, 7))])
    assert self_test.fault_of(context.device.index, fastest.name) == "they compute wrong results"


@pytest.mark.parametrize(
    ("name", "target", "instructions"),
    [
        (
            "amx",
            "--target=x86_64-linux-gnu -march=skylake-avx512",
            ["ldtilecfg", "tileloaddt1", "tdpbssd", "tilestored", "vpermi2b"],
        ),
        ("avx512-vnni", "--target=x86_64-linux-gnu -march=skylake-avx512", ["vpdpbusd\t%zmm", "vpdpwssd\t%zmm"]),
        ("avx-vnni", "--target=x86_64-linux-gnu -march=haswell", ["{vex}\tvpdpbusd\t%ymm", "{vex}\tvpdpwssd\t%ymm"]),
        ("neon-dot", "--target=aarch64-linux-gnu", [r"\.inst\t0x4e[89].9[4-7]"]),
    ],
)
def test_it_compiles_to_its_instructions_for_a_processor_that_lacks_them(name, target, instructions):
    """As PoCL compiles it. Only the GEMMs are built, which keeps this quick."""
    entry = INSTRUCTION_SETS[name]
    machine = Machine(entry.vector, 16, 1)
    text = program_text(SOURCE, {**machine.macros, **entry.macros(machine), "INTEL_RUNTIME": 0})
    tiled = "open_tiles(); gemm_tiles(g); look_up_64(g->x, (global char *)s);"
    calls = tiled if entry.tiles else "s[0] = dot4(dot2(s[0], s[1], s[2]), s[3], s[4]);"
    text = text[: text.index("// From a convolution's sums")] + f"void use(Gemm *g, global ivec *s) {{ {calls} }}"
    assembly = assembly_of(text, target)
    assert [instruction for instruction in instructions if not re.search(instruction, assembly)] == []
