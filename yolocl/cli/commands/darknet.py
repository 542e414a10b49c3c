"""`yolocl darknet`: reads Darknet's arguments. The commands themselves are in `yolocl.compat`."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from yolocl.cli import darknet_flags
from yolocl.cli.interrupts import Interrupts
from yolocl.cli.messages import printable, report_error
from yolocl.compat._program import classifier_predict, detector_demo, detector_map, detector_test, detector_valid
from yolocl.compat._program.job import DarknetJob, DarknetRequest
from yolocl.errors import YoloclError
from yolocl.formats.darknet.files import warn

respell = darknet_flags.respell


class _Command(NamedTuple):
    run: Callable[[DarknetJob], None]
    files: str
    flags: str  # those that have an effect, beside _ALWAYS


_BOXES = "thresh nms skipclasses ext_output"
_COMMANDS = {
    "detect": _Command(detector_test.run, "CFG WEIGHTS [IMAGE]", f"{_BOXES} picture"),
    "detector test": _Command(detector_test.run, "DATA CFG WEIGHTS [IMAGE]", f"{_BOXES} letter_box save_labels out"),
    "detector demo": _Command(
        detector_demo.run,
        "DATA CFG WEIGHTS [VIDEO]",
        f"{_BOXES} letter_box c w h fps out_filename json_file_output json_port mjpeg_port host prefix time_limit_sec "
        "benchmark dontdraw_bbox",
    ),
    "detector map": _Command(detector_map.run, "DATA CFG WEIGHTS", "thresh iou_thresh points"),
    "detector valid": _Command(detector_valid.run, "DATA CFG WEIGHTS", "out"),
    "classifier predict": _Command(classifier_predict.run, "DATA CFG WEIGHTS [IMAGE]", "t"),
    "classify": _Command(classifier_predict.run, "CFG WEIGHTS [IMAGE]", ""),
}
_ALWAYS = ("i", "device", "precision", "dont_show")
_FAMILIES = ("detector", "classifier", "yolo", "coco")  # whose commands have two words
_INSTEAD = {
    **dict.fromkeys(("yolo test", "coco test"), "`detector test` also runs YOLOv1"),
    **dict.fromkeys(("yolo demo", "coco demo"), "`detector demo` also runs YOLOv1"),
    **dict.fromkeys(("yolo valid", "coco valid", "detector valid2"), "use `detector valid`"),
    **dict.fromkeys(("yolo recall", "coco recall", "detector recall"), "`detector map` gives the recall"),
    **dict.fromkeys(("classifier label", "classifier test", "classifier csv"), "use `yolocl classify`"),
    **dict.fromkeys(("ops", "cfglayers"), "use `yolocl info`"),
    "speed": "use `yolocl bench`",
    "version": "use `yolocl --version`",
    "help": "use `yolocl darknet --help`",
}
_DETECT_DATA, _DETECT_THRESH = Path("cfg/coco.data"), 0.24
_CLASSIFY_DATA, _CLASSIFY_TOP = Path("cfg/imagenet1k.data"), 5
_PORTS = ("json_port", "mjpeg_port")


class _Terminal:
    failed = False

    def __init__(self) -> None:
        self.output: TextIO = sys.stdout

    def write(self, text: str) -> None:
        self.output.write(re.sub(r"[^\t\n]+", lambda match: printable(match[0]), text))
        self.output.flush()

    def prompt(self, text: str) -> None:
        print(text, end="", flush=True)

    def clear(self) -> None:
        if self.output.isatty():
            self.output.write("\x1b[H\x1b[J")

    def fail(self, error: YoloclError) -> None:
        self.failed = True
        report_error(error)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    forms = (f"%(prog)s {name} {command.files} [FLAGS]" for name, command in _COMMANDS.items())
    parser.usage = "\n       ".join(forms)
    parser.epilog = "hank-ai's spellings work too, such as -dontshow and --threshold."
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    darknet_flags.add_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    flags = {name: value for name, value in vars(arguments).items() if name not in ("words", "debug", "nocolour")}
    name, files = _split(arguments.words)
    darknet_flags.refuse_unsupported(flags)
    log = flags.pop("log", None)
    request, terminal = _request(name, _in_order(name, files), flags), _Terminal()
    with Interrupts(), ExitStack() as stack:
        job = DarknetJob(request, terminal)
        if log:
            terminal.output = stack.enter_context(job.open_log(log))
        _COMMANDS[name].run(job)
    return int(terminal.failed)


def _split(words: list[str]) -> tuple[str, list[str]]:
    """The command's name, and the words after it."""
    length = 2 if words and words[0] in _FAMILIES else 1
    name = " ".join(words[:length])
    if name in _COMMANDS:
        return name, words[length:]
    if "train" in words[:2]:
        raise argparse.ArgumentError(None, "training is not supported; train with Darknet, and run the result here")
    problem = f"`{name}` is not supported" if name else "a command is needed"
    raise argparse.ArgumentError(None, f"{problem}; {_INSTEAD.get(name, 'the commands are ' + ', '.join(_COMMANDS))}")


def _in_order(name: str, files: list[str]) -> list[str]:
    """hank-ai's Darknet knows the model's files by their suffixes, in any order."""
    wanted = _COMMANDS[name].files.split()
    suffixes = [f".{role.lower()}" for role in wanted if not role.startswith("[")]
    if not len(suffixes) <= len(files) <= len(wanted):
        raise argparse.ArgumentError(None, f"`{name}` takes {' '.join(wanted)}, but got {len(files)} such arguments")
    given = [Path(file).suffix.lower() for file in files]
    if any(given.count(suffix) != 1 for suffix in suffixes):
        return files
    model = [files[given.index(suffix)] for suffix in suffixes]
    return model + [file for file in files if file not in model]


def _request(name: str, files: list[str], flags: dict[str, Any]) -> DarknetRequest:
    # Only pjreddie's `detect` reads -out. A script of AlexeyAB's may pass it in vain, as the name of a JSON file.
    if name == "detect" and "out" in flags and Path(flags["out"]).suffix.lower() not in (".json", ".txt"):
        flags["picture"] = Path(f"{flags.pop('out')}.jpg")
    settings = _effective(name, flags)
    settings |= {flag: darknet_flags.port(flag, settings[flag]) for flag in _PORTS if flag in settings}
    if "host" in settings and not any(map(settings.get, _PORTS)):
        warn("--host has no effect without -json_port or -mjpeg_port")
    if bool(settings.get("w")) != bool(settings.get("h")):
        raise argparse.ArgumentError(None, "a camera's size needs both -w and -h")
    data: Path | None
    if name == "detect":
        settings.setdefault("thresh", _DETECT_THRESH)
        data = _DETECT_DATA if os.path.isfile(_DETECT_DATA) else None  # noqa: PTH113 (a closed folder is no error)
    elif name == "classify":
        data, settings["t"] = _CLASSIFY_DATA, _CLASSIFY_TOP
    else:
        data = Path(files.pop(0))
    cfg, weights, *source = files
    return DarknetRequest(data, Path(cfg), Path(weights), next(iter(source), None), **settings)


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
        if flag in darknet_flags.IDLE_REASONS:
            warn(f"-{flag} has no effect: {darknet_flags.IDLE_REASONS[flag]}")
        elif flag == "host":
            warn(f"--host has no effect on `{name}`, which serves nothing")
        else:
            way_out = "; use --letterbox" if takes_letterbox else "; put letter_box=1 in the cfg's [net]"
            warn(f"-{flag} has no effect on `{name}`, as in Darknet{way_out if flag == 'letter_box' else ''}")
    return settings
