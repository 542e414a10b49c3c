"""Bundles for boards, with a stand-in for `aoc`. The tests that load one need the emulator."""

import dataclasses
import json
import shutil
import subprocess

import numpy as np
import pytest

import yolocl
from tests.support.fpga import FORMATS, forbid_source_builds
from tests.support.int8 import calibrated
from tests.support.models import DETECTOR, assert_same_boxes, case_of, conv, picture, write_model
from yolocl.backends.fpga.boards import find_board
from yolocl.backends.fpga.bundle import compile_bundle, open_bundle
from yolocl.backends.reference import ReferenceEngine
from yolocl.cli.main import main
from yolocl.errors import DeviceError, InputError
from yolocl.runtime import devices
from yolocl.runtime.bundles import read_bundle
from yolocl.runtime.context import context_for

COMMAND = ["aoc", "-board=de5net_a7", "-fp-relaxed", "pipeline.cl", "-o", "pipeline.aocx"]
RECORDING = 'echo "$@" > pipeline.aocx'


def compiled(folder, board="DE5-Net", precision="int8", *sizes):
    board = find_board(board)
    return compile_bundle(folder / "my bundle", board, board.design(precision, *sizes))


def test_without_aoc_it_holds_the_source_and_the_command(tmp_path, install_aoc):
    bundle = read_bundle(compiled(tmp_path, "DE5-Net", "int8", 8, 12).path)
    assert (set(bundle.files), bundle.fields["command"]) == ({"pipeline.cl", "build.sh"}, COMMAND)
    source = bundle.files["pipeline.cl"].decode()
    assert "#define VEC_SIZE 8\n#define LANE_NUM 12\n" in source and "#include" not in source
    with pytest.raises(InputError, match=r"no binary yet\. Run its build\.sh"):
        open_bundle(bundle, None)


@pytest.mark.parametrize(("board", "flag"), [("DE1-SoC", "-fp-relaxed"), ("DE5a-Net", "-ffp-reassociate")])
def test_the_command_suits_the_boards_edition(board, flag, tmp_path, install_aoc):
    assert compiled(tmp_path, board).fields["command"][2] == flag


@pytest.mark.parametrize("binary", [False, True])
def test_compiling_again_keeps_the_first_releases_design(binary, tmp_path, install_aoc, capsys):
    board = find_board("DE5-Net")
    path = compile_bundle(tmp_path / "old", board, dataclasses.replace(board.designs["int8"], lane_num=24)).path
    if binary:
        (path / "pipeline.aocx").write_text("hours of work")
    command = ["compile", "--board", "de5-net", "--precision", "int8", "--out", str(path)]
    for flags in [], ["--lane-num", "24"]:
        assert main(command + flags) == 0
        bundle = read_bundle(path)
        assert (bundle.fields["design"]["lane_num"], bundle.fields["interface"]) == (24, 1)
        assert ("pipeline.aocx" in bundle.files) == binary and "keeps its design" in capsys.readouterr().err
    assert main([*command, "--lane-num", "8"]) == binary
    assert read_bundle(path).fields["interface"] == (1 if binary else 2)


def test_aoc_is_run_once(tmp_path, install_aoc):
    install_aoc(RECORDING)
    assert read_bundle(compiled(tmp_path).path).files["pipeline.aocx"].decode().split() == COMMAND[1:]
    install_aoc("exit 1")
    assert "pipeline.aocx" in compiled(tmp_path).files


def test_a_binary_that_was_built_by_the_script_is_taken_in(tmp_path, install_aoc):
    path = compiled(tmp_path).path
    install_aoc(RECORDING)
    subprocess.run(["sh", path / "build.sh"], check=True)
    install_aoc("exit 1")
    compiled(tmp_path)
    assert read_bundle(path).files["pipeline.aocx"].decode().split() == COMMAND[1:]


def test_a_failed_aoc_leaves_no_binary(tmp_path, install_aoc):
    install_aoc("echo half > pipeline.aocx; exit 3")
    with pytest.raises(DeviceError, match="exit status 3"):
        compiled(tmp_path)
    assert {path.name for path in (tmp_path / "my bundle").iterdir()} == {"bundle.json", "pipeline.cl", "build.sh"}


def test_a_boards_binary_is_never_replaced_or_resealed(tmp_path, install_aoc):
    install_aoc(RECORDING)
    binary = compiled(tmp_path).path / "pipeline.aocx"
    with pytest.raises(InputError, match="another design"):
        compiled(tmp_path, "DE5-Net", "int8", 8, 8)
    binary.write_bytes(binary.read_bytes()[:-3])
    with pytest.raises(InputError, match=r"damaged: pipeline\.aocx"):
        compiled(tmp_path)


@pytest.mark.parametrize(("design", "lack"), [(("int8", 16, 16), "148 DSPs of 87"), (("fp32", 4, 12), "RAM blocks")])
def test_a_design_that_cannot_fit_is_refused(design, lack, tmp_path):
    with pytest.raises(InputError, match=f"cannot fit the DE1-SoC.*{lack}"):
        compiled(tmp_path, "DE1-SoC", *design)
    assert not any(tmp_path.iterdir())


