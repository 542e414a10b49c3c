import json
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.support.browser import browsing
from tests.support.scenes import spots, write_spotter
from tests.support.toys import write_toys
from tests.support.videos import wait_until
from yolocl.backends.reference import ReferenceEngine
from yolocl.errors import DeviceError
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.loading import open_runner
from yolocl.pipeline.options import DetectOptions
from yolocl.server.detection_app import detection_app
from yolocl.server.hosting import Address, hosting
from yolocl.server.service import RequestLimits, Service
from yolocl.util.paths import data_folder
from yolocl.zoo.locating import locate

LIMITS = RequestLimits(bytes=50_000, pixels=1_000_000, seconds=60, queue=16)
DETECTION = "v1/vision/detection"


def png(frame):
    return cv2.imencode(".png", frame)[1].tobytes()


SPOT = png(spots((20, 20)))


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_toys()
    write_spotter()
    with ExitStack() as stack:

        def serve(key=None, most=20, loopback=True, names=None, **limits):
            runners = [
                open_runner(locate(f"{name}.weights"), device="reference", batch=4) for name in ("spotter", "toy")
            ]
            runners[0].names = names or runners[0].names
            detectors = [Detector([runner], DetectOptions()) for runner in runners]
            service = stack.enter_context(closing(Service(detectors, LIMITS._replace(**limits), lambda found: None)))
            app = detection_app(service, key, most, Address("127.0.0.1", loopback))
            url = stack.enter_context(hosting(lambda _: app, "127.0.0.1", 0, "--port"))

            def ask(method, path, data=None, **more):
                return requests.request(method, url + path, data=data, timeout=60, **more)

            port = int(url.rpartition(":")[2][:-1])
            return SimpleNamespace(
                url=url, port=port, service=service, get=partial(ask, "GET"), post=partial(ask, "POST")
            )

        yield serve


@pytest.fixture
def held(monkeypatch):
    """The model waits for `go`, and notes the size of each batch."""
    state, submit = SimpleNamespace(go=threading.Event(), batches=[]), ReferenceEngine.submit

    def waiting(engine, batch, thresh):
        state.batches.append(len(batch))
        assert state.go.wait(60)
        return submit(engine, batch, thresh)

    monkeypatch.setattr(ReferenceEngine, "submit", waiting)
    yield state
    state.go.set()


def metric(server, name, **labels):
    samples = (
        sample for family in text_string_to_metric_families(server.get("metrics").text) for sample in family.samples
    )
    return next((sample.value for sample in samples if (sample.name, sample.labels) == (name, labels)), 0)


def test_predictions_are_whole_clipped_ordered_and_few(serve):
    server, image = serve(most=2), png(spots((70, 20, 0, 0, 180), (3, 3), (40, 40, 200, 0, 0)))
    answer = server.post(DETECTION, {"api_key": ""}, files={"image": image}).json()  # as Frigate asks
    first, second = answer["predictions"]
    assert (answer["success"], answer["count"], first["label"], second["label"]) == (True, 2, "red", "blue")
    assert json.dumps([first[key] for key in ("x_min", "y_min", "x_max", "y_max")]) == "[0, 0, 12, 12]"
    assert first["confidence"] > second["confidence"]
    for lowest, count in (("0.9", 1), ("1", 0), ("", 2), ("0", 2)):
        assert server.post(DETECTION, {"min_confidence": lowest}, files={"image": image}).json()["count"] == count


def test_models_by_name(serve):
    server = serve()
    assert [ask("v1/vision/custom/list").json()["models"] for ask in (server.get, server.post)] == [
        ["spotter", "toy"]
    ] * 2
    answer = server.post("v1/vision/custom/toy", files={"image": Path("blue.jpg").read_bytes()}).json()
    assert [(row["label"], row["x_min"]) for row in answer["predictions"]] == [("blue", 20)]


