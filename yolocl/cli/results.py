"""What goes to stdout and to --json: text for people, and JSON Lines for programs."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from yolocl.cli.messages import printable
from yolocl.outputs.records import JsonLines
from yolocl.util.progress import print_line


class Results:
    """A command gives each result in both forms, and this passes on those that were asked for.

    With `from_a_camera`, the JSON file is not touched until there is a record, and an earlier one is then moved aside.
    """

    def __init__(self, json_target: str | None, *, from_a_camera: bool = False) -> None:
        self._json_on_stdout = json_target == "-"
        self._json = None if json_target is None else JsonLines(json_target)
        if self._json and not from_a_camera:
            with ExitStack() as on_failure:
                on_failure.callback(self._json.close)
                self._json.open()
                on_failure.pop_all()

    def __enter__(self) -> Results:
        return self

    def __exit__(self, *_: object) -> None:
        if self._json:
            self._json.close()

    def text(self, *lines: str) -> None:
        if not self._json_on_stdout:
            print_text(*lines)

    def record(self, fields: Mapping[str, object]) -> None:
        if self._json:
            self._json.add(fields)


def print_text(*lines: str) -> None:
    print_line("\n".join(map(printable, lines)))


def table(titles: Sequence[str], rows: Sequence[Sequence[object]], align: str, indent: str = "") -> list[str]:
    """Lines of columns. `align` has < or > for each column."""
    cells = [[printable(str(cell)) for cell in row] for row in (titles, *rows)]
    widths = [max(map(_columns, column)) for column in zip(*cells, strict=True)]

    def pad(cell: str, width: int, side: str) -> str:
        gap = " " * (width - _columns(cell))
        return cell + gap if side == "<" else gap + cell

    return [indent + "  ".join(map(pad, row, widths, align)).rstrip() for row in cells]


def byte_size(count: int) -> str:
    unit, name = next((pair for pair in ((1e9, "GB"), (1e6, "MB")) if count >= pair[0]), (1e3, "kB"))
    return f"{count / unit:.1f} {name}"


def _columns(text: str) -> int:
    """The width on a terminal."""
    if text.isascii():
        return len(text)
    spacing = (letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1 for letter in spacing)
