"""What `detect`, `webcam` and `serve` share: the options that shape a detection and its drawing."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from yolocl.cli import options
from yolocl.errors import InputError
from yolocl.formats.model import ModelFiles
from yolocl.media.drawing import DrawingStyle
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.options import SMALLEST_TILE, DetectOptions, class_ids, class_thresholds
from yolocl.pipeline.runner import Runner
from yolocl.pipeline.thresholds import ClassThresholds, parse_thresh
from yolocl.runtime.choice import requested_device

_NETWORK_SIZE = (0, 0)  # --tile without a size


def add_detection_options(
    parser: argparse.ArgumentParser, *, automatic_batch: bool = False, several_models: bool = False
) -> None:
    group = parser.add_argument_group("detection")
    thresh_help = "the lowest confidence, also by class: 0.3,person=0.5 (default: 0.25)"
    group.add_argument("--thresh", metavar="T", type=thresholds, default=0.25, help=thresh_help)
    nms_help = "the overlap allowed; 0 is off (default: 0.45)"
    group.add_argument("--nms", metavar="T", type=options.fraction, default=0.45, help=nms_help)
    add_box_options(group)
    options.add_model_options(
        parser, several_devices=True, automatic_batch=automatic_batch, several_models=several_models
    )


def add_box_options(group: argparse._ArgumentGroup) -> None:
    """Those whose defaults are the same in `eval`."""
    add = group.add_argument
    add("--nms-kind", choices=("default", "greedynms", "diounms"), help="default: the cfg's")
    add("--letterbox", action=argparse.BooleanOptionalAction, help="keep the image's proportions (default: the cfg's)")
    add("--classes", metavar="A,B", action="append", help="keep only these classes, by name or number")
    add("--agnostic", action="store_true", help="give each box one class, and apply NMS across classes")
    tile_help = "also look in overlapping tiles, for small objects (default: of the network's size)"
    add("--tile", metavar="W[xH]", type=_tile_size, nargs="?", const=_NETWORK_SIZE, help=tile_help)


def thresholds(text: str) -> float | ClassThresholds:
    try:
        return parse_thresh(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def add_drawing_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("drawing").add_argument
    add("--blur", action="store_true", help="make what is found unrecognisable")
    add("--no-labels", action="store_true", help="draw boxes without their names and confidences")


def drawing_style(arguments: argparse.Namespace, detector: Detector) -> DrawingStyle:
    return DrawingStyle(labels=not arguments.no_labels, blur=arguments.blur, tile=detector.tile)


@contextmanager
def open_detector(files: ModelFiles, arguments: argparse.Namespace, batch: int | None) -> Iterator[Detector]:
    """Loads the model once for each device of `--device A,B`. With no `batch`, each gets the one that suits it."""
    wanted = requested_device(arguments.device)
    devices = [name.strip() for name in wanted.split(",")] if wanted else [wanted]
    if "" in devices:
        raise InputError(f"--device must be like 0 or 0,1, not {wanted!r}")
    with ExitStack() as stack:
        each = (argparse.Namespace(**vars(arguments) | {"device": device, "batch": batch}) for device in devices)
        runners = [stack.enter_context(options.load_runner(files, chosen)) for chosen in each]
        yield Detector(runners, detect_options(runners[0], arguments))


def detect_options(runner: Runner, arguments: argparse.Namespace) -> DetectOptions:
    if not runner.network.heads:
        raise InputError(f"{runner.name} has no detection head; for a classifier, use `yolocl classify`")
    runner.image_channels()
    try:
        class_thresholds(runner, arguments.thresh)
    except InputError as error:
        raise InputError(f"--thresh: {error}") from error
    classes = arguments.classes and _class_ids(arguments.classes, runner)
    tile = runner.size if arguments.tile == _NETWORK_SIZE else arguments.tile
    return DetectOptions(
        arguments.thresh,
        arguments.nms,
        arguments.nms_kind,
        arguments.letterbox,
        classes,
        arguments.agnostic,
        tile,
    )


def _class_ids(lists: Sequence[str], runner: Runner) -> tuple[int, ...]:
    parts = (
        [text] if text in runner.names else map(str.strip, text.split(",")) for text in lists
    )  # a name may hold a comma
    try:
        return class_ids(runner, itertools.chain.from_iterable(parts))
    except InputError as error:
        raise InputError(f"--classes: {error}") from error


def _tile_size(text: str) -> tuple[int, int]:
    size = options.width_and_height(text)
    if min(size) < SMALLEST_TILE:
        raise argparse.ArgumentTypeError(f"must be at least {SMALLEST_TILE} pixels, not {text!r}")
    return size
