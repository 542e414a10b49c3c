"""Opening web addresses, with a time-out and without showing the passwords that they may hold."""

from __future__ import annotations

import base64
import http.client
import os
import re
import ssl
import threading
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from concurrent.futures import Future, wait

TIMEOUT_SECONDS = 20.0  # of silence from the server
FAILURES = (OSError, http.client.HTTPException, ValueError)  # what opening or reading an address can raise

_CREDENTIALS = re.compile(r"(?<=://)[^/?#]*@")


class NoAnswerError(OSError):
    """The host, or the way to it, is silent."""


def without_credentials(url: str) -> str:
    return _CREDENTIALS.sub("", url, count=1)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def open_url(url: str, headers: Mapping[str, str] | None = None) -> http.client.HTTPResponse:
    response: http.client.HTTPResponse = urllib.request.urlopen(
        _request(url, headers), timeout=TIMEOUT_SECONDS, context=tls_context()
    )
    return response


def post_json(url: str, body: bytes) -> None:
    """A redirect is a failure, since urllib would follow it without the body."""
    request = _request(url, {"Content-Type": "application/json"})
    opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=tls_context()))
    opener.open(request, body, TIMEOUT_SECONDS).close()


def _request(url: str, headers: Mapping[str, str] | None) -> urllib.request.Request:
    parts = urllib.parse.urlsplit(without_credentials(url))
    if parts.scheme not in ("http", "https"):
        raise ValueError("the address must start with http:// or https://")
    path, query = (urllib.parse.quote(text, safe="%/:=&?~+!$,;'@()*[]") for text in (parts.path, parts.query))
    address = parts._replace(path=path, query=query).geturl()
    request = urllib.request.Request(address, headers={"User-Agent": "yolocl", **(headers or {})})
    if credentials := _CREDENTIALS.search(url):
        token = base64.b64encode(urllib.parse.unquote_to_bytes(credentials[0][:-1])).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    return request


def tls_context() -> ssl.SSLContext:
    """It trusts the system's certificates, which python.org's Python on macOS does not do by itself."""
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if os.environ.keys() & {"SSL_CERT_FILE", "SSL_CERT_DIR"}:  # outside Linux, truststore passes them over
        context.set_default_verify_paths()
    return context


def open_url_within(seconds: float, url: str, headers: Mapping[str, str] | None = None) -> http.client.HTTPResponse:
    """A socket's time-out does not cover the look-up of a name, and starts again for each of a host's addresses."""
    answer: Future[http.client.HTTPResponse] = Future()

    def ask() -> None:
        try:
            answer.set_result(open_url(url, headers))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    if not wait([answer], seconds).done:
        answer.add_done_callback(lambda late: None if late.exception() else late.result().close())
        raise NoAnswerError(f"no answer for {seconds:g} s")
    return answer.result()


def describe_failure(error: BaseException) -> str:
    """One of `FAILURES`, in a few words."""
    if isinstance(error, urllib.error.HTTPError):
        return f"HTTP {error.code} {error.reason}"
    if isinstance(error, urllib.error.URLError):
        return describe_failure(error.reason) if isinstance(error.reason, BaseException) else str(error.reason)
    if isinstance(error, TimeoutError):
        return f"no answer for {TIMEOUT_SECONDS:g} s"
    if isinstance(error, http.client.IncompleteRead):
        return "the connection closed early"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