def test_coco_has_the_spelling_that_frigate_knows(serve):
    coco = (data_folder("cfg") / "coco.names").read_text().splitlines()
    for names, label in ((["sofa", *coco[1:]], "couch"), (["sofa", "chair"], "sofa")):
        server = serve(names=names)
        assert server.post(DETECTION, files={"image": SPOT}).json()["predictions"][0]["label"] == label
        assert server.post("detect", SPOT).json()["detections"][0]["name"] == "sofa"


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("", "red blue"),
        ("classes=blue", "blue"),
        ("thresh=0.9", "red"),
        ("thresh=0.3,red=1", "blue"),
        ("tile=96x48&agnostic&nms-kind=diounms&letterbox=false", "red blue"),
    ],
)
def test_options_in_the_query(serve, query, names):
    answer = serve().post(f"detect?{query}", png(spots((20, 10), (70, 10, 200, 0, 0)))).json()
    assert [row["name"] for row in answer["detections"]] == names.split()


def test_bad_requests_are_told_the_cause(serve):
    server = serve()
    vast = SPOT[:16] + struct.pack(">II", 30_000, 30_000) + SPOT[24:]
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    for status, cause, answer in (
        (400, "is empty", server.post("detect")),
        (400, "cut short", server.post("detect", SPOT[:60])),
        (400, "not an image", server.post("detect", str(Path("red.png").absolute()))),
        (400, "no option 'url'", server.post(f"detect?url={server.url}", SPOT)),
        (400, "no class 'rde'", server.post("detect?classes=rde", SPOT)),
        (400, "nms must be", server.post("detect?nms=nan", SPOT)),
        (400, "thresh", server.post("detect?thresh=2", SPOT)),
        (400, "at least 32", server.post("detect?tile=8", SPOT)),
        (400, "as the body", server.post("detect", files={"image": SPOT})),
        (400, "no image", server.post(DETECTION, {"image": "red.png"})),
        (400, "no image", server.post(DETECTION, SPOT)),
        (400, "", server.post(DETECTION, b"not a form", headers=form)),
        (400, "min_confidence", server.post(DETECTION, {"min_confidence": "40"}, files={"image": SPOT})),
        (404, "has spotter, toy", server.post("v1/vision/custom/other", files={"image": SPOT})),
        (404, "Not Found", server.post("v1/vision/face")),
        (405, "Not Allowed", server.get("detect")),
        (413, "--max-bytes", server.post("detect", bytes(3_000_000))),
        (413, "--max-bytes", server.post(DETECTION, iter([bytes(30_000)] * 2))),
        (413, "--max-pixels", server.post("detect", vast)),
        (413, "tiles", server.post("detect?tile=32", png(np.zeros((900, 900), np.uint8)))),
    ):
        assert (answer.status_code, answer.json()["success"], cause in answer.json()["error"]) == (
            status,
            False,
            True,
        ), answer.text
    assert (server.post("detect", SPOT).status_code, metric(server, "yolocl_requests_total", status="413")) == (200, 4)


def test_the_key_guards_all_but_health(serve):
    server = serve(key="sésame")
    paths = ("", "page.js", "metrics", "v1/vision/custom/list", "other", "healthz")
    assert [server.get(path).status_code for path in paths] == [401] * 5 + [200]
    for path in ("detect", DETECTION, "v1/vision/custom/list", "v1/vision/custom/other"):
        assert server.post(path, {"api_key": "wrong"}, files={"image": SPOT}).status_code == 401
    assert server.post(DETECTION, {"api_key": "sésame"}, files={"image": SPOT}).status_code == 200
    secret = "sésame".encode()
    headers = ({"headers": {"X-API-Key": secret}}, {"headers": {"Authorization": b"Bearer " + secret}})
    for way in (*headers, {"params": {"api_key": secret}}, {"auth": ("anyone", secret)}):
        assert server.get("metrics", **way).status_code == 200


@pytest.mark.parametrize(("loopback", "status"), [(True, 403), (False, 200)])
def test_a_foreign_host_name(serve, loopback, status):
    assert serve(loopback=loopback).post("detect", SPOT, headers={"Host": "yolocl:32168"}).status_code == status


