import dataclasses
import errno
import hashlib
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import filelock
import pytest

from tests.support.server import serving
from tests.support.videos import posix_only, wait_until
from yolocl.errors import ModelError, YoloclWarning
from yolocl.util import web
from yolocl.util.paths import data_folder
from yolocl.zoo import download
from yolocl.zoo.download import download_weights
from yolocl.zoo.manifest import ZooModel

DATA = random.Random(0).randbytes(100_000)
FIRST, SECOND = "/first/toy.weights", "/second/toy.weights"


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture
def model(server, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("YOLOCL_MIRROR", raising=False)
    sources = (f"{server.url}/first/", f"{server.url}/second/")
    return ZooModel("toy", "coco", sources, len(DATA), f"sha256:{hashlib.sha256(DATA).hexdigest()}", True)


def place(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)


def ranges(server):
    return [headers["Range"] for _, headers in server.requests]


def test_downloads_once(model, server, tmp_path):
    server.routes[FIRST] = DATA
    assert download_weights(model) == download_weights(model) == tmp_path / "models" / "toy.weights"
    assert model.weights.read_bytes() == DATA
    assert len(server.requests) == 1


def test_sha1(model, server):
    server.routes[FIRST] = DATA
    assert download_weights(dataclasses.replace(model, checksum=f"sha1:{hashlib.sha1(DATA).hexdigest()}")).exists()


FAULTS = {
    "HTTP 404": None,
    "an HTML page": lambda handler: handler.send_file(b"<html>", content_type="text/html"),
    "it has 100,001 bytes, not 100,000": DATA + b"!",
    "checksum does not match": DATA[::-1],
    "closed early": lambda handler: handler.send_file(DATA, stop_after=0),
    "no answer for 0.5 s": lambda handler: time.sleep(2),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_source_is_explained_and_the_next_is_tried(model, server, monkeypatch, message):
    monkeypatch.setattr(web, "TIMEOUT_SECONDS", 0.5)
    server.routes[FIRST] = FAULTS[message]
    with pytest.raises(ModelError, match=f"{FIRST}: [^;]*{message}.*\n.*YOLOCL_MIRROR"):
        download_weights(model)
    assert not model.weights.exists()
    server.routes[SECOND] = DATA
    assert download_weights(model).read_bytes() == DATA


def test_a_silent_host_is_soon_given_up_unless_one_is_patient(model, server, monkeypatch):
    monkeypatch.setattr(download, "FIRST_ANSWER_SECONDS", 0.2)
    server.routes[FIRST] = server.routes[SECOND] = lambda handler: time.sleep(1) or handler.send_file(DATA)
    with pytest.raises(ModelError, match=r"no answer for 0\.2 s\n.*--model codes.*works offline") as failure:
        download_weights(model)
    assert str(model.weights) in str(failure.value)
    assert SECOND not in str(failure.value)
    assert download_weights(model, patient=True).read_bytes() == DATA


def test_bundled_weights_are_never_downloaded(model, server, monkeypatch):
    monkeypatch.setenv("YOLOCL_MIRROR", server.url)
    with pytest.raises(ModelError, match="install yolocl again"):
        download_weights(dataclasses.replace(model, sources=()))
    assert server.requests == []


def test_a_dropped_connection_resumes(model, server):
    server.routes[FIRST] = lambda handler: handler.send_file(DATA, stop_after=40_000)
    assert download_weights(model).read_bytes() == DATA
    assert ranges(server) == [None, "bytes=40000-", "bytes=80000-"]


def test_an_earlier_run_is_resumed(model, server):
    place(model.weights.with_suffix(".part"), DATA[:123])
    server.routes[FIRST] = DATA
    assert download_weights(model).read_bytes() == DATA
    assert ranges(server) == ["bytes=123-"]
    assert not model.weights.with_suffix(".part").exists()


@pytest.mark.parametrize("earlier", [DATA[:123], b"spoilt", DATA + b"too long"], ids=["good", "spoilt", "long"])
@pytest.mark.parametrize("honours_ranges", [True, False])
def test_any_earlier_part_ends_in_the_right_file(model, server, earlier, honours_ranges):
    place(model.weights.with_suffix(".part"), earlier)
    server.routes[FIRST] = lambda handler: handler.send_file(DATA, ranges=honours_ranges)
    assert download_weights(model).read_bytes() == DATA


def test_an_endless_body_stops_at_the_size(model, server):
    def endless(handler):
        handler.send_response(200)
        handler.end_headers()
        while True:
            handler.wfile.write(DATA[::-1])

    server.routes[FIRST] = endless
    with pytest.raises(ModelError, match="checksum"):
        download_weights(model)


def test_a_damaged_file_is_replaced(model, server):
    place(model.weights, DATA[::-1])
    server.routes[FIRST] = DATA
    with pytest.warns(YoloclWarning, match="wrong size or checksum"):
        assert download_weights(model).read_bytes() == DATA


def test_the_mirror_replaces_every_source_and_its_password_stays_hidden(model, server, monkeypatch, caplog):
    server.routes[FIRST] = DATA
    monkeypatch.setenv("YOLOCL_MIRROR", server.url.replace("//", "//me:secret@") + "/mirror")
    with caplog.at_level("INFO", "yolocl"), pytest.raises(ModelError) as failure:
        download_weights(model)
    ((path, headers),) = server.requests
    assert (path, headers["Authorization"]) == ("/mirror/toy.weights", "Basic bWU6c2VjcmV0")
    assert "/mirror/" in caplog.text
    assert "secret" not in caplog.text + str(failure.value)


def test_a_home_that_cannot_be_written(model, tmp_path):
    (tmp_path / "models").write_text("a file, not a folder")
    with pytest.raises(ModelError, match="YOLOCL_HOME"):
        download_weights(model)


def test_two_processes_share_one_download(model, server):
    def when_the_other_waits(handler):
        time.sleep(1)
        handler.send_file(DATA)

    server.routes[FIRST] = when_the_other_waits
    code = f"from yolocl.zoo.download import *; download_weights({model!r})"
    children = [subprocess.Popen([sys.executable, "-c", code], cwd=data_folder("cfg").parent) for _ in range(2)]
    assert [child.wait(60) for child in children] == [0, 0]
    assert model.weights.read_bytes() == DATA
    assert len(server.requests) == 1


def test_it_says_why_it_waits(model, server, caplog):
    server.routes[FIRST] = DATA
    with caplog.at_level("INFO", "yolocl"), ThreadPoolExecutor() as pool:
        with filelock.FileLock(model.weights.with_suffix(".lock")):
            path = pool.submit(download_weights, model)
            wait_until(lambda: "waiting for another download of toy" in caplog.text)
            assert server.requests == []
        assert path.result().read_bytes() == DATA


@posix_only
@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(model, server, monkeypatch, code):
    monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(code, "no locks")))
    server.routes[FIRST] = DATA
    assert download_weights(model).read_bytes() == DATA
