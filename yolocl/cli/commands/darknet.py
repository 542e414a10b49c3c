"""`yolocl darknet`: reads Darknet's arguments. The commands themselves are in `yolocl.compat`."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from yolocl.cli import darknet_flags
from yolocl.cli.interrupts import Interrupts
from yolocl.cli.messages import printable, report_error
from yolocl.compat._program import classifier_predict, detector_demo, detector_map, detector_test, detector_valid
from yolocl.compat._program.job import Job, Request
from yolocl.errors import YoloclError
from yolocl.formats.darknet.files import warn


class _Command(NamedTuple):
    run: Callable[[Job], None]
    files: str
    flags: str  # those that have an effect, beside the choice of a device


_COMMANDS = {
    "detect": _Command(detector_test.run, "CFG WEIGHTS [IMAGE]", "thresh ext_output dont_show"),
    "detector test": _Command(
        detector_test.run, "DATA CFG WEIGHTS [IMAGE]", "thresh ext_output dont_show letter_box save_labels out"
    ),
    "detector demo": _Command(
        detector_demo.run,
        "DATA CFG WEIGHTS [VIDEO]",
        "thresh ext_output dont_show letter_box c out_filename json_file_output prefix time_limit_sec benchmark "
        "dontdraw_bbox",
    ),
    "detector map": _Command(detector_map.run, "DATA CFG WEIGHTS", "thresh iou_thresh points"),
    "detector valid": _Command(detector_valid.run, "DATA CFG WEIGHTS", "out"),
    "classifier predict": _Command(classifier_predict.run, "DATA CFG WEIGHTS [IMAGE]", "t"),
}
_ALWAYS = ("i", "device", "precision", "dont_show")
_DETECT_DATA, _DETECT_THRESH = Path("cfg/coco.data"), 0.24


class _Console:
    failed = False

    def write(self, text: str) -> None:
        sys.stdout.write(re.sub(r"[^\t\n]+", lambda match: printable(match[0]), text))
        sys.stdout.flush()

    def clear(self) -> None:
        if sys.stdout.isatty():
            sys.stdout.write("\x1b[H\x1b[J")

    def fail(self, error: YoloclError) -> None:
        self.failed = True
        report_error(error)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    forms = (f"%(prog)s {name} {command.files} [FLAGS]" for name, command in _COMMANDS.items())
    parser.usage = "\n       ".join(forms)
    parser.add_argument("words", nargs="*", type=darknet_flags.without_line_end, help=argparse.SUPPRESS)
    darknet_flags.add_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    flags = {name: value for name, value in vars(arguments).items() if name not in ("words", "debug")}
    name, files = _split(arguments.words)
    command = _COMMANDS[name]
    darknet_flags.refuse_unsupported(flags)
    wanted = command.files.split()
    if not sum(not file.startswith("[") for file in wanted) <= len(files) <= len(wanted):
        raise argparse.ArgumentError(None, f"`{name}` takes {command.files}, but got {len(files)} such arguments")
    settings = _effective(name, flags)
    if name == "detect":
        settings.setdefault("thresh", _DETECT_THRESH)
        data = _DETECT_DATA if os.path.isfile(_DETECT_DATA) else None  # noqa: PTH113 (a closed folder is no error)
    else:
        data = Path(files.pop(0))
    cfg, weights, *source = files
    console = _Console()
    with Interrupts():
        command.run(Job(Request(data, Path(cfg), Path(weights), next(iter(source), None), **settings), console))
    return int(console.failed)


def _split(words: list[str]) -> tuple[str, list[str]]:
    """The command's name, and the words after it."""
    length = 2 if words[:1] in (["detector"], ["classifier"]) else 1
    name = " ".join(words[:length])
    if name in _COMMANDS:
        return name, words[length:]
    if "train" in words[:2]:
        raise argparse.ArgumentError(None, "training is not supported; train with Darknet, and run the result here")
    problem = f"`{name}` is not supported" if name else "a command is needed"
    raise argparse.ArgumentError(None, f"{problem}; the commands are {', '.join(_COMMANDS)}")


def _effective(name: str, flags: dict[str, Any]) -> dict[str, Any]:
    """Darknet takes any of its flags with any command, and ignores those that do not apply."""
    used = {*_COMMANDS[name].flags.split(), *_ALWAYS}
    settings = {flag: value for flag, value in flags.items() if flag in used}
    takes_letterbox = name == "detect" or "letter_box" in used
    if flags.pop("letterbox", False):
        if not takes_letterbox:
            raise argparse.ArgumentError(None, f"`{name}` has no --letterbox; a detector's cfg can say letter_box=1")
        settings["letter_box"] = True
    for flag in sorted(flags.keys() - used):
        way_out = "; use --letterbox" if takes_letterbox else "; put letter_box=1 in the cfg's [net]"
        warn(f"-{flag} has no effect on `{name}`, as in Darknet{way_out if flag == 'letter_box' else ''}")
    return settings
