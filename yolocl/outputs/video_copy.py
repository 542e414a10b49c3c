"""The annotated copy of a video: whole, or as a clip of each stretch that has a detection."""

from __future__ import annotations

import math
from contextlib import suppress
from pathlib import Path, PurePath

from yolocl.errors import YoloclError
from yolocl.media.sound import SoundSource
from yolocl.media.video_reader import FrameSelection, VideoPosition
from yolocl.media.video_writer import VideoWriter
from yolocl.outputs import replacing
from yolocl.outputs.output_folder import OutputFolder
from yolocl.outputs.saving import SavedPicture, SaveOptions
from yolocl.pipeline.sources import Source
from yolocl.util.files import move_into_place

_LONGEST_GAP = 1.0  # seconds without a detection that do not end a clip, since a model misses single frames


class VideoCopy:
    """Each file grows under a hidden name, since an MP4 does not play until it is closed."""

    def __init__(
        self, source: Source, name: PurePath, folder: OutputFolder, options: SaveOptions, selection: FrameSelection
    ) -> None:
        self.paths: list[Path] = []
        self._source, self._name, self._folder, self._options, self._selection = (
            source,
            name,
            folder,
            options,
            selection,
        )
        self._partial = (folder.folder / name).with_name(f".{name.stem}.part{name.suffix}")
        self._writer: VideoWriter | None = None
        self._gap: list[tuple[object, float]] = []  # frames since the last detection, with their times
        self._last_seen = -math.inf

    def add(self, saved: SavedPicture, position: VideoPosition) -> None:
        self._gap.append((saved.for_encoder, position.video.first_time + position.time))
        if self._options.clips and not len(saved.found):
            if position.time - self._last_seen > _LONGEST_GAP:
                self._finish(whole=False)
            return
        self._last_seen, self._writer = position.time, self._writer or self._start(position)
        frames, self._gap = self._gap, []
        try:
            for frame, time in frames:
                self._writer.write(frame, time)
        except YoloclError:  # what was written does not play
            self._writer = None
            self.paths.pop()
            self._remove_partial()
            raise

    def close(self, *, at_the_end: bool) -> None:
        self._finish(whole=at_the_end and not self._options.clips and self._selection.end == math.inf)

    def _start(self, position: VideoPosition) -> VideoWriter:
        name, video, sound = self._name, position.video, None
        if self._options.clips:
            name = name.with_stem(f"{name.stem}_{position.number:06}")
        if self._options.audio:
            start = video.first_time + position.time if position.number else None
            sound = SoundSource(self._source.location, self._source.label, start)
        self.paths.append(self._folder.numbered_path(name, replacing.VIDEO))
        rate, label = video.rate / self._selection.stride, str(self.paths[-1])
        return VideoWriter(self._partial, rate, live=False, label=label, pixel_aspect=video.pixel_aspect, sound=sound)

    def _finish(self, *, whole: bool) -> None:
        writer, self._writer, self._gap = self._writer, None, []
        if writer:
            try:
                writer.close(with_remaining_sound=whole)
                move_into_place(self._partial, self.paths[-1])
            finally:
                self._remove_partial()

    def _remove_partial(self) -> None:
        with suppress(OSError):
            self._partial.unlink()
