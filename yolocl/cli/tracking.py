"""What `detect` and `webcam` share for tracking, counting and events."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from yolocl.errors import InputError
from yolocl.tracking.scene import SceneRules
from yolocl.tracking.shapes import parse_line, parse_region, parse_zone

Parsed = TypeVar("Parsed")


def add_tracking_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tracking and counting").add_argument
    add("--track", action="store_true", help="give each object an id and a trail; --line and --zone turn it on")
    line_help = "count crossings; `in` is from left to right, looking from the first point to the second"
    add("--line", metavar="NAME=x1,y1,x2,y2", action="append", type=_typed(parse_line), help=line_help)
    zone_help = "follow who is inside this polygon, and for how long"
    add("--zone", metavar="NAME=x1,y1,...", action="append", type=_typed(parse_zone), help=zone_help)
    ignore_help = "drop detections whose bottom centre is in this polygon"
    add("--ignore", metavar="x1,y1,...", action="append", type=_typed(parse_region), help=ignore_help)
    add("--events", metavar="TARGET", help="a file of JSON Lines, - for stdout, a webhook's URL or mqtt://HOST/TOPIC")


def scene_rules(arguments: argparse.Namespace) -> SceneRules:
    lines, zones = arguments.line or (), arguments.zone or ()
    for flag, shapes in (("--line", lines), ("--zone", zones)):
        for name, count in Counter(shape.name for shape in shapes).items():
            if count > 1:
                raise argparse.ArgumentError(None, f"{flag} has the name {name!r} twice; give each its own")
    return SceneRules(bool(arguments.track or lines or zones), lines, zones, arguments.ignore or ())


def check_events_target(arguments: argparse.Namespace) -> None:
    if arguments.events == "":
        raise argparse.ArgumentError(None, "--events needs a file, - or an address")
    for name in ("json", "csv"):
        other = getattr(arguments, name, None)
        if other and arguments.events and Path(other).resolve() == Path(arguments.events).resolve():
            problem = "may be -" if other == "-" else f"may go to {other}"
            raise argparse.ArgumentError(None, f"only one of --events and --{name} {problem}")


def _typed(parse: Callable[[str], Parsed]) -> Callable[[str], Parsed]:
    def convert(text: str) -> Parsed:
        try:
            return parse(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert
