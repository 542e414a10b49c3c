"""The flags of `yolocl darknet`, under AlexeyAB's names. Only those that are given appear in the parsed arguments."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from yolocl.cli import options
from yolocl.evaluation.scores import MAX_POINTS

_LAST_PORT = 65535
# The containers that take both Darknet's MPEG-4 and yolocl's H.264.
_VIDEO_SUFFIXES = (".mp4", ".mkv", ".avi", ".m4v", ".mov", ".3gp", ".mpg", ".mpeg", ".ts", ".flv", ".wmv", ".asf")


class _Flag(NamedTuple):
    metavar: str | None = None  # None for a switch
    kind: Callable[[str], Any] = str
    help: str = argparse.SUPPRESS


def _whole(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.removeprefix("-").isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} to {most}, not {text!r}")
        return int(text)

    return read


def _recall_points(text: str) -> int:
    if (points := _whole(0, MAX_POINTS)(text)) == 1:
        raise argparse.ArgumentTypeError("must be 0, or at least 2")
    return points


def _video_path(text: str) -> Path:
    if Path(text).suffix.lower() not in _VIDEO_SUFFIXES:
        raise argparse.ArgumentTypeError(f"must end in one of {', '.join(_VIDEO_SUFFIXES)}, not {text!r}")
    return Path(text)


def _class_ranges(text: str) -> tuple[range, ...]:
    matches = [re.fullmatch(r" *([0-9]{1,9})(?:-([0-9]{1,9}))? *", item) for item in text.split(",")]
    ranges = tuple(range(int(match[1]), int(match[2] or match[1]) + 1) for match in matches if match)
    if len(ranges) < len(matches) or not all(ranges):
        raise argparse.ArgumentTypeError(f"must list class numbers, as in 2,5-8, not {text!r}")
    return ranges


_SWITCH, _VALUE = _Flag(), _Flag("V")

# Flags that no command here uses, and why. Those without a reason change no result of inference in Darknet either.
IDLE_REASONS = {
    "hier": "a tree's class is chosen as in AlexeyAB's Darknet",
    **dict.fromkeys(("avg", "avgframes"), "each frame has its own boxes, which are not averaged"),
    "s": "every frame of a recording is shown, and a camera's are skipped as needed",
    "fullscreen": "enlarge the window by hand",
    "colour": "the output has no colours",
    "verbose": "`yolocl info` lists the layers",
    "trace": "--debug shows where an error arose",
    "fp16": "use --precision fp16",
}
_IDLE_SWITCHES = """
    clear map show show_imgs topk cuda_debug_sync dontuse_opencv fullscreen colour nocolour verbose trace fuse dontfuse
    boxes noboxes fp16 fp32 random heatmaps check_mistakes
