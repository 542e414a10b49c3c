"""All that `detect` writes in the order of its sources: logs, videos and the resume record."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from yolocl.media.video_reader import FrameSelection
from yolocl.outputs.events import EventSink
from yolocl.outputs.logs import START, Mark
from yolocl.outputs.output_folder import OutputFolder
from yolocl.outputs.records import RecordFile
from yolocl.outputs.resume import ResumeRecord
from yolocl.outputs.saving import SavedPicture, SaveOptions
from yolocl.outputs.video_copy import VideoCopy
from yolocl.pipeline.pictures import End
from yolocl.tracking.scene import event_record


@dataclass
class VideoSummary:
    name: PurePath | None
    marks_before: list[Mark]
    copy: VideoCopy | None
    frames: int = 0
    objects: int = 0
    totals: Sequence[str] = ()  # a line of text for each line and zone
    saved_as: list[Path] = field(default_factory=list)


class JobOutputs:
    """Opens the record and then the logs, at the record's marks. Closing it leaves a playable video.

    If `events` is a file, it is one of the `logs` too, so that it is resumed with them.
    """

    def __init__(
        self,
        logs: Sequence[RecordFile],
        record: ResumeRecord | None,
        folder: OutputFolder | None,
        options: SaveOptions,
        selection: FrameSelection,
        events: EventSink | None = None,
    ) -> None:
        self._logs, self._events = [log for log in logs if log is not events], events
        self._record, self._folder, self._options, self._selection = record, folder, options, selection
        self._video: VideoSummary | None = None
        self._unwritten: list[dict[str, Any]] = []  # a batch is one write, unless the record needs each image's mark
        with ExitStack() as stack:
            if record:
                stack.enter_context(closing(record)).open()
            for log in logs:
                log.open(record.marks[log.path.resolve()] if record and log.path and log.can_go_back else START)
            self._resumable = [log.log for log in logs if log.log and log.can_go_back]
            stack.callback(self._close_video, at_the_end=False)
            stack.callback(self._write_logs)
            self.close = stack.pop_all().close

    def add(self, saved: SavedPicture) -> None:
        source, position, scene = saved.picture.source, saved.picture.position, saved.picture.scene
        if position:
            video = self._video = self._video or self._start_video(saved)
            if video.copy:
                video.copy.add(saved, position)
            video.frames, video.objects = video.frames + 1, video.objects + len(saved.found)
            video.totals = scene.summary
        if self._logs:
            self._unwritten.append(saved.found.to_dict() | scene.totals)
        if saved.picture.ends_batch or (self._record and not position):
            self._write_logs()
        if self._events and position:
            for event in scene.events:
                self._events.add(event_record(event, source.label, position.time, position.number))
        if self._record and not position:
            self._record.finish(source, saved.name, self._marks())

    def end(self, end: End) -> VideoSummary | None:
        """A source that failed is left unfinished, and so is tried again by --resume."""
        self._write_logs()
        video = self._close_video(at_the_end=True)
        if video and self._record and not end.error:
            self._record.finish(end.source, video.name, self._marks())
        elif video and self._record and self._resumable:
            self._record.fail(end.source, video.marks_before, self._marks())
        return video

    def _write_logs(self) -> None:
        records, self._unwritten = self._unwritten, []
        for log in self._logs if records else ():
            log.add(*records)

    def _marks(self) -> list[Mark]:
        return [log.end for log in self._resumable]

    def _start_video(self, first: SavedPicture) -> VideoSummary:
        copy = None
        if self._folder and first.name and self._options.copies:
            copy = VideoCopy(first.picture.source, first.name, self._folder, self._options, self._selection)
        return VideoSummary(first.name, self._marks(), copy, saved_as=copy.paths if copy else [])

    def _close_video(self, *, at_the_end: bool) -> VideoSummary | None:
        video, self._video = self._video, None
        if video and video.copy:
            video.copy.close(at_the_end=at_the_end)
        if video and video.name and self._folder:
            self._folder.release(video.name)
        return video
