import json
import os
import queue
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import pytest
from paho.mqtt import client as mqtt

from tests.support.server import serving
from tests.support.videos import posix_only, wait_until
from yolocl.outputs import events
from yolocl.outputs.events import open_events


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(events, "FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(events, "LONGEST_RETRY_SECONDS", 0.05)


@pytest.fixture
def webhook():
    """It answers with `statuses` and then with 200, once `go` is set. `taken` is what got a 200."""

    def answer(handler):
        number = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))["n"]
        assert server.go.wait(60)
        status = server.statuses.pop(0) if server.statuses else 200
        server.taken += [number] * (status == 200)
        handler.send_response(status)
        handler.send_header("Location", "/elsewhere")
        handler.end_headers()

    with serving() as server:
        server.routes["/secret"], server.statuses, server.taken, server.go = answer, [], [], threading.Event()
        yield server
        server.go.set()


def test_events_are_retried_in_order_and_a_refusal_is_counted(webhook, caplog):
    webhook.statuses += [503, 302, 404, 200, 400, 500]
    with open_events(f"{webhook.url}/secret".replace("//", "//me:secret@")) as sink:
        for number in range(4):
            sink.add({"n": number})
        webhook.go.set()
    assert webhook.taken == [0, 2, 3]
    assert {(path, headers["Authorization"]) for path, headers in webhook.requests} == {
        ("/secret", "Basic bWU6c2VjcmV0")
    }
    assert f"1 event was lost on the way to {webhook.url}" in caplog.text
    assert "secret" not in caplog.text


def test_a_stalled_receiver_holds_up_nothing_and_the_oldest_are_lost(webhook, monkeypatch, caplog):
    monkeypatch.setattr(events, "MOST_WAITING", 3)
    with open_events(f"{webhook.url}/secret") as sink:
        sink.add({"n": 0})
        wait_until(lambda: webhook.requests)
        for number in range(1, 10):
            sink.add({"n": number})
        assert "events are being lost" in caplog.text
        webhook.go.set()
    assert (webhook.taken, "6 events were lost" in caplog.text) == ([0, 7, 8, 9], True)


@pytest.mark.parametrize("interrupted", [False, True])
def test_what_is_left_at_the_end_is_counted(webhook, monkeypatch, caplog, interrupted):
    monkeypatch.setattr(events, "PATIENCE_SECONDS", 3600 if interrupted else 0.05)
    with ExitStack() as stack:
        if interrupted:
            stack.enter_context(pytest.raises(KeyboardInterrupt))
        sink = stack.enter_context(open_events(f"{webhook.url}/secret"))
        for number in range(3):
            sink.add({"n": number})
        if interrupted:
            raise KeyboardInterrupt
    assert "3 events were lost" in caplog.text


@posix_only
def test_a_named_pipe_may_get_its_reader_later(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open_events(str(tmp_path / "pipe")) as sink:
        sink.add({"n": 0})
        with (tmp_path / "pipe").open() as pipe:
            assert pipe.readline() == '{"n": 0}\n'


def test_a_real_broker_across_its_restart(tmp_path, caplog):
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin") or pytest.skip(
        "needs mosquitto"
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = f"listener {port} 127.0.0.1\nallow_anonymous true\nuser root\npersistence true\n"
    (tmp_path / "conf").write_text(f"{settings}persistence_location {tmp_path}/\n")
    received = queue.SimpleQueue()

    @contextmanager
    def broker_and_subscriber():
        """The broker keeps the subscription while it is down, so it does not matter who comes back first."""
        with subprocess.Popen([program, "-c", tmp_path / "conf"], stderr=subprocess.PIPE, text=True) as broker:
            subscriber = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "subscriber", clean_session=False)
            try:
                next(line for line in broker.stderr if "running" in line)
                subscriber.on_subscribe = lambda *_: subscribed.set()
                subscriber.on_message = lambda _, __, message: received.put(json.loads(message.payload)["n"])
                subscriber.connect("127.0.0.1", port)
                subscriber.subscribe("site/front door", qos=1)
                subscriber.loop_start()
                assert subscribed.wait(60)
                yield
            finally:
                subscriber.disconnect()
                subscriber.loop_stop()
                broker.terminate()

    def next_new(seen):
        while (number := received.get(timeout=60)) in seen:  # QoS 1 may repeat one
            pass
        return number

    subscribed = threading.Event()
    with open_events(f"mqtt://127.0.0.1:{port}/site/front%20door") as sink:
        with broker_and_subscriber():
            sink.add({"n": 0})
            assert next_new([]) == 0
        for number in range(1, 5):
            sink.add({"n": number})
        wait_until(lambda: "events wait" in caplog.text)
        with broker_and_subscriber():
            assert [next_new(range(number)) for number in range(1, 5)] == [1, 2, 3, 4]
            wait_until(sink._is_idle)
    assert (sink.lost, "takes events again" in caplog.text) == (0, True)
