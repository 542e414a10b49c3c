"""`yolocl serve` as a process. tests/server has the routes and their limits."""

import re
import socket
import time
from pathlib import Path

import pytest
import requests
from deepstack.core import DeepstackException, DeepstackObject

from tests.support.scenes import write_spotter
from tests.support.videos import posix_only, records_in


@posix_only
def test_a_real_client_and_then_sigterm(yolocl, start, monkeypatch):
    write_spotter()
    monkeypatch.setenv("YOLOCL_API_KEY", "sesame")
    process = start("serve --port 0 --model spotter.weights --model toy.weights --json log")
    line = next(line for line in process.stderr if "http" in line)
    port = int(re.fullmatch(r"serving spotter, toy at http://127\.0\.0\.1:(\d+)/\n", line)[1])
    image = Path("red.png").read_bytes()
    found = DeepstackObject("127.0.0.1", port, "sesame", custom_model="toy").detect(image)
    box = {"x_min": 20, "y_min": 10, "x_max": 60, "y_max": 30}
    assert found == [{"label": "red", "confidence": pytest.approx(0.982, abs=1e-3), **box}]
    assert len(DeepstackObject("127.0.0.1", port, "sesame").detect(image)) == 20
    with pytest.raises(DeepstackException, match="401"):
        DeepstackObject("127.0.0.1", port).detect(image)

    answer = requests.post(f"http://127.0.0.1:{port}/detect?model=toy&api_key=sesame", image, timeout=60).json()
    assert answer == yolocl("detect red.png --weights toy.weights --no-save --json -").records[0] | {"source": "image"}
    assert f"cannot listen on 127.0.0.1, port {port}" in yolocl(f"serve --weights toy.weights --port {port}").err

    with socket.create_connection(("127.0.0.1", port)) as stalled:
        stalled.sendall(b"POST /detect?api_key=sesame HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
        time.sleep(0.1)
        process.terminate()
        assert (process.wait(8), process.stderr.read()) == (130, "interrupted\n")  # sooner than --timeout
    assert [record["model"] for record in records_in("log")] == ["toy", "spotter", "toy"]


@posix_only
def test_thresholds_by_class(yolocl, start):
    process = start("serve --port 0 --weights toy.weights --thresh 0.0001,red=1")
    url = next(line for line in process.stderr if "http" in line).split()[-1]
    image = Path("red.png").read_bytes()
    own = requests.post(f"{url}detect", image, timeout=60).json()["detections"]
    deepstack = requests.post(f"{url}v1/vision/detection", files={"image": image}, timeout=60).json()["predictions"]
    assert [row["name"] for row in own] == [row["label"] for row in deepstack] == ["blue"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--model toy.weights --model toy.weights", 1, "two have one name"),
        ("--model toy.weights --model codes --names toy.names", 2, "are for one model"),
        ("--weights sorter.weights", 1, "no detection head"),
        ("--api-key=", 2, "must not be empty"),
        ("--timeout 0", 2, "above 0"),
    ],
)
def test_mistakes(yolocl, words, status, message):
    outcome = yolocl(f"serve --port 0 {words}")
    assert (outcome.status, message in outcome.err) == (status, True), outcome.err
