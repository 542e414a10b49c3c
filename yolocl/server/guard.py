"""What both servers do with every request: check its Host and its key, and answer errors in one form."""

from __future__ import annotations

import base64
import hmac
import ipaddress
import json
import logging
import re
import socket
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib import resources
from typing import Any
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import Message, Receive, Scope, Send

from yolocl.server.hosting import Address
from yolocl.util.progress import timed_note

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]*)?")
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"default-src 'self'; img-src 'self' blob: data:; style-src 'unsafe-inline'"),
    (b"cross-origin-resource-policy", b"same-origin"),  # other sites cannot embed the pictures
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
]


def json_response(fields: Mapping[str, Any], status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """In ASCII, which also holds a name that is not valid Unicode."""
    return Response(json.dumps(fields, allow_nan=False), status, headers, "application/json")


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


def require_key(request: Request, key: str | None, from_form: object = None) -> None:
    """It may be in the query, in X-API-Key, a bearer token, or the password that a browser asks for."""
    if not key:
        return
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    offered = [
        text.encode(errors="replace")
        for text in (from_form, request.query_params.get("api_key"))
        if isinstance(text, str)
    ]
    offered.append(request.headers.get("x-api-key", "").encode("latin-1"))
    with suppress(ValueError):
        basic = scheme.lower() == "basic"
        offered.append(base64.b64decode(token).partition(b":")[2] if basic else token.encode("latin-1"))
    if not any(hmac.compare_digest(candidate, key.encode(errors="surrogateescape")) for candidate in offered):
        cause = "the API key is wrong" if any(offered) else "this server needs its API key, as api_key or X-API-Key"
        raise HTTPException(401, cause, {"WWW-Authenticate": 'Basic realm="yolocl", charset="UTF-8"'})


def page_routes(name: str) -> list[Route]:
    """`/` and its script. A key in the page's address is passed on to the script's."""
    folder = resources.files("yolocl.server")
    page, script = ((folder / f"{name}.{kind}").read_text("utf-8") for kind in ("html", "js"))

    async def send_page(request: Request) -> Response:
        key = request.query_params.get("api_key")
        return HTMLResponse(page.replace('"page.js"', f'"page.js?api_key={quote(key, safe="")}"') if key else page)

    async def send_script(request: Request) -> Response:
        return Response(script, media_type="text/javascript")

    return [Route("/", send_page), Route("/page.js", send_script)]


class Guarded:
    """An ASGI application of `routes` and /healthz. With no `address`, any Host will do.

    A POST below `form_prefix` may have its key in its form, so that route must call `require_key` itself.
    """

    def __init__(
        self,
        routes: Sequence[BaseRoute],
        address: Address | None,
        key: str | None,
        form_prefix: str | None = None,
        problem: Callable[[], str | None] = lambda: None,
    ) -> None:
        async def health(request: Request) -> Response:
            return json_response({"status": "failing"}, 503) if problem() else json_response({"status": "ok"})

        handlers = {HTTPException: _refuse, Exception: _report_fault}
        self._app = Starlette(routes=[*routes, Route("/healthz", health)], exception_handlers=handlers)
        self._app.router.redirect_slashes = False
        self._is_own = lru_cache(16)(lambda header: address is None or is_own_host(header, *address))
        self._key, self._form_prefix = key, form_prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            self._check(request := Request(scope))
        except HTTPException as refusal:
            await (await _refuse(request, refusal))(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive, send_with_headers)

    def _check(self, request: Request) -> None:
        path = request.scope["path"]
        if not self._is_own(",".join(request.headers.getlist("host"))):
            raise HTTPException(403, "unknown host name; use the address, or give the name to --host")
        in_form = request.method == "POST" and self._form_prefix and path.startswith(self._form_prefix)
        if path != "/healthz" and not in_form:
            require_key(request, self._key)


async def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return json_response({"success": False, "error": error.detail}, error.status_code, error.headers)


async def _report_fault(request: Request, error: Exception) -> Response:
    timed_note(f"a request failed: {type(error).__name__}: {error}")
    logging.getLogger("yolocl").debug("".join(traceback.format_exception(error)))
    return json_response({"success": False, "error": "the server failed; its log has the cause"}, 500)
