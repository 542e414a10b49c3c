import http.client
import json
import re
import socket
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.browser import browsing
from tests.support.scenes import walking, write_spotter
from tests.support.videos import lines_in, reddish, wait_until, write_video

WEBCAM = "webcam --weights toy.weights"
NAME = "<img src=x onerror=alert(1)>猫"


@pytest.fixture
def served(start):
    """A process with a red camera and a blue one, and its port."""
    Path("toy.names").write_text(f"{NAME}\nblue\n", encoding="utf-8")
    write_video("red.mp4", 2000, rate=20)
    write_video("blue.mp4", 2000, rate=20, frame=lambda number: reddish(number)[..., ::-1].copy())
    process = start(f"{WEBCAM} red.mp4 blue.mp4 --serve 0 --json log")
    port = port_of(process)
    wait_until(lambda: all(camera["counts"] for camera in json.loads(get(port, "/status.json")[1])["cameras"]))
    return process, port


def port_of(process):
    return int(re.fullmatch(r"watch at http://127\.0\.0\.1:(\d+)/\n", process.stderr.readline())[1])


def get(port, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response, response.read()


def test_routes(served, yolocl):
    _, port = served
    red, blue = json.loads(get(port, "/status.json")[1])["cameras"]
    assert (red["counts"], blue["counts"], blue["source"], blue["connected"]) == (
        {NAME: 1},
        {"blue": 1},
        "blue.mp4",
        True,
    )
    response, jpeg = get(port, "/cameras/1.jpg")
    assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1)[-1, 0].argmax() == 0
    frame = int(response.headers["X-Frame"])
    assert int(wait_until(lambda: get(port, f"/cameras/1.jpg?after={frame}")[0].headers["X-Frame"])) > frame
    assert [get(port, path)[0].status for path in ("/", "/cameras/2.jpg", "/../toy.cfg")] == [200, 404, 404]
    for path in ("/", "/status.json", "/cameras/0.jpg"):
        assert get(port, path, Host=f"other.example:{port}")[0].status == 403
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/cameras/blue.mp4.mjpg")
        stream = connection.getresponse()
        assert stream.headers["Content-Type"] == "multipart/x-mixed-replace; boundary=frame"
        for _ in range(2):
            assert stream.readline() == b"--frame\r\n"
            jpeg = stream.read(int(http.client.parse_headers(stream)["Content-Length"]) + 2)
            assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1)[-1, 0].argmax() == 0
    status, _, err = yolocl(f"{WEBCAM} blue.mp4 --serve {port}")
    assert (status, f"cannot listen on 127.0.0.1, port {port}" in err) == (1, True)


def test_viewers_that_never_read_hold_up_nobody(served):
    process, port = served
    with ExitStack() as stack:
        rest = b" HTTP/1.1\r\nHost: localhost\r\n\r\n"
        for request in (b"GET /cameras/0.j", (b"GET /page.js" + rest) * 5000, b"GET /cameras/0.mjpg" + rest):
            viewer = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            viewer.setblocking(False)
            viewer.send(request)
        logged = lines_in("log")
        wait_until(lambda: lines_in("log") > logged + 20)
        assert get(port, "/cameras/0.jpg")[0].status == 200
        process.terminate()
        process.wait(20)


def test_the_page_in_a_browser(yolocl, start, server, monkeypatch):
    write_spotter()
    Path("spotter.names").write_text(f"{NAME}\nblue\n", encoding="utf-8")
    write_video("walk.avi", 3000, rate=15, frame=walking)
    site = f'''[cameras.door]
        source = "walk.avi"
        line.gate = [48, 48, 48, 0]
        [cameras.yard]
        source = "{server.url}/yard"'''
    Path("site.toml").write_text(site)
    monkeypatch.setenv("YOLOCL_API_KEY", "sesame")
    process = start("webcam --weights spotter.weights --config site.toml --serve 0")
    port = port_of(process)
    paths = ("/", "/status.json", "/cameras/0.jpg", "/cameras/0.mjpg", "/healthz")
    assert [get(port, path)[0].status for path in paths] == [401] * 4 + [200]
    login = {"username": "", "password": "sesame"}
    with browsing(http_credentials=login, viewport={"width": 1000, "height": 500}) as (page, expect):
        page.goto(f"http://localhost:{port}/")
        expect(page.locator("section h2")).to_have_text(["door", "yard"])
        door, yard = page.locator("section").all()
        expect(yard.locator(".waiting")).to_contain_text("Trying again: no video there")
        expect(door.locator("li")).to_have_text([re.compile(r"gate: [1-9]\d* in, \d+ out"), f"{NAME} \u00d7 1"])
        expect(door.locator(".speed")).to_have_text(re.compile(r"\d\.\d FPS . delay \d+ ms"))
        expect(page.locator("ol")).to_contain_text(f"{NAME} #1 went in at gate")
        expect(page.locator("ol")).to_contain_text("camera down")
        expect(page.locator("img")).to_have_count(2)
        expect(door.locator("svg")).to_have_attribute("viewBox", "0 0 96 48")
        expect(door.locator("img")).not_to_have_attribute("src", door.locator("img").get_attribute("src"))
        assert page.evaluate("document.documentElement.scrollHeight") == 500

        view = door.locator("svg").bounding_box()
        scale = min(view["width"] / 96, view["height"] / 48)
        texts = (None, "--line line1=20,10,70,40", "--zone zone1=20,10,70,40,0,30")
        for (x, y), text in zip(((20, 10), (70, 40), (1, 30)), texts, strict=True):
            page.mouse.click(
                view["x"] + view["width"] / 2 + (x - 48) * scale, view["y"] + view["height"] / 2 + (y - 24) * scale
            )
            expect(page.locator("#flag")).to_have_text(text) if text else expect(page.locator("#flag")).to_be_hidden()
        expect(page.locator("#toml")).to_have_text("zone.zone1 = [20, 10, 70, 40, 0, 30]")
        process.kill()
        expect(page.locator(".speed")).to_have_text(["yolocl does not answer"] * 2)
