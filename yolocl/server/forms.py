"""The fields of a form that is already in memory. Starlette's own reader is slower, and spools large files to disk."""

from __future__ import annotations

from urllib.parse import parse_qsl

from python_multipart.multipart import MultipartParser, parse_options_header

_MOST_PARTS = 32

Form = dict[str, str | bytes]  # a file is bytes


def parse_form(content_type: str, body: bytes) -> Form:
    """Raises ValueError if it is malformed. A body that is no form has no fields."""
    kind, options = parse_options_header(content_type)
    if kind == b"application/x-www-form-urlencoded":
        return dict(parse_qsl(body.decode(errors="replace"), max_num_fields=_MOST_PARTS))
    if kind != b"multipart/form-data":
        return {}
    if b"boundary" not in options:
        raise ValueError("its Content-Type has no boundary")
    parts = _Parts()
    parser = MultipartParser(
        options[b"boundary"],
        {
            "on_header_field": parts.on_header_field,
            "on_header_value": parts.on_header_value,
            "on_part_data": parts.on_part_data,
            "on_part_end": parts.on_part_end,
        },
    )
    parser.write(body)
    return parts.form


class _Parts:
    """The parser is given the whole body at once, so each header comes in one piece."""

    def __init__(self) -> None:
        self.form: Form = {}
        self._count, self._header, self._disposition = 0, b"", b""
        self._pieces: list[bytes] = []

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header = data[start:end].lower()

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        if self._header == b"content-disposition":
            self._disposition = data[start:end]

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._pieces.append(data[start:end])

    def on_part_end(self) -> None:
        options, content = parse_options_header(self._disposition)[1], b"".join(self._pieces)
        self._count, self._disposition, self._pieces = self._count + 1, b"", []
        if self._count > _MOST_PARTS:
            raise ValueError(f"it has more than {_MOST_PARTS} parts")
        if b"name" not in options:
            raise ValueError("a part has no name")
        name = options[b"name"].decode(errors="replace")
        self.form[name] = content if b"filename" in options else content.decode(errors="replace")
