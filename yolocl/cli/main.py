"""Picks the command, and turns whatever goes wrong into a message and an exit status."""

from __future__ import annotations

import argparse
import errno
import importlib
import io
import os
import stat
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import yolocl
from yolocl.cli.ignored_flags import warn_of_ignored_flags
from yolocl.cli.messages import messages_on_stderr, printable, report_error
from yolocl.errors import YoloclError
from yolocl.util.passwords import hide_passwords

# Only the chosen command's module is imported.
COMMANDS = {
    "detect": "find objects in images and videos, and save annotated copies",
    "webcam": "find objects live, in a window or on a web page",
    "serve": "answer other programs' requests over HTTP, as DeepStack and CodeProject.AI do",
    "classify": "give the likeliest classes of images, with a classifier",
    "eval": "measure a detector's mAP on labelled images",
    "bench": "time a model",
    "tune": "find the fastest kernel settings for a model on a device, and keep them",
    "verify": "compare a device's results with the NumPy reference",
    "devices": "list the OpenCL devices, and try each",
    "info": "show a model's layers, work and memory, or estimate it on an FPGA board",
    "export": "write a model as ONNX, for other runtimes",
    "compile": "compile kernels ahead of time, for an FPGA board, a GPU or a CPU",
    "quantize": "calibrate a model on images, for int8",
    "download": "fetch the weights of zoo models",
    "darknet": "run a Darknet command, with Darknet's own arguments and output",
}

FAILED, WRONG_USAGE = 1, 2
INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE

_DEBUG_HELP = "show the traceback of an error"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(WRONG_USAGE, f"error: {printable(hide_passwords(message))}\nSee `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    debug = "--debug" in words
    if not debug:
        os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # it would repeat our errors in its own words
    os.environ.pop("MPLBACKEND", None)  # plots go to files, and Matplotlib fails on a notebook's backend if it lacks it
    _prepare_streams()
    try:
        with messages_on_stderr(debug):
            return _run_command(words)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if _is_closed_pipe(error):
            _drop_unwritten_output()
            return PIPE_CLOSED
        if debug:
            traceback.print_exc()
        report_error(_describe(error))
        _drop_unwritten_output()
        return FAILED


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the parent process
            setattr(sys, name, io.TextIOWrapper(io.FileIO(os.devnull, "w")))
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _run_command(words: list[str]) -> int:
    name = next((word for word in words if word != "--debug"), "--help")
    if name not in COMMANDS:
        overview = _overview()
        if not words:
            overview.print_help(sys.stderr)
            return WRONG_USAGE
        overview.parse_args([name])  # exits, with the help, the version or an error
        overview.error("a command must come first")
    words.remove(name)
    command = importlib.import_module(f"yolocl.cli.commands.{name}")
    parser = _Parser(prog=f"yolocl {name}", description=COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    if name != "darknet":  # its results have Darknet's forms
        parser.add_argument("--json", metavar="FILE", help="write the results as JSON Lines; - is stdout")
    parser.add_argument("--debug", action="store_true", help=_DEBUG_HELP)
    words = getattr(command, "respell", list)(words)  # for a command whose flags have several spellings
    arguments = parser.parse_intermixed_args(words)
    if hasattr(command, "complete"):  # more flags may come from a file
        words = [*command.complete(arguments, words), *words]
    warn_of_ignored_flags(name, words, arguments)
    try:
        status: int = command.run(arguments)
    except argparse.ArgumentError as error:  # options that do not go together
        parser.error(str(error))
    return status


def _overview() -> _Parser:
    parser = _Parser(prog="yolocl", description="Runs Darknet YOLO models on any OpenCL device.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"yolocl {yolocl.__version__}")
    parser.add_argument("--debug", action="store_true", help=_DEBUG_HELP)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def _is_closed_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and (error.errno, error.filename) == (errno.EINVAL, None):
        return stat.S_ISFIFO(os.fstat(1).st_mode)  # a write to a closed pipe is an "invalid argument" there
    return isinstance(error, BrokenPipeError)


def _describe(error: Exception) -> str:
    if isinstance(error, YoloclError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory; try a smaller --batch or --size"
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line}\nThis is a fault in yolocl; --debug shows where."


def _drop_unwritten_output() -> None:
    """If stdout is closed or full, keeps Python from failing on it again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
