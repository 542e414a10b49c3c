import http.client
import json
import re
import shutil
import socket
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np
import pytest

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
    port = int(re.fullmatch(r"watch at http://127\.0\.0\.1:(\d+)/\n", process.stderr.readline())[1])
    wait_until(lambda: all(camera["counts"] for camera in json.loads(get(port, "/status.json")[1])["cameras"]))
    return process, port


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
    status, _, err = yolocl(f"{WEBCAM} blue.mp4 --serve {port}")
    assert (status, f"cannot listen on 127.0.0.1, port {port}" in err) == (1, True)


def test_viewers_that_never_read_hold_up_nobody(served):
    process, port = served
    with ExitStack() as stack:
        for request in (b"GET /cameras/0.j", b"GET /page.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 5000):
            viewer = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            viewer.setblocking(False)
            viewer.send(request)
        logged = lines_in("log")
        wait_until(lambda: lines_in("log") > logged + 20)
        assert get(port, "/cameras/0.jpg")[0].status == 200
        process.terminate()
        process.wait(20)


def test_the_page_in_a_browser(served):
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    process, port = served
    with playwright.sync_playwright() as driver, closing(driver.chromium.launch(executable_path=chromium)) as browser:
        page, problems = browser.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(f"http://localhost:{port}/")
        playwright.expect.set_options(timeout=60_000)
        playwright.expect(page.locator("li")).to_have_text([f"{NAME} \u00d7 1", "blue \u00d7 1"])
        playwright.expect(page.locator(".speed")).to_have_text([re.compile(r"\d\.\d FPS . delay \d+ ms")] * 2)
        playwright.expect(page.locator("img")).to_have_count(2)
        for image in page.locator("img").all():
            playwright.expect(image).to_have_js_property("naturalWidth", 80)
            playwright.expect(image).not_to_have_attribute("src", image.get_attribute("src"))
        process.kill()
        playwright.expect(page.locator(".speed")).to_have_text(["yolocl does not answer"] * 2)
    assert not problems
