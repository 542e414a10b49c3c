"""`yolocl webcam`: live detection and counting, in a window, on a web page or unattended."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from yolocl.cli import options
from yolocl.cli.detection import (
    add_detection_options,
    add_drawing_options,
    detect_options,
    drawing_style,
    open_detector,
)
from yolocl.cli.interrupts import Interrupts
from yolocl.cli.listening import LOOPBACK, add_key_option, api_key, port
from yolocl.cli.live_windows import show_windows, speed
from yolocl.cli.messages import note
from yolocl.cli.results import print_text
from yolocl.cli.site import apply_site
from yolocl.cli.tracking import add_tracking_options, check_events_target, scene_rules
from yolocl.errors import InputError, YoloclError
from yolocl.live.feed import Feed
from yolocl.live.journal import Journal
from yolocl.live.loop import LiveLoop
from yolocl.live.recorder import Recorder
from yolocl.live.segments import Segments
from yolocl.media import video_writer
from yolocl.media.cameras import Camera, Mode
from yolocl.media.window import why_no_window
from yolocl.outputs.events import open_events
from yolocl.outputs.records import JsonLines
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.options import box_settings
from yolocl.pipeline.tracked import widened
from yolocl.tracking.scene import Scene

_DEFAULT_PORT = 8080


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cameras", metavar="CAMERA", nargs="*", help="an index, device, RTSP or HTTP URL, or video file (default: 0)")
    serve_help = f"show a web page in place of a window (default: port {_DEFAULT_PORT})"
    add("--serve", metavar="PORT", type=_port, nargs="?", const=_DEFAULT_PORT, help=serve_help)
    add("--host", metavar="ADDRESS", help=f"where --serve listens; 0.0.0.0 is everywhere (default: {LOOPBACK})")
    add_key_option(parser)
    add("--record", metavar="FILE", type=_video_path, help="record the annotated picture, as .mp4, .mkv or .avi")
    add("--frames", metavar="N", type=options.positive, help="stop after N processed frames of each camera")
    add("--out", metavar="DIR", type=Path, default=Path("predictions"), help="for snapshots (default: predictions)")
    add = parser.add_argument_group("unattended").add_argument
    add("--config", metavar="FILE", type=Path, help="a TOML file of named cameras and of flags; implies --keep-trying")
    add("--keep-trying", action="store_true", help="also try again a camera that is dead at the start")
    add("--max-fps", metavar="N", type=_rate, help="process at most so many frames a second of each camera")
    add("--segment", metavar="MINUTES", type=options.amount, help="start new recordings and logs at this interval")
    add = parser.add_argument_group("camera").add_argument
    add("--resolution", metavar="WxH", type=_resolution, help="the size to ask the camera for")
    add("--fps", metavar="N", type=_rate, help="the rate to ask the camera for")
    add("--mjpg", action="store_true", help="on Linux, ask for MJPG, which USB cameras need for large, fast pictures")
    add_tracking_options(parser)
    add_drawing_options(parser)
    add_detection_options(parser)
    parser.set_defaults(named={})


def complete(arguments: argparse.Namespace, words: Sequence[str]) -> list[str]:
    return apply_site(add_arguments, arguments, words) if arguments.config else []


def run(arguments: argparse.Namespace) -> int:
    if arguments.host is not None and (arguments.serve is None or not arguments.host):
        raise argparse.ArgumentError(None, "--host needs an address, and --serve")
    check_events_target(arguments)
    keep_trying = bool(arguments.keep_trying or arguments.config)
    cameras = _cameras(arguments, keep_trying)
    feeds, segments = list(cameras), Segments(arguments.segment)
    in_window = arguments.serve is None and _can_show_window(arguments)
    with Interrupts(), ExitStack() as stack:
        log = stack.enter_context(JsonLines(arguments.json)) if arguments.json is not None else None
        events = stack.enter_context(open_events(arguments.events)) if arguments.events else None
        journal = Journal(log, events, segments)
        if arguments.serve is not None:
            note(f"watch at {stack.enter_context(_live_page(feeds, journal, arguments))}")
        batch = max(arguments.batch, len(feeds))
        detector = _set_scenes(
            cameras, stack.enter_context(open_detector(options.locate_model(arguments), arguments, batch))
        )
        detector.warm_up()
        recorders = [
            stack.enter_context(closing(Recorder(feed, own.record, segments)))
            for feed, own in cameras.items()
            if own.record
        ]
        stack.enter_context(_summary(feeds, on_stdout="-" not in (arguments.json, arguments.events)))
        with LiveLoop(
            feeds, detector, journal.add_result, arguments.frames, journal.add_change, keep_trying=keep_trying
        ) as loop:
            for recorder in recorders:
                loop.start(recorder.run, loop.stopped)
            if in_window:
                show_windows(feeds, loop, arguments.out)
            while not loop.stopped.wait(0.2):  # on Windows, an endless wait would not hear Ctrl-C
                pass
    return 0


def _cameras(arguments: argparse.Namespace, keep_trying: bool) -> dict[Feed, argparse.Namespace]:
    """Each with the arguments that hold for it."""

    def camera(address: str, own: argparse.Namespace) -> Camera:
        scene_rules(own)
        return Camera(address, Mode(own.resolution, own.fps, own.mjpg), max_fps=own.max_fps, may_be_absent=keep_trying)

    if arguments.config and not (arguments.named or arguments.cameras):
        raise InputError(f'{arguments.config}: cameras: there is none; add [cameras.door], and source = "rtsp://..."')
    cameras = {}
    for name, own in arguments.named.items():
        try:
            cameras[Feed(camera(own.source, own), name)] = own
        except InputError as error:
            raise InputError(f"{arguments.config}: cameras.{name}.source: {error}") from error
        except argparse.ArgumentError as error:
            raise InputError(f"{arguments.config}: cameras.{name}.{str(error).removeprefix('--')}") from error
    addresses = arguments.cameras or ([] if cameras else ["0"])
    return cameras | {Feed(camera(address, arguments)): arguments for address in addresses}


def _set_scenes(cameras: dict[Feed, argparse.Namespace], detector: Detector) -> Detector:
    """Gives the detector that finds what any of them needs."""
    wanted, track = [], False
    for feed, own in cameras.items():
        try:
            wanted.append(box_settings(detector.runner, detect_options(detector.runner, own)))
        except InputError as error:  # the shared arguments have been checked
            raise InputError(f"{own.config}: cameras.{feed.name}.{str(error).removeprefix('--')}") from error
        rules = scene_rules(own)
        feed.scene, feed.style, track = Scene(rules, wanted[-1]), drawing_style(own, detector), track or rules.track
    return widened(detector, wanted, track=track)


@contextmanager
def _live_page(feeds: Sequence[Feed], journal: Journal, arguments: argparse.Namespace) -> Iterator[str]:
    from yolocl.server.hosting import hosting
    from yolocl.server.live_page import LivePage

    page = LivePage(feeds, journal, api_key(arguments))
    with hosting(page.app, arguments.host or LOOPBACK, arguments.serve, "--serve", grace=0) as address:
        yield address


@contextmanager
def _summary(feeds: Sequence[Feed], *, on_stdout: bool) -> Iterator[None]:
    """Also after a signal or an error, since totals cannot be had again."""
    try:
        yield
    finally:
        for feed in feeds if any(feed.processed for feed in feeds) else ():
            totals = feed.scene_state.summary
            if on_stdout:
                print_text(
                    f"{feed.name}: {feed.processed} frames, {speed(feed.result)}", *(f"  {line}" for line in totals)
                )
            for line in () if on_stdout else totals:
                note(f"{feed.name}: {line}")


def _can_show_window(arguments: argparse.Namespace) -> bool:
    reason = why_no_window()
    if reason is None:
        return True
    if not (
        arguments.json
        or arguments.events
        or arguments.record
        or arguments.frames
        or arguments.config
        or arguments.line
        or arguments.zone
    ):
        raise YoloclError(f"{reason}; add --serve to watch in a browser, or --json or --record to run without a window")
    note(f"{reason}, so there is no window; add --serve to watch in a browser")
    return False


def _port(text: str) -> int:
    try:
        return port(text)
    except argparse.ArgumentTypeError as error:
        raise argparse.ArgumentTypeError(f"{error}; put cameras before --serve") from error


def _video_path(text: str) -> Path:
    if Path(text).suffix.lower() not in video_writer.SUFFIXES:
        raise argparse.ArgumentTypeError(f"must end in one of {', '.join(video_writer.SUFFIXES)}, not {text!r}")
    return Path(text)


def _resolution(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    if not all(side.isdecimal() and 0 < int(side) < 1 << 16 for side in (width, height)):
        raise argparse.ArgumentTypeError(f"must be like 1280x720, not {text!r}")
    return int(width), int(height)


def _rate(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= 1000:
        raise argparse.ArgumentTypeError(f"must be a number above 0 and up to 1000, not {text!r}")
    return float(text)