"""
_IDLE_VALUES = "hier avg s avgframes gpus chart mAP_epochs num_of_clusters width height saveweights"

# Each with its way out.
_UNSUPPORTED = {
    "http_post_host": "use -json_port or -json_file_output",
    "benchmark_layers": "`yolocl bench --profile` times each stage",
}

_FLAGS = {
    "-thresh": _Flag("T", options.fraction, "the lowest confidence (default: 0.25; for detect, 0.24)"),
    "-nms": _Flag("T", options.fraction, "detect, test, demo: the overlap at which NMS removes a box (default: 0.45)"),
    "-skipclasses": _Flag("LIST", _class_ranges, "detect, test, demo: classes to leave out, as in 2,5-8"),
    "-ext_output": _Flag(help="print each box's place"),
    "-dont_show": _Flag(help="open no window"),
    "-letter_box": _Flag(help="test, demo: keep the image's proportions"),
    "-save_labels": _Flag(help="test: write each image's label file, replacing one that exists"),
    "-out": _Flag("FILE", str, "test: write JSON; detect: also save FILE.jpg; valid: the start of the files' names"),
    "-log": _Flag("FILE", Path, "print to this file"),
    "-iou_thresh": _Flag("T", options.fraction, "map: the overlap that a match must exceed (default: 0.5)"),
    "-points": _Flag("N", _recall_points, "map: recall levels to average (default: 0, the whole curve)"),
    "-c": _Flag("N", _whole(0, 99), "demo: the camera (default: 0)"),
    "-w": _Flag("N", _whole(0, 10**5), "demo: the camera's width; -h N is its height"),
    "--camera-height": _Flag("N", _whole(0, 10**5)),
    "-fps": _Flag("N", _whole(0, 10**4), "demo: the camera's frame rate"),
    "-out_filename": _Flag("FILE", _video_path, "demo: save the video"),
    "-json_file_output": _Flag("FILE", Path, "demo: write JSON"),
    "-json_port": _Flag("PORT", str, "demo: serve the JSON as it grows"),
    "-mjpeg_port": _Flag("PORT", str, "demo: serve the pictures as MJPEG"),
    "--host": _Flag("ADDRESS", str, "demo: where the ports listen; 0.0.0.0 lets anyone connect (default: 127.0.0.1)"),
    "-prefix": _Flag("P", str, "demo: save each frame as P_00000001.jpg and so on, and open no window"),
    "-time_limit_sec": _Flag("N", _whole(0, 10**9), "demo: stop after this time"),
    "-benchmark": _Flag(help="demo: repeat the first frame, and print only the rate"),
    "-dontdraw_bbox": _Flag(help="demo: neither draw nor print the boxes"),
    "-t": _Flag("K", _whole(0, 10**9), "predict: the number of classes (default: the data file's top, or 1)"),
    "-i": _Flag("N", _whole(-1, 99), "the GPU, counted from 0; -1 is the CPU"),
    "-nogpu": _Flag(help="as -i -1"),
    "--letterbox": _Flag(help="detect, test, demo: keep the image's proportions, as pjreddie's Darknet always does"),
    "--device": _Flag("D", str, "gpu, cpu, reference, an index from `devices`, or part of a name"),
    "--precision": _Flag("P", str, "fp32 or fp16 (default: fp32)"),
    "-http_post_host": _VALUE,
    "-benchmark_layers": _SWITCH,
    **{f"-{name}": _SWITCH for name in _IDLE_SWITCHES.split()},
    **{f"-{name}": _VALUE for name in _IDLE_VALUES.split()},
}
_SPECIAL: dict[str, dict[str, Any]] = {
    "-nogpu": {"dest": "i", "action": "store_const", "const": -1},
    "--camera-height": {"dest": "h"},
    "--precision": {"choices": ("fp32", "fp16")},
}


def _key(word: str) -> str:
    return re.sub("[-_]", "", word.lower())


# hank-ai's Darknet disregards case, dashes and underscores, and has second names.
_BY_KEY = {_key(name): name for name in _FLAGS if not name.startswith("--")} | {
    "threshold": "-thresh",
    "nmsthresh": "-nms",
    "noshow": "-dont_show",
    "camera": "-c",
    "color": "-colour",
    "nocolor": "-nocolour",
    "showdetails": "-verbose",
    "nofuse": "-dontfuse",
    "heatmap": "-heatmaps",
    "httpport": "-mjpeg_port",  # in AlexeyAB's, at first
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    for name, flag in _FLAGS.items():
        form = {"metavar": flag.metavar, "type": flag.kind} if flag.metavar else {"action": "store_true"}
        parser.add_argument(name, default=argparse.SUPPRESS, help=flag.help, **(form | _SPECIAL.get(name, {})))


def respell(words: Sequence[str]) -> list[str]:
    """The arguments, with each flag under the name that the parser knows."""
    waiting = [word.rstrip("\r") for word in reversed(words)]  # a script saved on Windows leaves it on each line
    spelt = []
    while waiting and waiting[-1] != "--":
        word = waiting.pop()
        written, equals, value = word.partition("=")
        name = _flag_named(written, before_number=bool(waiting) and waiting[-1].isdecimal())
        spelt.append(name + equals + value if name else word)
        if name and _FLAGS[name].metavar and not equals and waiting:
            spelt.append(waiting.pop())
    return spelt + waiting[::-1]


def _flag_named(word: str, *, before_number: bool) -> str | None:
    if word in _FLAGS:
        return word
    if word == "-h":  # alone, it asks for help; pjreddie's has a number
        return "--camera-height" if before_number else None
    is_command_or_file = word == "map" or os.path.exists(word)  # noqa: PTH110 (a closed folder is no error)
    return None if is_command_or_file and not word.startswith("-") else _BY_KEY.get(_key(word))


def refuse_unsupported(flags: Mapping[str, object]) -> None:
    for name, way_out in _UNSUPPORTED.items():
        if name in flags:
            raise argparse.ArgumentError(None, f"-{name} is not supported; {way_out}")
    if str(flags.get("s", ""))[:1].isalpha():  # argparse takes any unknown -sWORD for -s
        raise argparse.ArgumentError(None, f"-s{flags['s']} is no flag, and -s takes a number")


def port(flag: str, text: str) -> int | None:
    """As in Darknet, 0 and -1 serve nothing."""
    try:
        number = _whole(-1, _LAST_PORT)(text)
    except argparse.ArgumentTypeError as error:
        raise argparse.ArgumentError(None, f"argument -{flag}: {error}") from None
    return number if number > 0 else None
