"""The record from which a killed run goes on.

It is JSON Lines. The first holds `version` and the run's `settings`. Then comes a line for each finished source,
written after all of its results: `source`, the `name` that its files were given, and `logs`, a Mark for each log's end.
"""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import Any

from yolocl.errors import InputError
from yolocl.outputs.logs import START, Log, Mark
from yolocl.pipeline.sources import Source
from yolocl.util.files import write_whole

VERSION = 1

_START_AGAIN = "leave out --resume to start again"


class ResumeRecord:
    """Call `read` to take up an earlier run. Then `open`, and only after that open the logs, at `marks`."""

    def __init__(self, path: Path, settings: Mapping[str, object], logs: Sequence[Path]) -> None:
        self.marks = dict.fromkeys(logs, START)
        self.names: list[str] = []  # those that finished sources have taken
        self._path, self._settings = path, json.loads(json.dumps(settings))
        self._finished: Counter[str] = Counter()
        self._end = START
        self._log: Log | None = None

    def read(self) -> None:
        """Goes as far as the record and the logs are all whole, since a power cut may leave any of them behind."""
        if not self._path.exists():
            if used := next((log for log in self.marks if log.is_file() and log.stat().st_size), None):
                raise InputError(f"--resume: there is no record of the run that wrote {used}; {_START_AGAIN}")
            return
        try:
            with ExitStack() as stack:
                record = stack.enter_context(self._path.open("rb"))
                logs = {log: stack.enter_context(log.open("rb") if log.exists() else BytesIO()) for log in self.marks}
                self._read_header(record.readline())
                for line in record:
                    if not line.endswith(b"\n") or not self._read_entry(json.loads(line), logs):
                        break
                    self._end = self._end.after(line)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"--resume: {self._path} is damaged; {_START_AGAIN}") from error

    def unfinished(self, sources: Iterable[Source]) -> Iterator[Source]:
        for source in sources:
            if self._finished and self._finished[key := _key(source)] > 0:
                self._finished[key] -= 1  # a source may have been given twice
            else:
                yield source

    def open(self) -> None:
        if self._end == START:
            header = _line({"version": VERSION, "settings": self._settings})
            write_whole(self._path, header)
            self._end = START.after(header)
        self._log = Log(self._path, self._end)

    def finish(self, source: Source, name: str | None, marks: Sequence[Mark]) -> None:
        assert self._log
        self._log.append(_line({"source": _key(source), "name": name, "logs": marks}))

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _read_header(self, line: bytes) -> None:
        header = json.loads(line)
        if header["version"] != VERSION:
            raise InputError(f"--resume: {self._path} is from a later version of yolocl; upgrade, or {_START_AGAIN}")
        for name, value in self._settings.items():
            if header["settings"].get(name) != value:
                raise InputError(f"--resume: the earlier run had another {name}; give the same, or {_START_AGAIN}")
        self._end = START.after(line)

    def _read_entry(self, entry: dict[str, Any], logs: Mapping[Path, BufferedIOBase]) -> bool:
        """Whether the logs reach as far as this entry."""
        marks = {}
        for (path, file), stated in zip(logs.items(), map(Mark._make, entry["logs"]), strict=True):
            mark = self.marks[path]
            while mark.size < stated.size and (data := file.read(min(stated.size - mark.size, 1 << 20))):
                mark = mark.after(data)
            if mark.size < stated.size:
                return False
            if mark != stated:
                raise InputError(f"--resume: {path} has been changed since the earlier run; {_START_AGAIN}")
            marks[path] = mark
        self.marks = marks
        self._finished[entry["source"]] += 1
        if entry["name"]:
            self.names.append(str(entry["name"]))
        return True


def _key(source: Source) -> str:
    location = source.location
    return os.path.abspath(location) if isinstance(location, Path) else source.label  # noqa: PTH100 (no links followed)


def _line(fields: Mapping[str, object]) -> bytes:
    return json.dumps(fields).encode() + b"\n"
