"""`yolocl webcam`: live detection, in a window or on a web page."""

from __future__ import annotations

import argparse
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from yolocl.cli import options
from yolocl.cli.detection import add_detection_options, open_detector
from yolocl.cli.interrupts import Interrupts
from yolocl.cli.messages import note, report_error
from yolocl.cli.results import Results
from yolocl.errors import YoloclError
from yolocl.live.feed import Feed, LiveResult
from yolocl.live.loop import LiveLoop
from yolocl.live.recorder import record
from yolocl.media import video_writer
from yolocl.media.cameras import Camera, Mode
from yolocl.media.drawing import with_status_bar
from yolocl.media.window import Windows, why_no_window
from yolocl.outputs.replacing import new_file
from yolocl.server.live_page import serving
from yolocl.util.files import write_whole
from yolocl.util.numbers import rounded

_DEFAULT_PORT = 8080
_ESCAPE = "\x1b"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cameras", metavar="CAMERA", nargs="*", help="an index, device, RTSP or HTTP URL, or video file (default: 0)")
    serve_help = f"show a web page in place of a window (default: port {_DEFAULT_PORT})"
    add("--serve", metavar="PORT", type=_port, nargs="?", const=_DEFAULT_PORT, help=serve_help)
    add("--host", metavar="ADDRESS", help="where --serve listens; 0.0.0.0 lets anyone watch (default: 127.0.0.1)")
    add("--record", metavar="FILE", type=_video_path, help="record the annotated picture, as .mp4, .mkv or .avi")
    add("--frames", metavar="N", type=options.positive, help="stop after N processed frames of each camera")
    add("--out", metavar="DIR", type=Path, default=Path("predictions"), help="for snapshots (default: predictions)")
    add = parser.add_argument_group("camera").add_argument
    add("--resolution", metavar="WxH", type=_resolution, help="the size to ask the camera for")
    add("--fps", metavar="N", type=_rate, help="the rate to ask the camera for")
    add("--mjpg", action="store_true", help="ask for MJPG, which USB cameras need for large, fast pictures")
    add_detection_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.host is not None and (arguments.serve is None or not arguments.host):
        raise argparse.ArgumentError(None, "--host needs an address, and --serve")
    mode = Mode(arguments.resolution, arguments.fps, arguments.mjpg)
    feeds = [Feed(Camera(address, mode)) for address in arguments.cameras or ["0"]]
    in_window = arguments.serve is None and _can_show_window(arguments)
    with ExitStack() as stack:
        stack.enter_context(Interrupts())
        if arguments.serve is not None:
            page = stack.enter_context(serving(feeds, arguments.host or "127.0.0.1", arguments.serve))
            note(f"watch at {page}")
        batch = max(arguments.batch, len(feeds))
        detector = stack.enter_context(open_detector(options.locate_model(arguments), arguments, batch))
        results = stack.enter_context(Results(arguments.json, from_a_camera=True))
        detector.warm_up()

        def log(feed: Feed, result: LiveResult) -> None:
            if arguments.json:
                captured = result.captured
                fields = replace(
                    result.found, source=feed.camera.label, frame=captured.number, time=captured.time
                ).to_dict()
                results.record(
                    fields | {"capture_time": rounded(captured.unix_time, 3), "delay_ms": rounded(result.delay_ms, 3)}
                )

        with LiveLoop(feeds, detector, log, arguments.frames) as loop:
            for feed in feeds if arguments.record else ():
                loop.start(record, feed, new_file(arguments.record), loop.stopped)
            if in_window:
                _show_windows(feeds, loop, arguments.out)
            while not loop.stopped.wait(0.2):  # on Windows, an endless wait would not hear Ctrl-C
                pass
        results.text(*(f"{feed.camera.label}: {feed.processed} frames, {_speed(feed.result)}" for feed in feeds))
    return 0


def _can_show_window(arguments: argparse.Namespace) -> bool:
    reason = why_no_window()
    if reason is None:
        return True
    if not (arguments.json or arguments.record or arguments.frames):
        raise YoloclError(f"{reason}; add --serve to watch in a browser, or --json or --record to run without a window")
    note(f"{reason}, so there is no window; add --serve to watch in a browser")
    return False


def _show_windows(feeds: Sequence[Feed], loop: LiveLoop, snapshots: Path) -> None:
    shown: dict[Feed, tuple[LiveResult, bool]] = {}
    with closing(Windows()) as windows:
        while not loop.stopped.is_set():
            for number, feed in enumerate(feeds, 1):
                result, connected = feed.result, feed.connected
                if result and (feed not in shown or shown[feed][0] is not result or shown[feed][1] != connected):
                    shown[feed] = result, connected
                    status = f"{_speed(result) if connected else 'no picture'}     q: quit   s: snapshot"
                    title = f"yolocl{f' {number}' if len(feeds) > 1 else ''}: {feed.camera.label}"
                    windows.show(title, with_status_bar(result.picture(), status))
            if not shown:
                loop.stopped.wait(0.01)
            elif (key := windows.key(5)) in ("q", _ESCAPE):
                loop.stop()
            elif key == "s":
                for result, _ in shown.values():
                    _save_snapshot(result, snapshots)


def _save_snapshot(result: LiveResult, folder: Path) -> None:
    path = folder / time.strftime("snapshot-%Y%m%d-%H%M%S.jpg", time.localtime(result.captured.unix_time))
    try:
        path = new_file(path)
        write_whole(path, result.jpeg())
        note(f"saved {path}")
    except OSError as error:  # no reason to end a recording
        report_error(f"cannot save {path}: {error.strerror}; give another --out")


def _speed(result: LiveResult | None) -> str:
    return f"{result.fps:.1f} FPS, delay {result.delay_ms:.0f} ms" if result else "no picture"


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be a port from 0 to 65535, not {text!r}; put cameras before --serve")
    return int(text)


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
