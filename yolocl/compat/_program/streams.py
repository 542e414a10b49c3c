"""`-json_port` and `-mjpeg_port`: an endless HTTP/1.0 response for each client, byte for byte in Darknet's form.

Each client has a thread and a short queue. Detection only adds to the queues, so a client that cannot keep up misses
frames, and holds up nobody.
"""

from __future__ import annotations

import ipaddress
import logging
import re
import socket
import socketserver
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from yolocl.errors import YoloclError
from yolocl.media.images import Pixels
from yolocl.util.opencv import opencv

_HEAD = (
    b"HTTP/1.0 200 OK\r\nServer: Mozarella/2.2\r\nAccept-Range: bytes\r\nConnection: close\r\nMax-Age: 0\r\n"
    b"Expires: 0\r\nCache-Control: no-cache, private\r\nPragma: no-cache\r\nContent-Type: %s\r\n\r\n"
)
_FOREIGN_NAME = b"HTTP/1.0 403 Forbidden\r\n\r\nUnknown host name. Use the address, or give the name to --host.\n"
_BUSY = b"HTTP/1.0 503 Service Unavailable\r\n\r\nToo many clients.\n"
_HOST_HEADER = re.compile(rb"(?im)^host:[ \t]*(?:\[([^\]]*)\]|([^:\s]*))")

_LOOPBACK = "127.0.0.1"
_JPEG_QUALITY = 40
_MOST_CLIENTS = 64
_MOST_REQUEST_BYTES = 1 << 16
_REQUEST_SECONDS = 0.5  # a client that sends nothing, such as netcat, is served after this
_STALL_SECONDS = 30.0  # a client that takes longer over one frame is dropped
_FAREWELL_SECONDS = 1.0  # for the clients to get their last frames


class WireFormat(NamedTuple):
    flag: str
    opening: bytes
    separator: bytes
    ending: bytes
    backlog: int  # frames that may wait for one client


JSON = WireFormat("-json_port", _HEAD % b"application/json" + b"[\n", b", \n", b"\n]", 1024)
MJPEG = WireFormat("-mjpeg_port", _HEAD % b"multipart/x-mixed-replace; boundary=mjpegstream", b"", b"", 4)


def mjpeg_part(picture: Pixels) -> bytes:
    cv2 = opencv()
    jpeg = bytes(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1])
    return b"--mjpegstream\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s" % (len(jpeg), jpeg)


class Broadcast(socketserver.ThreadingTCPServer):
    """Listens from its making until `close`. A client gets the frames that are sent after it has connected."""

    allow_reuse_address = sys.platform != "win32"  # there it would let two programs share the port
    daemon_threads = True
    request_queue_size = _MOST_CLIENTS

    def __init__(self, form: WireFormat, host: str, port: int) -> None:
        host = host or _LOOPBACK  # to a socket, no name would mean every interface
        self._form, self._host = form, host
        self._queues: dict[socket.socket, deque[bytes]] = {}
        self._changed, self._ended = threading.Condition(), False
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), socketserver.BaseRequestHandler)
        except (OSError, TypeError) as error:  # the second for a name that cannot be encoded
            reason = getattr(error, "strerror", None) or error
            message = f"cannot listen on {host}, port {port}: {reason}; give another {form.flag} or --host"
            raise YoloclError(message) from error
        address, self.port = self.socket.getsockname()[:2]
        self._on_loopback = ipaddress.ip_address(address).is_loopback
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        logging.getLogger("yolocl").info(f"{form.flag}: http://{f'[{host}]' if ':' in host else host}:{self.port}/")

    @property
    def has_clients(self) -> bool:
        return bool(self._queues)

    def send(self, frame: bytes) -> None:
        """Never waits for a client."""
        with self._changed:
            for queue in self._queues.values():
                queue.append(frame)
            self._changed.notify_all()

    def close(self) -> None:
        self.shutdown()
        with self._changed:
            self._ended = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._queues, _FAREWELL_SECONDS)
            for client in self._queues:
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def finish_request(self, request: object, client_address: object) -> None:
        """Serves one client, in its own thread."""
        assert isinstance(request, socket.socket)
        queue: deque[bytes] = deque(maxlen=self._form.backlog)
        with self._changed:
            if admitted := len(self._queues) < _MOST_CLIENTS:
                self._queues[request] = queue
        try:
            with suppress(OSError):  # the client has gone or stalled
                header = _read_request(request)
                request.settimeout(_STALL_SECONDS)
                refusal = _BUSY if not admitted else None if self._is_own_name(header) else _FOREIGN_NAME
                for piece in [refusal] if refusal else self._response(queue):
                    request.sendall(piece)
        finally:
            with self._changed:
                self._queues.pop(request, None)
                self._changed.notify_all()

    def _response(self, queue: deque[bytes]) -> Iterator[bytes]:
        yield self._form.opening
        separator = b""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: queue or self._ended)
                if not queue:
                    break
                frame = queue.popleft()
            yield separator + frame
            separator = self._form.separator
        yield self._form.ending

    def _is_own_name(self, header: bytes) -> bool:
        """On loopback, a foreign name means that a web site has pointed its DNS here, to watch through the browser."""
        if not self._on_loopback or not (match := _HOST_HEADER.search(header)):
            return True
        name = (match[1] or match[2] or b"").decode("latin-1").lower().rstrip(".")
        with suppress(ValueError):
            return bool(ipaddress.ip_address(name))
        return name in ("", "localhost", self._host.lower())


def _read_request(client: socket.socket) -> bytes:
    """As much of the request's header as comes at once. Darknet answers whatever it says."""
    header, deadline = b"", time.monotonic() + _REQUEST_SECONDS
    with suppress(TimeoutError):
        while not re.search(rb"\n\r?\n", header) and len(header) < _MOST_REQUEST_BYTES:
            client.settimeout(max(deadline - time.monotonic(), 1e-3))
            if not (piece := client.recv(_MOST_REQUEST_BYTES)):
                break
            header += piece
    return header
