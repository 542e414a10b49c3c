import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.conformance import REPOSITORY
from yolocl.cli.commands import info
from yolocl.cli.main import COMMANDS
from yolocl.util.paths import data_folder


@pytest.mark.parametrize("command", COMMANDS)
def test_help(yolocl, command):
    assert command in yolocl("--help").out
    status, out, _ = yolocl(f"{command} --help")
    assert status == 0
    assert ("--json FILE" in out) == (command != "darknet")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "usage:"),
        ("detcet", "invalid choice"),
        ("--json - detect", "--help"),
        ("detect", "SOURCE"),
        ("detect red.png --thresh 25", "from 0 to 1"),
        ("detect red.png --nms nan", "from 0 to 1"),
        ("detect red.png --size 0", "416 or 608x352"),
        ("detect red.png --model yolov4 --cfg toy.cfg", "not allowed with"),
        ("bench --iterations 0", "from 1 up"),
        ("bench --batch 1 99999999", "over the limit"),
    ],
)
def test_wrong_usage(yolocl, command, message):
    status, out, err = yolocl(command)
    assert (status, out) == (2, "")
    assert message in err


def test_an_error_is_short_unless_debugging(yolocl):
    status, out, err = yolocl("info --cfg gone.cfg")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert err.startswith("error: gone.cfg")
    assert "Traceback" in yolocl("info --cfg gone.cfg --debug").err
    assert "Traceback" in yolocl("--debug info --cfg gone.cfg").err


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(KeyboardInterrupt, 130, "interrupted"), (MemoryError, 1, "out of memory"), (KeyError, 1, "fault in yolocl")],
)
def test_no_traceback(yolocl, monkeypatch, error, status, message):
    def fail(arguments):
        raise error

    monkeypatch.setattr(info, "run", fail)
    outcome = yolocl("info")
    assert outcome.status == status
    assert message in outcome.err
    assert "Traceback" not in outcome.err


def test_a_warning_is_one_line_and_comes_once(yolocl):
    Path("toy.cfg").write_text(Path("toy.cfg").read_text() + "classes=3\n")
    err = yolocl("bench --device cpu --cfg toy.cfg --weights toy.weights --iterations 1 --batch 1 2").err
    (line,) = err.splitlines()
    assert line.startswith("warning: toy.cfg, line 15")


def test_it_runs_without_stdout_and_stderr(yolocl, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        patch.setattr(sys, "stderr", None)
        assert yolocl("detect red.png --weights toy.weights").status == 0
        sys.stdout.close()
        sys.stderr.close()
    assert Path("predictions/red.png").exists()


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "yolocl", "download", "--list"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, cwd=data_folder("cfg").parent)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_a_notebooks_plot_backend_is_not_needed(start, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "one that only the notebook has")
    assert start("info --cfg toy.cfg --board DE5-Net --plot designs.svg").wait(60) == 0


def test_the_quick_exit_leaves_another_program_its_own_status_and_handlers():
    code = (
        "import atexit, sys, yolocl.__main__ as program; atexit.register(print, 'tidied');"
        "sys.argv[1:] = ['info', '--model', 'codes']; program.run(); sys.exit(7)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (7, "tidied")