def test_those_that_wait_run_as_a_batch_and_each_gets_its_own_answer(serve, held):
    server = serve()
    with ThreadPoolExecutor(8) as clients:

        def ask(number, query=""):
            return clients.submit(server.post, f"detect{query}", png(spots((10 + 8 * number, 20))))

        answers = []
        for number in range(2):  # each runs at once, alone
            answers.append(ask(number))
            wait_until(lambda: len(held.batches) == len(answers))
        answers += [*map(ask, range(2, 6)), ask(6, "?thresh=0.5")]
        assert server.post("detect", b"junk").status_code == 400
        wait_until(lambda: len(server.service.model(None)._decoded) == 5)
        held.go.set()
    assert [answer.result().json()["detections"][0]["xyxy"][0] for answer in answers] == [2.5 + 8 * n for n in range(7)]
    assert (sorted(held.batches), metric(server, "yolocl_batch_size_sum", model="spotter")) == ([1, 1, 1, 4], 7)


def test_a_full_queue_is_refused_and_a_client_that_left_is_not_served(serve, held):
    server = serve(queue=3)
    with ThreadPoolExecutor(2) as clients:
        for count in (1, 2):
            clients.submit(server.post, "detect", SPOT)
            wait_until(lambda count=count: len(held.batches) == count)
        with socket.create_connection(("127.0.0.1", server.port)) as impatient:
            impatient.sendall(
                b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(SPOT), SPOT)
            )
            wait_until(lambda: metric(server, "yolocl_queued_requests") == 3)
            refusal = server.post("detect", SPOT)
            assert (refusal.status_code, refusal.headers["Retry-After"], server.get("healthz").ok) == (503, "1", True)
        wait_until(lambda: metric(server, "yolocl_queued_requests") == 2)
        held.go.set()
    assert (server.post("detect", SPOT).status_code, held.batches) == (200, [1, 1, 1])


def test_time_limits(serve, held):
    server = serve(seconds=0.1)
    answer = server.post("detect", SPOT)
    assert (answer.status_code, "--timeout" in answer.text) == (503, True)
    with socket.create_connection(("127.0.0.1", server.port), 60) as slow:
        slow.sendall(b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf")
        assert slow.recv(1000).startswith(b"HTTP/1.1 408")


def test_a_failing_device_shows_in_health_until_it_works(serve, monkeypatch, caplog):
    def fail(*_):
        raise DeviceError("it fell off the bus")

    server = serve()
    with monkeypatch.context() as patch:
        patch.setattr(ReferenceEngine, "submit", fail)
        assert [server.post("detect", SPOT).status_code, server.get("healthz").status_code] == [500, 503]
    assert [server.post("detect", SPOT).status_code, server.get("healthz").status_code] == [200, 200]
    assert "fell off the bus" in caplog.text


def test_the_page_in_a_browser(serve):
    name = "<img src=x onerror=alert(1)>猫"
    server = serve(key="a&b", names=[name, "blue"])
    drop = """bytes => { const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.png"));
        document.dispatchEvent(new DragEvent("drop", { dataTransfer })); }"""
    with browsing() as (page, expect):
        page.goto(f"{server.url}?api_key=a%26b")
        expect(page.locator("option")).to_have_text(["spotter", "toy"])
        page.evaluate(drop, list(SPOT))
        expect(page.locator("li")).to_have_text([f"{name} 100%"])
        on_the_box = "document.querySelector('canvas').getContext('2d').getImageData(208, 400, 1, 1).data[2]"
        assert page.evaluate(on_the_box) > 200
        page.select_option("#model", "toy")
        page.set_input_files("#file", "blue.jpg")
        expect(page.locator("li")).to_have_text(["blue 98%"])
        page.set_input_files("#file", "toy.cfg")
        expect(page.locator("#status.error")).to_contain_text("not an image")
