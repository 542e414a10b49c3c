"""What an event can be sent to: a webhook, an MQTT broker, or a pipe."""

from __future__ import annotations

import sys
import threading
from pathlib import Path
from typing import Any, BinaryIO, Protocol
from urllib.parse import SplitResult, unquote, urlsplit

from yolocl.errors import InputError, YoloclError

_SCHEMES = ("http", "https", "mqtt", "mqtts")
_ANSWER_SECONDS = 5.0
_BAD_EVENT = (400, 413, 415, 422)  # any other status may be mended at the receiver's end


class RefusedError(Exception):
    """The receiver will never take this event."""


class Receiver(Protocol):
    label: str  # without secrets

    def send(self, event: bytes) -> None:
        """Returns once it has been taken. A ConnectionError means that it is worth trying again."""

    def close(self) -> None: ...


def receiver_at(address: str) -> Receiver:
    try:
        parts = urlsplit(address)
        usable = parts.scheme in _SCHEMES and parts.hostname and parts.hostname.encode("idna") and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("--events: an address must be like http://HOST/PATH or mqtt://HOST/TOPIC, or https or mqtts")
    return Webhook(parts) if parts.scheme.startswith("http") else Broker(parts)


def _host_only(parts: SplitResult) -> str:
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


class Webhook:
    def __init__(self, parts: SplitResult) -> None:
        self._url, self.label = parts.geturl(), _host_only(parts)  # a webhook's path is often its secret

    def send(self, event: bytes) -> None:
        from yolocl.util import web

        try:
            web.post_json(self._url, event)
        except web.FAILURES as error:
            kind = RefusedError if getattr(error, "code", None) in _BAD_EVENT else ConnectionError
            raise kind(web.describe_failure(error)) from error

    def close(self) -> None:
        pass


class Broker:
    """Publishes with QoS 1, one event at a time. The queue does the retrying, so that only it holds events."""

    def __init__(self, parts: SplitResult) -> None:
        self._parts, self._topic = parts, unquote(parts.path[1:])
        self.label = f"{_host_only(parts)}/{self._topic}"
        if not self._topic or set("#+\0") & set(self._topic) or parts.fragment:
            raise InputError("--events: an MQTT address must be like mqtt://HOST/TOPIC, with no + or # in the topic")
        try:
            from paho.mqtt import client
        except ImportError as error:
            raise YoloclError(
                '--events: MQTT needs an extra: in yolocl\'s folder, run `pip install ".[mqtt]"`'
            ) from error
        self._mqtt: Any = client
        self._client: Any = None

    def send(self, event: bytes) -> None:
        try:
            if not (self._client and self._client.is_connected()):
                self._connect()
            message = self._client.publish(self._topic, event, qos=1)
            message.wait_for_publish(_ANSWER_SECONDS)
            if not message.is_published():
                raise TimeoutError(f"no answer for {_ANSWER_SECONDS:g} s")
        except (OSError, RuntimeError) as error:
            self.close()
            raise ConnectionError(getattr(error, "strerror", None) or str(error)) from error

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.disconnect()
            client.loop_stop()

    def _connect(self) -> None:
        from yolocl.util.web import tls_context

        self.close()
        parts, answered, reasons = self._parts, threading.Event(), []

        def on_connect(client: object, data: object, flags: object, reason: Any, properties: object) -> None:
            reasons.append(reason)
            answered.set()

        self._client = client = self._mqtt.Client(self._mqtt.CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.on_connect = on_connect
        if parts.username:
            client.username_pw_set(unquote(parts.username), unquote(parts.password or ""))
        if parts.scheme == "mqtts":
            client.tls_set_context(tls_context())
        client.connect(parts.hostname, parts.port or (8883 if parts.scheme == "mqtts" else 1883))
        client.loop_start()
        if not answered.wait(_ANSWER_SECONDS):
            raise TimeoutError(f"no answer for {_ANSWER_SECONDS:g} s")
        if reasons[0].is_failure:
            raise ConnectionError(f"the broker says: {reasons[0]}")


class Stream:
    """A named pipe or a device, or with no path stdout."""

    def __init__(self, path: Path | None) -> None:
        self._path, self.label = path, str(path or "stdout")
        # Below its buffer: Python cannot exit while a thread that waits for the reader holds that buffer's lock.
        self._file: BinaryIO | None = None if path else getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)

    def send(self, event: bytes) -> None:
        if self._file is None:
            assert self._path
            self._file = self._path.open("wb", buffering=0)  # a pipe opens once it has a reader
        line = event + b"\n"
        try:
            while line:
                line = line[self._file.write(line) :]
        except BrokenPipeError as error:
            if self._path is None:
                raise
            self.close()
            raise ConnectionError("its reader has gone") from error

    def close(self) -> None:
        if self._path and self._file:
            self._file.close()
            self._file = None
