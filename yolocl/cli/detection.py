"""What `detect` and `webcam` share: the options that shape a detection, and its JSON record."""

from __future__ import annotations

import argparse
import difflib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from yolocl.cli import options
from yolocl.cli.results import rounded
from yolocl.errors import InputError
from yolocl.formats.model import ModelFiles
from yolocl.pipeline.detector import DetectOptions, Detector
from yolocl.pipeline.runner import Runner
from yolocl.results.detections import Detections
from yolocl.runtime.choice import requested_device

_NETWORK_SIZE = (0, 0)  # --tile without a size
_SMALLEST_TILE = 32


def add_detection_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("detection").add_argument
    add("--thresh", metavar="T", type=options.fraction, default=0.25, help="the lowest confidence (default: 0.25)")
    add("--nms", metavar="T", type=options.fraction, default=0.45, help="the overlap allowed; 0 is off (default: 0.45)")
    add("--nms-kind", choices=("default", "greedynms", "diounms"), help="default: the cfg's")
    add("--letterbox", action=argparse.BooleanOptionalAction, help="keep the image's proportions (default: the cfg's)")
    add("--classes", metavar="A,B", action="append", help="keep only these classes, by name or number")
    tile_help = "also look in overlapping tiles, for small objects (default: of the network's size)"
    add("--tile", metavar="W[xH]", type=_tile_size, nargs="?", const=_NETWORK_SIZE, help=tile_help)
    options.add_model_options(parser, several_devices=True)


@contextmanager
def open_detector(files: ModelFiles, arguments: argparse.Namespace, batch: int | None = None) -> Iterator[Detector]:
    """Loads the model once for each device of `--device A,B`."""
    wanted = requested_device(arguments.device)
    devices = [name.strip() for name in wanted.split(",")] if wanted else [wanted]
    if "" in devices:
        raise InputError(f"--device must be like 0 or 0,1, not {wanted!r}")
    with ExitStack() as stack:
        each = (argparse.Namespace(**vars(arguments) | {"device": device}) for device in devices)
        runners = [stack.enter_context(options.load_runner(files, chosen, batch)) for chosen in each]
        yield Detector(runners, _settings(runners[0], arguments))


def detection_record(source: str, frame: int, found: Detections, model: str, **times: float) -> dict[str, object]:
    width, height = found.image_size
    detections = [
        {"class_id": class_id, "name": name, "confidence": rounded(score, 6), "xyxy": [rounded(x, 3) for x in box]}
        for box, score, class_id, name in found
    ]
    where = {"source": source, "frame": frame, **{name: rounded(value, 3) for name, value in times.items()}}
    return {**where, "width": width, "height": height, "model": model, "detections": detections}


def _settings(runner: Runner, arguments: argparse.Namespace) -> DetectOptions:
    if not runner.network.heads:
        raise InputError(f"{runner.name} has no detection head; for a classifier, use `yolocl classify`")
    runner.image_channels()
    classes = arguments.classes and _class_ids(arguments.classes, runner)
    tile = runner.size if arguments.tile == _NETWORK_SIZE else arguments.tile
    return DetectOptions(arguments.thresh, arguments.nms, arguments.nms_kind, arguments.letterbox, classes, tile)


def _class_ids(lists: Sequence[str], runner: Runner) -> tuple[int, ...]:
    names, chosen = runner.names, set()
    for text in lists:
        for word in [text] if text in names else map(str.strip, text.split(",")):  # a name may hold a comma
            ids = [i for i, name in enumerate(names) if name == word] or [
                i for i in range(len(names)) if str(i) == word
            ]
            if not ids:
                alike = difflib.get_close_matches(word.lower(), names)
                hint = f"did you mean {alike[0]!r}?" if alike else f"it has {', '.join(names[:8])}"
                hint += ", ..." if not alike and len(names) > 8 else ""
                raise InputError(f"--classes: {runner.name} has no class {word!r}; {hint}")
            chosen.update(ids)
    return tuple(sorted(chosen))


def _tile_size(text: str) -> tuple[int, int]:
    size = options.width_and_height(text)
    if min(size) < _SMALLEST_TILE:
        raise argparse.ArgumentTypeError(f"must be at least {_SMALLEST_TILE} pixels, not {text!r}")
    return size
