"""`--segment`: the stretches of time that each get files of their own."""

from __future__ import annotations


class Segments:
    """They start at the first moment that is asked about, and are the same for all cameras and logs."""

    def __init__(self, minutes: float | None) -> None:
        self.seconds = minutes and 60 * minutes
        self._start: float | None = None

    def number(self, clock: float) -> int:
        """`clock` is of time.monotonic."""
        if self._start is None:
            self._start = clock
        return max(0, int((clock - self._start) / self.seconds)) if self.seconds else 0
