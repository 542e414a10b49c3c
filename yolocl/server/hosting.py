"""Runs a set of routes on uvicorn, in a thread."""

from __future__ import annotations

import ipaddress
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import uvicorn
from starlette.types import ASGIApp

from yolocl.errors import YoloclError
from yolocl.server.connection import IDLE_SECONDS, Connection

_BACKLOG = 1024


class Address(NamedTuple):
    host: str  # as it was given
    loopback: bool


@contextmanager
def hosting(
    make_app: Callable[[Address], ASGIApp],
    host: str,
    port: int,
    port_flag: str,
    grace: float = 0.5,
    connections: int = 256,
) -> Iterator[str]:
    """Serves during the block, and gives the address to browse to. At its end, requests get `grace` seconds."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise YoloclError(
            f"cannot listen on {host}, port {port}: {reason}; give another {port_flag} or --host"
        ) from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets of its own
        bound, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        config = uvicorn.Config(
            make_app(Address(host, address.is_loopback)),
            http=partial(Connection, most=connections),  # type: ignore[arg-type]
            timeout_keep_alive=IDLE_SECONDS,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            access_log=False,  # it would show keys
            log_config=None,
            log_level=logging.CRITICAL,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=grace,  # type: ignore[arg-type]
        )
        config.load()
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            name = socket.gethostname() if address.is_unspecified else f"[{host}]" if ":" in host else host
            yield f"http://{name}:{port}/"
        finally:
            server.should_exit = True
            thread.join(grace + 0.4)
