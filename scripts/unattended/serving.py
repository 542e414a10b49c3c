"""What `serve` adds to the model's own time, and to its memory. The clients share the machine's cores."""

from __future__ import annotations

import http.client
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import yolocl
from unattended.processes import resident_megabytes, running
from yolocl.media.images import as_frame, encode_image, scale_frame
from yolocl.util.paths import data_folder

_CLIENTS, _PICTURES, _ROUNDS = 16, 96, 5
_DEEPSTACK = "/v1/vision/detection"
_FORM = b'--b\r\nContent-Disposition: form-data; name="image"; filename="image"\r\n\r\n%s\r\n--b--\r\n'


def latency() -> str:
    """The ways take turns on each picture, in a rotating order. Frigate opens a connection for each request."""
    with _server() as (_, port), yolocl.load() as model, closing(http.client.HTTPConnection("127.0.0.1", port)) as kept:

        def as_frigate(jpeg: bytes) -> None:
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                _post(connection, _DEEPSTACK, jpeg)

        ways: dict[str, Callable[[bytes], object]] = {
            "decoding and detect": model.detect,
            "/detect": partial(_post, kept, "/detect"),
            _DEEPSTACK: partial(_post, kept, _DEEPSTACK),
            "the same, on a new connection": as_frigate,
        }
        times: dict[str, list[float]] = {way: [] for way in ways}
        for number, jpeg in enumerate(_pictures()):
            for way in (2 * list(ways))[number % len(ways) :][: len(ways)]:
                start = time.perf_counter()
                ways[way](jpeg)
                times[way].append(1000 * (time.perf_counter() - start))
    own = times["decoding and detect"]
    extra = {way: statistics.median(a - b for a, b in zip(taken, own, strict=True)) for way, taken in times.items()}
    return "\n".join(f"{way}: {statistics.median(taken):.2f} ms, {extra[way]:+.2f} ms" for way, taken in times.items())


def rate() -> str:
    """`predict` on a folder is `detect`'s own pipeline, without the start of a process. Every answer is compared."""
    pictures, own, served, alike = _pictures()[: 3 * _CLIENTS], [], [], 0
    with _server() as (_, port), yolocl.load() as model, tempfile.TemporaryDirectory() as folder:
        for number, jpeg in enumerate(pictures):
            Path(folder, f"{number:04}.jpg").write_bytes(jpeg)
        model.detect(pictures[0])
        for _ in range(_ROUNDS):
            start = time.perf_counter()
            results = [found.to_dict() for found in model.predict(folder)]
            middle = time.perf_counter()
            answers = _ask_all(port, "/detect", pictures)
            served.append(len(pictures) / (time.perf_counter() - middle))
            own.append(len(pictures) / (middle - start))
            alike += sum(one["detections"] == other["detections"] for one, other in zip(answers, results, strict=True))
    ratios = sorted(a / b for a, b in zip(served, own, strict=True))
    return (
        f"folder {statistics.median(own):.1f}/s, serve {statistics.median(served):.1f}/s: "
        f"{statistics.median(ratios):.0%}, from {ratios[0]:.0%} to {ratios[-1]:.0%}; "
        f"{alike} of {_ROUNDS * len(pictures)} answers alike"
    )


def memory(count: int) -> str:
    """With a small network, since a leak would be the server's. The routes take turns."""
    pictures, sizes = _pictures(), []
    with _server("--model", "codes", "--size", "32", "--threads", "1", "--timeout", "600") as (process, port):
        for part in range(10):
            bodies = [pictures[number % len(pictures)] for number in range(count // 10)]
            _ask_all(port, "/detect" if part % 2 else _DEEPSTACK, bodies)
            sizes.append(resident_megabytes(process.pid))
    return f"MB after each {count // 10} requests: {' '.join(sizes)}"


def _pictures() -> list[bytes]:
    """Different JPEGs of 320x320."""
    photos = [as_frame(data_folder("samples") / f"{name}.jpg", 3) for name in ("astronaut", "cat", "coffee")]
    return [encode_image(scale_frame(photos[n % 3][n // 3 :, n // 3 :], 320, 320), ".jpg") for n in range(_PICTURES)]


@contextmanager
def _server(*words: str) -> Iterator[tuple[subprocess.Popen[str], int]]:
    with running("serve", "--port", 0, *words, stderr=subprocess.PIPE) as process:
        assert process.stderr
        said = ""
        for line in process.stderr:
            if address := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                yield process, int(address[1])
                return
            said += line
        raise SystemExit(said)


def _ask_all(port: int, route: str, pictures: Sequence[bytes]) -> list[Any]:
    def client(number: int) -> list[Any]:
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            return [_post(connection, route, jpeg) for jpeg in pictures[number::_CLIENTS]]

    with ThreadPoolExecutor(_CLIENTS) as clients:
        answers = list(clients.map(client, range(_CLIENTS)))
    return [answers[number % _CLIENTS][number // _CLIENTS] for number in range(len(pictures))]


def _post(connection: http.client.HTTPConnection, route: str, jpeg: bytes) -> Any:
    if route == "/detect":
        connection.request("POST", route, jpeg)
    else:
        connection.request("POST", route, _FORM % jpeg, {"Content-Type": "multipart/form-data; boundary=b"})
    response = connection.getresponse()
    answer = json.load(response)
    if response.status != 200:
        raise SystemExit(f"error: {answer}")
    return answer
