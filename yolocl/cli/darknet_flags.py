"""The flags of `yolocl darknet`. Only those that are given appear in the parsed arguments."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from yolocl.cli import options
from yolocl.evaluation.scores import MAX_POINTS
from yolocl.media import video_writer

# Flags for training, or that change no result in Darknet. They are known so that none is read as a shorter one.
_IDLE_SWITCHES = ("clear", "map", "show", "show_imgs", "topk", "cuda_debug_sync")
_IDLE_VALUES = ("hier", "avgframes", "gpus", "chart", "mAP_epochs", "num_of_clusters", "width", "height")

# Each with its way out.
_UNSUPPORTED = {
    "json_port": "use -json_file_output, or `yolocl webcam --json -`",
    "mjpeg_port": "`yolocl webcam --serve` shows the pictures in a browser",
    "http_post_host": "use -json_file_output",
    "s": "leave it out: a camera's frames are skipped as needed",
    "benchmark_layers": "`yolocl bench --profile` times each stage",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    def switch(name: str, meaning: str = argparse.SUPPRESS) -> None:
        parser.add_argument(name, action="store_true", default=argparse.SUPPRESS, help=meaning)

    def value(name: str, metavar: str, kind: Callable[[str], Any] = str, meaning: str = argparse.SUPPRESS) -> None:
        def read(text: str) -> Any:
            return kind(without_line_end(text))

        parser.add_argument(name, metavar=metavar, type=read, default=argparse.SUPPRESS, help=meaning)

    value("-thresh", "T", options.fraction, "the lowest confidence (default: 0.25; for detect, 0.24)")
    switch("-ext_output", "print each box's place")
    switch("-dont_show", "open no window")
    switch("-letter_box", "test, demo: keep the image's proportions")
    switch("-save_labels", "test: write each image's label file, replacing one that exists")
    value("-out", "FILE", str, "test: write JSON; valid: the start of the files' names")
    value("-iou_thresh", "T", options.fraction, "map: the overlap that a match must exceed (default: 0.5)")
    value("-points", "N", _recall_points, "map: recall levels to average (default: 0, the whole curve)")
    value("-c", "N", _whole(0, 99), "demo: the camera (default: 0)")
    value("-out_filename", "FILE", _video_path, "demo: save the video")
    value("-json_file_output", "FILE", Path, "demo: write JSON")
    value("-prefix", "P", str, "demo: save each frame as P_00000001.jpg and so on, and open no window")
    value("-time_limit_sec", "N", _whole(0, 10**9), "demo: stop after this time")
    switch("-benchmark", "demo: repeat the first frame, and print only the rate")
    switch("-dontdraw_bbox", "demo: neither draw nor print the boxes")
    value("-t", "K", _whole(0, 10**9), "predict: the number of classes (default: the data file's top, or 1)")
    value("-i", "N", _whole(-1, 99), "the GPU, counted from 0; -1 is the CPU")
    parser.add_argument("-nogpu", dest="i", action="store_const", const=-1, default=argparse.SUPPRESS, help="as -i -1")
    switch("--letterbox", "detect, test, demo: keep the image's proportions, as pjreddie's Darknet always does")
    value("--device", "D", str, "gpu, cpu, reference, an index from `devices`, or part of a name")
    parser.add_argument("--precision", choices=("fp32", "fp16"), default=argparse.SUPPRESS, help="default: fp32")
    for name in (*_IDLE_SWITCHES, "benchmark_layers"):
        switch(f"-{name}")
    for name in (*_IDLE_VALUES, *_UNSUPPORTED.keys() - {"benchmark_layers"}):
        value(f"-{name}", "V")


def refuse_unsupported(flags: Mapping[str, object]) -> None:
    for name, way_out in _UNSUPPORTED.items():
        if name in flags:
            raise argparse.ArgumentError(None, f"-{name} is not supported; {way_out}")


def without_line_end(text: str) -> str:
    """A script saved on Windows leaves a carriage return on the last argument of each line."""
    return text.rstrip("\r")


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
    if Path(text).suffix.lower() not in video_writer.SUFFIXES:
        raise argparse.ArgumentTypeError(f"must end in one of {', '.join(video_writer.SUFFIXES)}, not {text!r}")
    return Path(text)
