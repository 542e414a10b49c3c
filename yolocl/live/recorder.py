"""Records a camera's annotated pictures so that they play in real time."""

from __future__ import annotations

import logging
import math
import threading
from pathlib import Path

from yolocl.live.feed import Feed, LiveResult
from yolocl.media.video_writer import VideoWriter

_HIGHEST_RATE = 30.0
_LONGEST_STILL_SECONDS = 5.0  # a longer break in the stream is cut to this


def record(feed: Feed, path: Path, stopped: threading.Event) -> None:
    """Each picture is repeated until the next one is due, since the model may skip frames."""
    writer: VideoWriter | None = None
    shown: LiveResult | None = None
    try:
        while True:
            last_round = stopped.is_set()
            if result := feed.result_after(shown.captured.number if shown else -1, 0 if last_round else 0.05):
                if writer is None:
                    rate = min(feed.camera.rate, _HIGHEST_RATE)
                    writer, start, written = VideoWriter(path, rate, live=True), result.captured.time, 0
                    logging.getLogger("yolocl").info(f"recording {feed.camera.label} to {path}")
                place = round((result.captured.time - start) * rate)
                if shown:
                    for _ in range(min(place - written, math.ceil(_LONGEST_STILL_SECONDS * rate))):
                        writer.write(shown.picture())
                if place >= written:
                    writer.write(result.picture())
                shown, written = result, max(written, place + 1)
            if last_round:
                return
    finally:
        if writer:
            writer.close()
        else:
            path.unlink(missing_ok=True)
