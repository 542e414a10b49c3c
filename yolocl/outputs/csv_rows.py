"""`--csv`: a row for each detection."""

from __future__ import annotations

import csv
import io
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from yolocl.errors import InputError
from yolocl.outputs.logs import START, Log, Mark, starts_with

_HEADER = b"source,frame,time,class_id,name,confidence,left,top,right,bottom\r\n"


class CsvRows:
    def __init__(self, target: str, keep: Mark = START) -> None:
        check_csv_target(target)
        self.log = None if target == "-" else Log(Path(target), keep)
        if keep == START:
            self._write(_HEADER)

    def add(self, record: Mapping[str, Any]) -> None:
        """The rows of one JSON record."""
        text = io.StringIO()
        where = _as_text(record["source"]), record["frame"], record.get("time")
        csv.writer(text).writerows(
            (*where, row["class_id"], _as_text(row["name"]), row["confidence"], *row["xyxy"])
            for row in record["detections"]
        )
        self._write(text.getvalue().encode(errors="backslashreplace"))

    def close(self) -> None:
        if self.log:
            self.log.close()

    def _write(self, data: bytes) -> None:
        if self.log:
            self.log.append(data)
        else:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


def check_csv_target(target: str | None) -> None:
    if target not in (None, "-") and not starts_with(Path(target), _HEADER):
        raise InputError(f"--csv would overwrite {target}, which yolocl did not write; give another name, or -")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else cell
