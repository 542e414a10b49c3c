"""Files that grow by a whole record at a time."""

from __future__ import annotations

import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Mark(NamedTuple):
    """A place in a log: the number of bytes before it, and their CRC-32."""

    size: int
    crc: int

    def after(self, data: bytes) -> Mark:
        return Mark(self.size + len(data), zlib.crc32(data, self.crc))


START = Mark(0, 0)


class Log:
    def __init__(self, path: Path, keep: Mark = START) -> None:
        """Whatever follows `keep` is cut off."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.end = path, keep
        self._file = path.open("r+b" if keep.size else "wb", buffering=0)
        if keep.size:
            self._file.truncate(self._file.seek(keep.size))

    def append(self, record: bytes) -> None:
        """On an OSError, such as a full disk, the file is as it was."""
        written = 0
        try:
            while written < len(record):
                written += self._file.write(record[written:])
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(self._file.seek(self.end.size))
            error.filename = str(self.path)
            raise
        self.end = self.end.after(record)

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