def test_another_devices_bundle_is_refused(tmp_path, install_aoc):
    install_aoc(RECORDING)
    with pytest.raises(DeviceError, match="compiled for the board de5net_a7, not for"):
        open_bundle(compiled(tmp_path), None)


def test_the_first_bundle_is_still_read():
    bundle = read_bundle(FORMATS / "bundle-1")
    assert (bundle.fields["aoc_board"], bundle.fields["design"]["lane_num"]) == ("example_a1", 6)
    with pytest.raises(InputError, match="no binary yet"):
        open_bundle(bundle, None)


@pytest.fixture
def board(emulator, monkeypatch):
    """The emulator, under the name that Intel's runtime would give the board of board-1.json."""
    disguised = dataclasses.replace(emulator, name="example_a1 : Example", platform="Intel(R) FPGA SDK for OpenCL(TM)")
    monkeypatch.setattr(devices, "_discover", lambda: (disguised,))
    return disguised


def test_a_board_runs_the_first_releases_kernels_with_no_compiler(board, tmp_path, monkeypatch, capsys):
    path = shutil.copytree(FORMATS / "bundle-1", tmp_path / "bundle")
    program = context_for(board)._build(["-w"], (path / "pipeline.cl").read_text())  # in place of aoc
    (path / "pipeline.aocx").write_bytes(program.binaries[0])
    forbid_source_builds(monkeypatch)
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path / "empty home"))

    assert main(["compile", "--board", str(FORMATS / "board-1.json"), "--out", str(path)]) == 0
    main(["devices", "--json", "-"])
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["works"]
    files = write_model(tmp_path, conv(5) + "[reorg3d] stride=2" + DETECTOR)
    for device in (None, "fpga"):
        model = yolocl.load(*files, device=device, bundle=path)
        found = model.detect(picture())
        assert (model.device, model.backend) == (board.name, "fpga") and len(found)
        assert_same_boxes(found, yolocl.load(*files, device="reference").detect(picture()), 0.25)
    with pytest.raises(DeviceError, match=r"cannot compile kernels.*--bundle"):
        yolocl.load(*files, device="fpga")


def test_a_board_runs_the_first_kernels_that_have_tables(board, tmp_path):
    path = shutil.copytree(FORMATS / "bundle-tables", tmp_path / "bundle")
    program = context_for(board)._build(["-w"], (path / "pipeline.cl").read_text())  # in place of aoc
    (path / "pipeline.aocx").write_bytes(program.binaries[0])
    assert main(["compile", "--board", str(FORMATS / "board-1.json"), "--precision", "int8", "--out", str(path)]) == 0
    network, weights, x = case_of(tmp_path, conv(7, 3, "mish"), width=5, height=4)
    quantization = calibrated(network, weights, x)
    engine = open_bundle(read_bundle(path), None).engine(network, weights, [0], 1, quantization)
    assert [step.label for step in engine.schedule.steps] == ["conv 3x3 + mish 7x4x5"]
    np.testing.assert_array_equal(engine.forward(x), ReferenceEngine(network, weights, [0], quantization).forward(x))


@pytest.mark.usefixtures("emulator")
def test_what_a_bundle_cannot_do_is_refused(tmp_path):
    path = compiled(tmp_path, "emulator", "fp32").path
    files = write_model(tmp_path)
    with pytest.raises(InputError, match="compiled for fp32, not fp16"):
        yolocl.load(*files, bundle=path, precision="fp16")
    with pytest.raises(InputError, match="holds the fpga backend"):
        yolocl.load(*files, bundle=path, backend="gpu")
    with pytest.raises(DeviceError, match="compiled for Intel's FPGA emulator, not for"):
        yolocl.load(*files, bundle=path, device="cpu")
    with pytest.raises(DeviceError, match=r"Layer 0 needs a window of 27072 values.*max_window is 25088"):
        yolocl.load(*write_model(tmp_path, conv(1), channels=3000), bundle=path)
    bundle = read_bundle(path)
    for change, reason in ({"driver": "1.0"}, r"emulator 1\.0"), ({"interface": 0}, "another release"):
        with pytest.raises(yolocl.YoloclError, match=reason):
            open_bundle(dataclasses.replace(bundle, fields=bundle.fields | change), None)


@pytest.mark.usefixtures("emulator")
def test_the_emulator_needs_no_bundle_and_says_what_the_host_runs(tmp_path, caplog):
    files, x = write_model(tmp_path, conv(4, activation="mish") + "[avgpool]"), np.ones((1, 3, 12, 16), np.float32)
    with caplog.at_level("INFO", "yolocl"):
        model = yolocl.load(*files, backend="fpga")
    assert "mish runs on the host" in caplog.text and "avgpool runs on the host" in caplog.text
    np.testing.assert_allclose(model.forward(x), yolocl.load(*files, device="reference").forward(x), atol=1e-5)
    with pytest.raises(InputError, match="only the fpga backend"):
        yolocl.load(*files, device="fpga", backend="gpu")
