"""uvicorn's quick HTTP protocol, with the limits that it lacks: on headers, on silence and on connections."""

from __future__ import annotations

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

IDLE_SECONDS = 30  # for which a client may neither ask nor read

_MOST_HEADER_BYTES = 1 << 16


class Connection(HttpToolsProtocol):
    """Beyond `most` of them, the one that has been idle for longest is closed, which is the new one if all are busy."""

    def __init__(self, *arguments: Any, most: int, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._most, self._bytes_without_body, self._idle_since = most, 0, self.loop.time()

    @property
    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_waiting()
        if len(self.connections) > self._most:
            idle = (other for other in self.connections if isinstance(other, Connection) and other._is_idle)
            oldest = min(idle, key=lambda other: (other._idle_since, other is self))
            self.connections.discard(oldest)
            oldest.transport.abort()

    def data_received(self, data: bytes) -> None:
        self._bytes_without_body += len(data)
        try:
            try:
                self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as offer:
                self._decline_upgrade(data[offer.args[0] :])
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.send_400_response("This is not a valid HTTP request.")
        if self._bytes_without_body > _MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The headers are too long.")

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._bytes_without_body = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._bytes_without_body = 0
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._idle_since = self.loop.time()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start_waiting()

    def timeout_keep_alive_handler(self) -> None:
        if self._is_idle or self.flow.write_paused:
            self.transport.abort()

    def _start_waiting(self) -> None:
        """uvicorn does so only after an answer."""
        if self.timeout_keep_alive_task:
            self.timeout_keep_alive_task.cancel()
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 with every request. The parser then skips the body, so it reads all again."""
        start = b"%s %s HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
        headers = b"".join(b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.feed_data(start + headers + b"\r\n" + rest)
