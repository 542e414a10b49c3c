"""Ctrl-C, and the SIGTERM of a service manager, stop a command between records and never within one."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 3.0  # after a signal, others are ignored for this long, while files are closed


class Interrupts:
    """Within its `with` block, both signals raise KeyboardInterrupt."""

    def __enter__(self) -> Interrupts:
        self._deferring = False
        self._first_signal: float | None = None
        in_main_thread = threading.current_thread() is threading.main_thread()
        signals = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        self._earlier = {number: signal.signal(number, self._handle) for number in signals}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """A signal waits for the end of this block. A much later one does not, in case the block is stuck."""
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        if self._first_signal is not None:
            raise KeyboardInterrupt

    def _handle(self, *_: object) -> None:
        if self._first_signal is None:
            self._first_signal = time.monotonic()
            if not self._deferring:
                raise KeyboardInterrupt
        elif time.monotonic() - self._first_signal > _PATIENCE_SECONDS:
            raise KeyboardInterrupt
