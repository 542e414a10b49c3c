"""The few pieces of HTML that the report is made of. Whatever comes from a user goes through `text`."""

from __future__ import annotations

import base64
import html
from collections.abc import Iterable


def text(value: str, longest: int = 60) -> str:
    """Escaped, shortened in the middle, and isolated so that its direction of writing does not spread."""
    if len(value) > longest:
        value = f"{value[: longest // 2]}\N{HORIZONTAL ELLIPSIS}{value[-longest // 2 + 1 :]}"
    # Surrogates stand for the bytes of a file name that is not UTF-8.
    shown = "".join("\ufffd" if letter < " " or "\ud800" <= letter <= "\udfff" else letter for letter in value)
    return f"<bdi>{html.escape(shown)}</bdi>"


def image(data: bytes, media_type: str, description: str) -> str:
    return f'<img alt="{description}" src="data:{media_type};base64,{base64.b64encode(data).decode()}">'


def table(titles: Iterable[str], rows: Iterable[Iterable[object]], total: Iterable[object] = ()) -> str:
    """Cells are HTML, and a row's first is its heading."""

    def row(cells: Iterable[object]) -> str:
        return "<tr>" + "".join(f"<td>{cell}" if place else f"<th>{cell}" for place, cell in enumerate(cells))

    head, body = "".join(f"<th>{title}" for title in titles), "\n".join(map(row, rows))
    foot = f"<tfoot>{row(total)}" if total else ""
    return f'<div class="wide"><table><thead><tr>{head}<tbody>{body}{foot}</table></div>'


def count(number: int, thing: str, plural: str = "") -> str:
    return f"{number:,} {thing if number == 1 else plural or thing + 's'}"
