import asyncio
import socket
from contextlib import ExitStack

import pytest
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from tests.support.videos import wait_until
from yolocl.server import hosting
from yolocl.server.guard import Guarded

POST = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n%s\r\n"


@pytest.fixture
def serve():
    ended = []

    async def echo(request):
        return Response(b"<%s>" % await request.body())

    async def flood(request):
        async def parts():
            try:
                while True:
                    yield bytes(1 << 20)
                    await asyncio.sleep(0)
            finally:
                ended.append(True)

        return StreamingResponse(parts())

    routes = [Route("/", echo, methods=["POST"]), Route("/flood", flood)]
    with ExitStack() as stack:

        def serve(**limits):
            served = hosting.hosting(lambda at: Guarded(routes, at, None), "127.0.0.1", 0, "--port", 0, **limits)
            port = int(stack.enter_context(served).rpartition(":")[2][:-1])

            def connect(data=b""):
                client = stack.enter_context(socket.create_connection(("127.0.0.1", port), 20))
                client.sendall(data)
                return client

            connect.ended = ended
            return connect

        yield serve


def read_until(client, end):
    data = b""
    while end not in data:
        more = client.recv(1000)
        assert more, data
        data += more
    return data


def is_closed(client):
    try:
        return client.recv(1) == b""
    except ConnectionError:
        return True


def test_headers_have_a_limit(serve):
    assert serve()(b"GET / HTTP/1.1\r\nCookie: " + b"a" * 66_000).recv(1000).startswith(b"HTTP/1.1 400")


def test_two_host_headers_are_refused(serve):
    assert serve()(POST % b"Host: other\r\n" + b"body").recv(1000).startswith(b"HTTP/1.1 403")


def test_an_offer_of_http2_keeps_its_body(serve):
    offer = POST % b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
    client = serve()(offer + b"body")
    assert read_until(client, b">").endswith(b"<body>")
    client.sendall(offer + b"mo")
    client.sendall(b"re")
    assert read_until(client, b">").endswith(b"<more>")


def test_an_idle_connection_makes_room_and_a_busy_one_stays(serve):
    connect = serve(connections=2)
    busy = connect(POST % b"Expect: 100-continue\r\n")
    read_until(busy, b"Continue")
    idle, new = connect(), connect(POST % b"Expect: 100-continue\r\n")
    read_until(new, b"Continue")
    assert is_closed(idle) and is_closed(connect())
    busy.sendall(b"body")
    assert read_until(busy, b">").endswith(b"<body>")


def test_a_client_that_neither_asks_nor_reads_is_dropped(serve, monkeypatch):
    monkeypatch.setattr(hosting, "IDLE_SECONDS", 0.3)
    connect = serve()
    busy = connect(POST % b"")
    connect(b"GET /flood HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert all(map(is_closed, [connect(), connect(b"GET / HT")]))
    wait_until(lambda: connect.ended)
    busy.sendall(b"body")
    assert read_until(busy, b">").endswith(b"<body>")
