"""`--json` and `--csv`: a record of each result, in a file or on stdout."""

from __future__ import annotations

import csv
import io
import json
import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from yolocl.errors import InputError
from yolocl.outputs import replacing
from yolocl.outputs.logs import START, Log, Mark
from yolocl.outputs.replacing import FileKind
from yolocl.util.progress import print_line

Self = TypeVar("Self")

_JSON = json.JSONEncoder(allow_nan=False, check_circular=False)


class RecordFile(ABC):
    """Making one checks the target and keeps other runs from it. `open` is what replaces an earlier file."""

    flag: ClassVar[str]
    kind: ClassVar[FileKind]

    def __init__(self, target: str) -> None:
        self.path = None if target == "-" else Path(target)
        self.log: Log | None = None
        self._held, self._is_open = ExitStack(), False
        self.check(target)
        if self.path and self.can_go_back:
            if (lock := replacing.lock_for_writing(self.path)) is None:
                raise InputError(f"{self.flag}: another run is writing {target}; give another name")
            self._held.push(lock)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @classmethod
    def check(cls, target: str | None) -> None:
        if target not in (None, "-"):
            replacing.check_replaceable(cls.flag, Path(target), cls.kind)

    @property
    def can_go_back(self) -> bool:
        """Unlike stdout, a pipe or a device."""
        return self.path is not None and (self.path.is_file() or not self.path.exists())

    def open(self, keep: Mark = START, *, keep_earlier: bool = False) -> None:
        """Goes on from `keep`. An earlier file is moved aside if that is asked for, or if it is a camera's log."""
        self._is_open = True
        if self.path is None:
            return
        precious = (
            keep == START and self.path.is_file() and (keep_earlier or replacing.CAMERA_LOG.recognises(self.path))
        )
        if precious and (moved := replacing.move_aside(self.path)):
            logging.getLogger("yolocl").info("the earlier %s is now %s", self.path, moved)
        self.log = Log(self.path, keep)

    def add(self, *records: Mapping[str, Any]) -> None:
        """If it is not open yet, it is opened and nothing is replaced. That suits a camera, which may give no frame."""
        if not self._is_open:
            self.open(keep_earlier=True)
        self._write(b"".join(map(self._encode, records)))

    def rotate(self) -> None:
        """The next record begins a new file, and this one is then moved aside."""
        if self.log and self.can_go_back:
            self.log.close()
            self.log, self._is_open = None, False

    def close(self) -> None:
        with self._held:
            if self.log:
                self.log.close()

    @abstractmethod
    def _encode(self, record: Mapping[str, Any]) -> bytes: ...

    def _write(self, data: bytes) -> None:
        if self.log:
            self.log.append(data)
        else:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


class JsonLines(RecordFile):
    flag, kind = "--json", replacing.RESULTS

    def _encode(self, record: Mapping[str, Any]) -> bytes:
        return _JSON.encode(record).encode() + b"\n"

    def _write(self, data: bytes) -> None:
        if self.log:
            self.log.append(data)
        else:
            print_line(data[:-1].decode())


class CsvRows(RecordFile):
    """A row for each detection of a record."""

    flag, kind = "--csv", replacing.CSV_ROWS

    def __init__(self, target: str, *, tracking: bool = False) -> None:
        super().__init__(target)
        self._more = ["track_id"] if tracking else []

    def open(self, keep: Mark = START, *, keep_earlier: bool = False) -> None:
        super().open(keep, keep_earlier=keep_earlier)
        if keep == START:
            self._write(b",".join([replacing.CSV_HEADER, *map(str.encode, self._more)]) + b"\r\n")

    def _encode(self, record: Mapping[str, Any]) -> bytes:
        text = io.StringIO()
        where = _as_text(record["source"]), record["frame"], record.get("time")
        csv.writer(text).writerows(
            (*where, row["class_id"], _as_text(row["name"]), row["confidence"], *row["xyxy"], *map(row.get, self._more))
            for row in record["detections"]
        )
        return text.getvalue().encode(errors="backslashreplace")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else cell
