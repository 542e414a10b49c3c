"""The record from which a killed run goes on.

It is JSON Lines. The first holds `version` and the run's `settings`. Then comes a line for each finished source,
written after all of its results: `source`, the `name` that its files were given, and `logs`, a Mark for each log's end.
A video that failed halfway also has `failed_from`, the logs' sizes before its first frame. Resuming cuts its lines out.
A setting that a record lacks was added to yolocl later, and counts as not given.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from io import BufferedIOBase, BytesIO
from pathlib import Path, PurePath
from typing import Any

from yolocl.errors import InputError
from yolocl.outputs.logs import START, Log, Mark
from yolocl.pipeline.sources import Source
from yolocl.util.files import move_into_place, write_whole

VERSION = 1

_START_AGAIN = "leave out --resume to start again"


class ResumeRecord:
    """Call `read` to take up an earlier run. Then `open`, and only after that open the logs, at `marks`."""

    def __init__(self, path: Path, settings: Mapping[str, object], logs: Sequence[Path]) -> None:
        self.marks = dict.fromkeys(logs, START)
        self.names: list[str] = []  # those that finished sources have taken
        self.path, self._settings = path, json.loads(json.dumps(settings))
        self._finished: Counter[str] = Counter()
        self._end = START
        self._log: Log | None = None
        self._has_failed_videos = False

    def read(self) -> None:
        """Goes as far as the record and the logs are all whole, since a power cut may leave any of them behind."""
        self._adopt_shortened_files()
        if not self.path.exists():
            if used := next((log for log in self.marks if log.is_file() and log.stat().st_size), None):
                raise InputError(f"--resume: there is no record of the run that wrote {used}; {_START_AGAIN}")
            return
        try:
            with ExitStack() as stack:
                record = stack.enter_context(self.path.open("rb"))
                logs = {log: stack.enter_context(log.open("rb") if log.exists() else BytesIO()) for log in self.marks}
                self._read_header(record.readline())
                for line in record:
                    if not line.endswith(b"\n") or not self._read_entry(json.loads(line), logs):
                        break
                    self._end = self._end.after(line)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"--resume: {self.path} is damaged; {_START_AGAIN}") from error

    def unfinished(self, sources: Iterable[Source]) -> Iterator[Source]:
        for source in sources:
            # Release 0.1.0 knew an address by its masked form alone.
            keys = (_key(source), source.masked) if self._finished else ()
            if key := next((key for key in keys if key and self._finished[key] > 0), None):
                self._finished[key] -= 1  # a source may have been given twice
            else:
                yield source

    def open(self) -> None:
        self._shortened(self.path).unlink(missing_ok=True)
        if self._has_failed_videos:
            self._cut_out_failed_videos()
        if self._end == START:
            header = _line({"version": VERSION, "settings": self._settings})
            write_whole(self.path, header)
            self._end = START.after(header)
        self._log = Log(self.path, self._end)

    def finish(self, source: Source, name: PurePath | None, marks: Sequence[Mark]) -> None:
        assert self._log
        self._log.append(_line({"source": _key(source), "name": name and name.as_posix(), "logs": marks}))

    def fail(self, source: Source, before: Sequence[Mark], marks: Sequence[Mark]) -> None:
        """For a video that has left lines in the logs, from `before` to `marks`."""
        assert self._log
        self._log.append(_line({"source": _key(source), "logs": marks, "failed_from": [mark.size for mark in before]}))

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _cut_out_failed_videos(self) -> None:
        """Writes the logs and the record again beside themselves. The record's file comes last, and commits them."""
        draft = self.path.with_name(f"{self.path.name}.draft")
        with ExitStack() as stack:
            old_record, *old_logs = (stack.enter_context(path.open("rb")) for path in (self.path, *self.marks))
            record, *logs = (
                stack.enter_context(closing(Log(path))) for path in (draft, *map(self._shortened, self.marks))
            )
            record.append(old_record.readline())
            while old_record.tell() < self._end.size:
                entry = json.loads(old_record.readline())
                ends = [size for size, _ in entry["logs"]]
                for old, log, kept, end in zip(old_logs, logs, entry.get("failed_from", ends), ends, strict=True):
                    while old.tell() < kept:
                        log.append(old.read(min(kept - old.tell(), 1 << 20)))
                    old.seek(end)
                if "failed_from" not in entry:
                    record.append(_line(entry | {"logs": [log.end for log in logs]}))
            for log in logs:
                log.sync()
        move_into_place(draft, self._shortened(self.path))
        self._adopt_shortened_files()
        self._end, self.marks = record.end, {path: log.end for path, log in zip(self.marks, logs, strict=True)}

    def _adopt_shortened_files(self) -> None:
        """It can be repeated, if a run is killed in the middle of it."""
        if self._shortened(self.path).exists():
            for path in (*self.marks, self.path):
                if self._shortened(path).exists():
                    move_into_place(self._shortened(path), path)

    @staticmethod
    def _shortened(path: Path) -> Path:
        return path.with_name(f".{path.name}.next")

    def _read_header(self, line: bytes) -> None:
        header = json.loads(line)
        if header["version"] != VERSION:
            raise InputError(f"--resume: {self.path} is from a later version of yolocl; upgrade, or {_START_AGAIN}")
        for name, value in self._settings.items():
            # Release 0.1.0 did not record the calibration, so its runs are trusted to have had this one.
            if header["settings"].get(name, value if name == "--calibration" else None) != value:
                raise InputError(f"--resume: the earlier run had another {name}; give the same, or {_START_AGAIN}")
        self._end = START.after(line)

    def _read_entry(self, entry: dict[str, Any], logs: Mapping[Path, BufferedIOBase]) -> bool:
        """Whether the logs reach as far as this entry."""
        marks = {}
        for (path, file), stated in zip(logs.items(), map(Mark._make, entry["logs"]), strict=True):
            mark, blank = self.marks[path], False
            while mark.size < stated.size and (data := file.read(min(stated.size - mark.size, 1 << 20))):
                mark, blank = (
                    mark.after(data),
                    blank or b"\0" in data,
                )  # a power cut can leave zeros for the last writes
            if mark.size < stated.size or (blank and mark != stated):
                return False
            if mark != stated:
                raise InputError(f"--resume: {path} has been changed since the earlier run; {_START_AGAIN}")
            marks[path] = mark
        self.marks = marks
        if "failed_from" in entry:
            self._has_failed_videos = True
            return True
        self._finished[entry["source"]] += 1
        if entry["name"]:
            self.names.append(str(entry["name"]))
        return True


def _key(source: Source) -> str:
    location = source.location
    if isinstance(location, Path):
        return os.path.abspath(location)  # noqa: PTH100 (no links followed)
    if location == source.masked:
        return location
    return f"{source.masked} {hashlib.sha256(location.encode(errors='replace')).hexdigest()[:16]}"


def _line(fields: Mapping[str, object]) -> bytes:
    return json.dumps(fields).encode() + b"\n"
