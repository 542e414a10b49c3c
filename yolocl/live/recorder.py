"""Records a camera's annotated pictures so that they play in real time."""

from __future__ import annotations

import itertools
import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from yolocl.live.feed import Feed, LiveResult
from yolocl.live.segments import Segments
from yolocl.media.video_writer import VideoWriter
from yolocl.outputs.replacing import new_file

_HIGHEST_RATE = 30.0
_LONGEST_STILL_SECONDS = 5.0  # a longer break in the stream is cut to this


class Recorder:
    """Making one takes the file's name. With segments, each file is named after the time of its first frame."""

    def __init__(self, feed: Feed, path: Path, segments: Segments) -> None:
        self._feed, self._wanted, self._segments = feed, path, segments
        self._reserved = new_file(path)  # this also shows at the start whether the folder can be written
        if segments.seconds:
            self._reserved.unlink()

    def run(self, stopped: threading.Event) -> None:
        segments = itertools.groupby(
            self._results(stopped), lambda result: self._segments.number(result.captured.clock)
        )
        for _, results in segments:
            first = next(results)
            self._record(self._path_for(first), itertools.chain([first], results), stopped)

    def close(self) -> None:
        if not self._segments.seconds and self._reserved.is_file() and not self._reserved.stat().st_size:
            self._reserved.unlink()

    def _path_for(self, first: LiveResult) -> Path:
        if not self._segments.seconds:
            return self._reserved
        stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(first.captured.unix_time))
        return new_file(self._wanted.with_stem(f"{self._wanted.stem}-{stamp}"))

    def _results(self, stopped: threading.Event) -> Iterator[LiveResult]:
        number, last_round = -1, False
        while not last_round:
            last_round = stopped.is_set()
            if result := self._feed.result_after(number, 0 if last_round else 0.05):
                number = result.captured.number
                yield result

    def _record(self, path: Path, results: Iterable[LiveResult], stopped: threading.Event) -> None:
        """Each picture is repeated until the next one is due, since the model may skip frames."""
        rate = min(self._feed.camera.rate, _HIGHEST_RATE)
        logging.getLogger("yolocl").info(f"recording {self._feed.name} to {path}")
        shown, start, written = None, 0.0, 0
        with closing(VideoWriter(path, rate, live=True)) as writer:
            for result in results:
                start = start if shown else result.captured.time
                place = round((result.captured.time - start) * rate)
                for repeats in range(min(place - written, math.ceil(_LONGEST_STILL_SECONDS * rate))):
                    if shown and not (stopped.is_set() and repeats > rate / 2):  # the end must not wait for a long one
                        writer.write(shown.picture())
                if place >= written:
                    writer.write(result.picture())
                shown, written = result, max(written, place + 1)
