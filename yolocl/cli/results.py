"""What goes to stdout and to --json: text for people, and JSON Lines for programs."""

from __future__ import annotations

import json
import math
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from tqdm import tqdm

from yolocl.cli.messages import printable
from yolocl.errors import InputError
from yolocl.outputs.logs import START, Log, Mark, starts_with


class Results:
    """A command gives each result in both forms, and this passes on those that were asked for."""

    def __init__(self, json_target: str | None, keep: Mark = START) -> None:
        check_json_target(json_target)
        self._json_on_stdout = json_target == "-"
        self.log = None if json_target in (None, "-") else Log(Path(json_target), keep)

    def __enter__(self) -> Results:
        return self

    def __exit__(self, *_: object) -> None:
        if self.log:
            self.log.close()

    def text(self, *lines: str) -> None:
        if not self._json_on_stdout:
            _print("\n".join(map(printable, lines)))

    def record(self, fields: Mapping[str, object]) -> None:
        line = json.dumps(fields, allow_nan=False)
        if self._json_on_stdout:
            _print(line)
        elif self.log:
            self.log.append(f"{line}\n".encode())


def check_json_target(target: str | None) -> None:
    """Only earlier results are replaced, and so never an input: `detect --json a.jpg b.jpg` is an easy slip."""
    if target not in (None, "-") and not starts_with(Path(target), b'{"'):
        raise InputError(f"--json would overwrite {target}, which is not JSON Lines; give another name, or -")


def rounded(value: float, digits: int) -> float | None:
    """For JSON, which has no NaN or infinity."""
    return round(float(value), digits) if math.isfinite(value) else None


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


def _print(text: str) -> None:
    tqdm.write(text + "\n", file=sys.stdout, end="")
    sys.stdout.flush()
