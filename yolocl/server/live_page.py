"""The web page. A viewer asks for each picture when it is ready for one, so a slow viewer only sees fewer."""

from __future__ import annotations

import ipaddress
import json
import logging
import re
import socket
import socketserver
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib import resources

from yolocl.errors import YoloclError
from yolocl.live.feed import Feed

_FILES = {"/": ("page.html", "text/html"), "/page.js": ("page.js", "text/javascript")}
_PICTURE = re.compile(r"/cameras/([0-9]{1,4})\.jpg(?:\?after=([0-9]{1,15})|\?.*)?")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]*)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; style-src 'unsafe-inline'",
    "Cross-Origin-Resource-Policy": "same-origin",  # other sites cannot embed the pictures
    "X-Content-Type-Options": "nosniff",
}
_PICTURE_WAIT_SECONDS = 1.0
_MOST_CONNECTIONS = 256


@contextmanager
def serving(feeds: Sequence[Feed], host: str, port: int) -> Iterator[str]:
    """Serves during the block, and gives the page's address."""
    try:
        server = _Server(feeds, host, port)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise YoloclError(f"cannot listen on {host}, port {port}: {reason}; give another --serve or --host") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            name = socket.gethostname() if server.address.is_unspecified else f"[{host}]" if ":" in host else host
            yield f"http://{name}:{server.server_address[1]}/"
        finally:
            server.shutdown()


def is_own_host(header: str, host: str, loopback: bool) -> bool:
    """A foreign name means that another site has pointed its DNS here. A bare address cannot be abused so."""
    match = _HOST.fullmatch(header.strip().lower())
    if not match:
        return False
    name, machine = (match[1] or match[2]).rstrip("."), socket.gethostname().lower()
    try:
        return ipaddress.ip_address(name).is_loopback or not loopback
    except ValueError:
        return name in ("localhost", host.lower()) or (not loopback and name in (machine, f"{machine}.local"))


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = sys.platform != "win32"  # there it would let two programs share the port
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, feeds: Sequence[Feed], host: str, port: int) -> None:
        self.feeds, self.host = feeds, host
        self.places = threading.Semaphore(_MOST_CONNECTIONS)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.address = ipaddress.ip_address(self.socket.getsockname()[0])

    def handle_error(self, *_: object) -> None:
        logging.getLogger("yolocl").debug(f"a viewer's request failed: {sys.exc_info()[1]!r}")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 30  # seconds for which a viewer may neither ask nor read

    def handle(self) -> None:
        if self.server.places.acquire(blocking=False):
            try:
                super().handle()
            finally:
                self.server.places.release()

    def do_GET(self) -> None:
        server, hosts, path = self.server, self.headers.get_all("Host", []), self.path.partition("?")[0]
        if len(hosts) != 1 or not is_own_host(hosts[0], server.host, server.address.is_loopback):
            self._send(
                b"Unknown host name. Use the address, or give the name to --host.\n", status=HTTPStatus.FORBIDDEN
            )
        elif path in _FILES:
            name, kind = _FILES[path]
            self._send((resources.files("yolocl.server") / name).read_bytes(), kind)
        elif path == "/status.json":
            self._send(json.dumps({"cameras": [_status(feed) for feed in server.feeds]}).encode(), "application/json")
        elif (match := _PICTURE.fullmatch(self.path)) and int(match[1]) < len(server.feeds):
            if result := server.feeds[int(match[1])].result_after(int(match[2] or -1), _PICTURE_WAIT_SECONDS):
                self._send(result.jpeg(), "image/jpeg", frame=result.captured.number)
            else:
                self._send(b"", status=HTTPStatus.NO_CONTENT)
        else:
            self._send(b"No such page.\n", status=HTTPStatus.NOT_FOUND)

    def _send(
        self, body: bytes, kind: str = "text/plain", status: HTTPStatus = HTTPStatus.OK, frame: int | None = None
    ) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), "X-Frame": frame, **_HEADERS}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def _status(feed: Feed) -> dict[str, object]:
    result = feed.result if feed.connected else None
    return {
        "source": feed.camera.label,
        "connected": feed.connected,
        "fps": round(result.fps, 1) if result else 0.0,
        "delay_ms": round(result.delay_ms, 1) if result else None,
        "counts": dict(Counter(result.found.names).most_common()) if result else {},
    }
