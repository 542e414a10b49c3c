"""What `detect` shows: a table for each image, a line for each video, and progress."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from tqdm import tqdm

from yolocl.cli.messages import printable
from yolocl.cli.results import print_text, table
from yolocl.media.video_reader import VideoPosition
from yolocl.outputs.job import VideoSummary
from yolocl.outputs.saving import SavedPicture
from yolocl.pipeline.pictures import End
from yolocl.pipeline.sources import Source
from yolocl.results.detections import Detections
from yolocl.util.progress import progress_bar


class DetectReport:
    def __init__(self, out: Path, sources: int, *, text: bool) -> None:
        self._out, self._text = out, text
        self._files = progress_bar(total=sources, unit="file", **({"disable": True} if sources < 2 else {}))
        self._frames: tqdm[NoReturn] | None = None

    def picture(self, saved: SavedPicture) -> None:
        source, position = saved.picture.source, saved.picture.position
        if position:
            self._advance(source, position)
            return
        if self._text:
            copies = [self._out / saved.name] if saved.name and saved.copied else []
            print_text(_summary(source, _count(len(saved.found), "object"), copies), *_table(saved.found))
        self._files.update()

    def end(self, end: End, video: VideoSummary | None) -> None:
        self._close_frames()
        if video and self._text:
            found = f"{_count(video.objects, 'object')} in {_count(video.frames, 'frame')}"
            print_text(_summary(end.source, found, video.saved_as), *(f"  {line}" for line in video.totals))
        elif video:  # stdout may hold JSON
            for line in video.totals:
                logging.getLogger("yolocl").info(f"{end.source.label}: {line}")
        self._files.update()

    def close(self) -> None:
        self._close_frames()
        self._files.close()

    def _advance(self, source: Source, position: VideoPosition) -> None:
        if self._frames is None:
            title = printable(source.relative.name)
            self._frames = progress_bar(total=position.video.total, initial=position.number, desc=title, unit="frame")
        self._frames.update(position.number + 1 - self._frames.n)

    def _close_frames(self) -> None:
        if self._frames is not None:
            self._frames.close()
        self._frames = None


def _summary(source: Source, found: str, copies: Sequence[Path]) -> str:
    if len(copies) > 1:
        return f"{source.label}: {found}, saved as {len(copies)} clips from {copies[0]} to {copies[-1].name}"
    return f"{source.label}: {found}" + (f", saved as {copies[0]}" if copies else "")


def _count(number: int, thing: str) -> str:
    return {0: "nothing found", 1: f"1 {thing}"}.get(number, f"{number} {thing}s")


def _table(found: Detections) -> list[str]:
    rows = [(row.name, f"{row.confidence:.1%}", *(f"{x:.0f}" for x in row.xyxy)) for row in found]
    return table(("class", "confidence", "left", "top", "right", "bottom"), rows, "<>>>>>", indent="  ") if rows else []
