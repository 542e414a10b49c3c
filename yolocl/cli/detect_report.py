"""The last stage of `detect`, which takes each picture in order: logs, text, progress, videos and the resume record."""

from __future__ import annotations

import argparse
from contextlib import ExitStack, closing
from pathlib import Path, PurePath

from tqdm import tqdm

from yolocl.cli.detection import detection_record
from yolocl.cli.messages import printable
from yolocl.cli.results import Results, table
from yolocl.cli.resuming import log_file
from yolocl.outputs.csv_rows import CsvRows
from yolocl.outputs.logs import START, Mark
from yolocl.outputs.resume import ResumeRecord
from yolocl.outputs.saving import VideoCopy
from yolocl.pipeline.pictures import End, Picture, VideoPosition
from yolocl.pipeline.sources import Source
from yolocl.results.detections import Detections


class _Video:
    """The one that is under way."""

    def __init__(self, first: Picture, moment: VideoPosition, copy: Path | None) -> None:
        self.name, self.frames, self.objects = first.name, 0, 0
        self.copy = VideoCopy(copy, moment.rate) if copy else None
        title = printable(first.source.relative.name)
        self.bar = tqdm(total=moment.total, desc=title, unit="frame", leave=False, disable=None)

    def close(self) -> None:
        self.bar.close()
        if self.copy:
            self.copy.close()


class DetectReport:
    def __init__(self, arguments: argparse.Namespace, model_name: str, record: ResumeRecord | None, count: int) -> None:
        def kept(target: str | None) -> Mark:
            return record.marks[log] if record and (log := log_file(target)) else START

        self._arguments, self._model_name, self._record = arguments, model_name, record
        self._video: _Video | None = None
        with ExitStack() as stack:
            if record:
                stack.enter_context(closing(record)).open()
            self._results = stack.enter_context(Results(arguments.json, kept(arguments.json)))
            self._csv = CsvRows(arguments.csv, kept(arguments.csv)) if arguments.csv else None
            if self._csv:
                stack.callback(self._csv.close)
            logs = (self._results.log, self._csv.log if self._csv else None)
            self._logs = [log for log in logs if log and log_file(str(log.path.absolute()))]
            self._bar = stack.enter_context(tqdm(total=count, unit="file", leave=False, disable=count < 2 or None))
            stack.callback(self._close_video)
            self.close = stack.pop_all().close

    def picture(self, picture: Picture) -> None:
        source, found, moment = picture.source, picture.found, picture.moment
        assert found is not None
        if moment:
            video = self._video = self._video or _Video(picture, moment, self._copy_path(picture.name))
            if video.copy and picture.drawn is not None:
                video.copy.write(picture.drawn)
            self._log(source, moment.number, found, time=moment.time)
            video.frames, video.objects = video.frames + 1, video.objects + len(found)
            video.bar.update()
        else:
            self._log(source, 0, found)
            self._text(source, _count(len(found), "object"), picture.name, *_table(found))
            self._finish(source, picture.name)
            self._bar.update()

    def end(self, end: End) -> None:
        """A source without any result is left unfinished, and so is tried again by --resume."""
        if video := self._video:
            self._close_video()
            self._text(end.source, f"{_count(video.objects, 'object')} in {_count(video.frames, 'frame')}", video.name)
            self._finish(end.source, video.name)
        self._bar.update()

    def _log(self, source: Source, number: int, found: Detections, **times: float) -> None:
        if self._arguments.json or self._csv:
            fields = detection_record(source.label, number, found, self._model_name, **times)
            self._results.record(fields)
            if self._csv:
                self._csv.add(fields)

    def _text(self, source: Source, summary: str, name: PurePath | None, *more: str) -> None:
        if self._arguments.csv != "-":
            copy = self._copy_path(name)
            self._results.text(f"{source.label}: {summary}" + (f", saved as {copy}" if copy else ""), *more)

    def _finish(self, source: Source, name: PurePath | None) -> None:
        if self._record:
            self._record.finish(source, name.as_posix() if name else None, [log.end for log in self._logs])

    def _copy_path(self, name: PurePath | None) -> Path | None:
        return Path(self._arguments.out, name) if name and not self._arguments.no_save else None

    def _close_video(self) -> None:
        video, self._video = self._video, None
        if video:
            video.close()


def _count(number: int, thing: str) -> str:
    return {0: "nothing found", 1: f"1 {thing}"}.get(number, f"{number} {thing}s")


def _table(found: Detections) -> list[str]:
    rows = [(row.name, f"{row.confidence:.1%}", *(f"{x:.0f}" for x in row.xyxy)) for row in found]
    return table(("class", "confidence", "left", "top", "right", "bottom"), rows, "<>>>>>", indent="  ") if rows else []
