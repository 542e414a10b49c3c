"""PoCL aborts the process if it cannot get the memory behind a buffer, so that is tried first."""

from __future__ import annotations

import mmap

_WORTH_TRYING = 1 << 20  # bytes
_HEADROOM = 256 << 20  # for the driver's compiler, which aborts too


def check_host_memory(size: int) -> None:
    """Raises MemoryError if so much cannot be had, as under `ulimit -v`. No page is touched."""
    if size >= _WORTH_TRYING:
        try:
            mmap.mmap(-1, size + _HEADROOM, access=mmap.ACCESS_COPY).close()
        except OSError as error:
            raise MemoryError from error
