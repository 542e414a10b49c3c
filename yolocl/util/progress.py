"""A progress bar for work that comes in long, blocking calls."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_QUIET_SECONDS, _TICK_SECONDS = 2.0, 0.5


@contextmanager
def ticking_bar(description: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Gives the call that advances it. On a terminal it appears if the work lasts, and its clock runs between calls."""
    bar = tqdm(total=total, desc=description, unit=unit, delay=_QUIET_SECONDS, miniters=0, leave=False, disable=None)
    finished = threading.Event()

    def tick() -> None:
        while not bar.disable and not finished.wait(_TICK_SECONDS):
            bar.update(0)

    ticker = threading.Thread(target=tick, daemon=True)
    with bar:
        ticker.start()
        try:
            yield bar.update
        finally:
            finished.set()
            ticker.join()
