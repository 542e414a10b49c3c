"""Progress bars, and lines of output that keep clear of them."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from tqdm import tqdm

_QUIET_SECONDS, _TICK_SECONDS = 2.0, 0.5


def progress_bar(**settings: Any) -> tqdm[NoReturn]:
    """On a terminal, unless yolocl's notes are turned off."""
    return tqdm(leave=False, **{"disable": logging.getLogger("yolocl").disabled or None, **settings})


def print_line(text: str) -> None:
    """To stdout, at once."""
    tqdm.write(text + "\n", file=sys.stdout, end="")
    sys.stdout.flush()


def timed_note(message: str) -> None:
    """For a run that nobody watches. It has a logger of its own, which --quiet does not turn off."""
    logging.getLogger("yolocl.unattended").warning(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}")


@contextmanager
def ticking_bar(description: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Gives the call that advances it. On a terminal it appears if the work lasts, and its clock runs between calls."""
    bar = progress_bar(total=total, desc=description, unit=unit, delay=_QUIET_SECONDS, miniters=0)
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
