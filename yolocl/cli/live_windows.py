"""`webcam`'s windows, and their keys."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from yolocl.cli.messages import note, report_error
from yolocl.live.feed import Feed, LiveResult
from yolocl.live.loop import LiveLoop
from yolocl.media.drawing import with_status_bar
from yolocl.media.window import Windows
from yolocl.outputs.replacing import new_file
from yolocl.util.files import write_whole

_ESCAPE = "\x1b"


def show_windows(feeds: Sequence[Feed], loop: LiveLoop, snapshots: Path) -> None:
    shown: dict[Feed, tuple[LiveResult, bool]] = {}
    with closing(Windows()) as windows:
        while not loop.stopped.is_set():
            for number, feed in enumerate(feeds, 1):
                result, connected = feed.result, feed.connected
                if result and (feed not in shown or shown[feed][0] is not result or shown[feed][1] != connected):
                    shown[feed] = result, connected
                    status = f"{speed(result) if connected else 'no picture'}     q: quit   s: snapshot"
                    title = f"yolocl{f' {number}' if len(feeds) > 1 else ''}: {feed.name}"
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


def speed(result: LiveResult | None) -> str:
    return f"{result.fps:.1f} FPS, delay {result.delay_ms:.0f} ms" if result else "no picture"
