"""What goes to stderr: notes, warnings and errors, each on lines of its own, clear of any progress bar."""

from __future__ import annotations

import logging
import sys
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from yolocl.errors import YoloclWarning

_TEXT_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    """With escapes for the characters that a terminal would obey rather than show."""
    if text.isprintable():
        return text
    return "".join(letter.encode("unicode_escape").decode() if _is_control(letter) else letter for letter in text)


def _is_control(letter: str) -> bool:
    category = unicodedata.category(letter)
    return category in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(letter) in _TEXT_DIRECTION_CONTROLS


def note(message: str) -> None:
    tqdm.write("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def report_error(message: object) -> None:
    note(f"error: {message}")


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def messages_on_stderr(debug: bool) -> Iterator[None]:
    """Shows yolocl's log, and each different warning once."""
    shown: set[str] = set()

    def show_warning(message: object, *_: object, **__: object) -> None:
        text = " ".join(str(message).split("\n"))
        if text not in shown:
            shown.add(text)
            note(f"warning: {text}")

    log, handler = logging.getLogger("yolocl"), _NoteHandler()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.DEBUG if debug else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", YoloclWarning)
            warnings.showwarning = show_warning
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.disabled = False  # --quiet sets it
