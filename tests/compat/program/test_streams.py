"""`-json_port` and `-mjpeg_port`."""

import json
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.videos import wait_until, write_video
from yolocl.compat._program import detector_demo, streams
from yolocl.compat._program.streams import JSON, MJPEG, Broadcast

HEAD = (
    b"HTTP/1.0 200 OK\r\nServer: Mozarella/2.2\r\nAccept-Range: bytes\r\nConnection: close\r\nMax-Age: 0\r\n"
    b"Expires: 0\r\nCache-Control: no-cache, private\r\nPragma: no-cache\r\nContent-Type: "
)
JSON_HEAD = HEAD + b"application/json\r\n\r\n"


def connect(server, request=b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"):
    """A client whose response has begun."""
    client = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    client.sendall(request)
    client.recv(1, socket.MSG_PEEK)
    return client


def read_all(client):
    with client, client.makefile("rb") as file:
        return file.read()


@pytest.fixture
def server():
    with closing(Broadcast(JSON, "", 0)) as server:
        yield server


def test_demo_serves_darknets_bytes(darknet, monkeypatch):
    write_video("clip.avi", 3, 5, lambda number: cv2.imread(("red.png", "grey.png", "blue.png")[number]))
    asked, clients = [], []

    def on_a_free_port(form, host, port):
        server = Broadcast(form, host, 0)
        asked.append((port, server.server_address[0]))
        clients.append(connect(server))
        return server

    monkeypatch.setattr(detector_demo, "Broadcast", on_a_free_port)
    status, out, err = darknet(
        "detector demo TOY clip.avi -dont_show -json_port 8070 -mjpeg_port 8090 -json_file_output o"
    )
    assert (status, asked) == (0, [(8070, "127.0.0.1"), (8090, "127.0.0.1")]) and "-json_port: http://127.0.0.1:" in err
    assert "Objects:\n\n JSON-stream sent. \nred: 98% \n\nFPS:T \t AVG_FPS:T\n MJPEG-stream sent. \n" in out
    text, pictures = map(read_all, clients)
    assert text == JSON_HEAD + Path("o").read_bytes()
    head, *parts = pictures.split(b"--mjpegstream\r\n")
    assert head == HEAD + b"multipart/x-mixed-replace; boundary=mjpegstream\r\n\r\n" and len(parts) == 3
    header, _, jpeg = parts[2].partition(b"\r\n\r\n")
    assert header == b"Content-Type: image/jpeg\r\nContent-Length: %d" % len(jpeg)
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert picture[-1, -1, 0] > 200 and picture.std(axis=(0, 1)).max() > 10  # blue, with a box


@pytest.mark.parametrize("port", [0, -1])
def test_as_in_darknet_these_ports_serve_nothing(darknet, port):
    write_video("clip.avi", 1)
    status, out, err = darknet(f"detector demo TOY clip.avi -dont_show -json_port {port} -mjpeg_port {port}")
    assert (status, "stream sent" in out, err) == (0, False, "")


def test_a_port_in_use_is_an_error_before_any_file_is_written(darknet, server):
    write_video("clip.avi", 1)
    status, _, err = darknet(
        f"detector demo TOY clip.avi -json_port {server.port} --host 127.0.0.1 -json_file_output o"
    )
    assert status == 1 and f"cannot listen on 127.0.0.1, port {server.port}" in err and not Path("o").exists()


def test_each_client_gets_a_whole_array_from_when_it_came(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    early = urllib.request.urlopen(f"http://127.0.0.1:{server.port}/")
    server.send(b"1")
    silent = connect(server, b"")
    server.send(b"2")
    last = connect(server)
    server.close()
    assert json.load(early) == [1, 2]
    assert (read_all(silent), read_all(last)) == (JSON_HEAD + b"[\n2\n]", JSON_HEAD + b"[\n\n]")


def test_stalled_and_vanished_clients_hold_up_nobody():
    frame = bytes(1 << 20)  # 64 of them fill any socket's buffers
    with closing(Broadcast(MJPEG, "", 0)) as server, connect(server) as stalled, connect(server) as steady:
        connect(server).close()
        with steady.makefile("rb") as file:
            assert file.read(len(MJPEG.opening)) == MJPEG.opening
            for _ in range(64):
                server.send(frame)
                assert file.read(len(frame)) == frame
        assert max(map(len, server._queues.values())) == MJPEG.backlog
        server.close()
        assert len(read_all(stalled)) < 60 * len(frame)


def test_a_slow_client_misses_frames_and_still_gets_valid_json():
    with ThreadPoolExecutor() as threads, closing(Broadcast(JSON._replace(backlog=2), "", 0)) as server:
        client = connect(server)
        for number in range(64):
            server.send(b"%d%s" % (number, b" " * (1 << 20)))
        response = threads.submit(read_all, client)
        wait_until(lambda: not any(server._queues.values()))
    numbers = json.loads(response.result().removeprefix(JSON_HEAD))
    assert numbers == sorted(numbers) and numbers[-1] == 63 and len(numbers) < 64


def test_a_stalled_client_is_dropped(server, monkeypatch):
    monkeypatch.setattr(streams, "_STALL_SECONDS", 0.05)
    with connect(server):
        server.send(bytes(64 << 20))
        wait_until(lambda: not server.has_clients)


@pytest.mark.parametrize(("name", "status"), [("LocalHost:80", 200), ("[::1]:80", 200), ("camera.example", 403)])
def test_loopback_answers_only_to_its_own_names(server, name, status):
    with connect(server, f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\n".encode()) as client:
        assert client.recv(12) == b"HTTP/1.0 %d" % status


def test_clients_are_limited(server, monkeypatch):
    monkeypatch.setattr(streams, "_MOST_CLIENTS", 1)
    with connect(server):
        assert read_all(connect(server)).startswith(b"HTTP/1.0 503")
