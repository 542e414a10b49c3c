"""The window, on a virtual screen."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.videos import reddish, wait_until, write_video

WEBCAM = "webcam --weights toy.weights clip.mp4"

pytestmark = [
    pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"),
    pytest.mark.skipif(bool(re.search(r"GUI:\s+NONE", cv2.getBuildInformation())), reason="needs OpenCV with windows"),
]


@pytest.fixture
def screen(yolocl, monkeypatch):
    """A function that gives the screen's BGR pixels."""
    write_video("clip.mp4", 600, rate=5, frame=lambda _: reddish(0, 320, 240))
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "640x480x24", "-fbdir", ".", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as xvfb:
        monkeypatch.setenv("DISPLAY", f":{xvfb.stdout.readline().strip()}")
        yield lambda: np.fromfile("Xvfb_screen0", np.uint8)[-640 * 480 * 4 :].reshape(480, 640, 4)[..., :3]
        xvfb.terminate()


def press(key):
    """Without a window manager, keys go to the window under the pointer."""
    aim = ["search", "--onlyvisible", "--name", "^yolocl: clip.mp4$", "mousemove", "--window", "%1", "50", "50"]
    subprocess.run(["xdotool", *aim], check=True)
    subprocess.run(["xdotool", "key", key], check=True)


def count(pixels, colour):
    return int((np.abs(pixels.astype(int) - colour) < 30).all(axis=2).sum())


@pytest.mark.parametrize("key", ["q", "Escape"])
def test_it_shows_boxes_and_obeys_keys(start, screen, key):
    process = start(WEBCAM)
    wait_until(lambda: count(screen(), (0, 0, 255)) > 50_000 and count(screen(), (237, 128, 47)) > 500)
    press("s")
    (snapshot,) = wait_until(lambda: [path for path in Path("predictions").glob("snapshot-*") if path.stat().st_size])
    assert count(cv2.imread(str(snapshot)), (237, 128, 47)) > 300
    press(key)
    assert process.communicate(timeout=60)[1].splitlines() == ["using toy.cfg and toy.names", f"saved {snapshot}"]
    assert process.returncode == 0


def test_a_display_that_does_not_answer(yolocl, monkeypatch):
    monkeypatch.setenv("DISPLAY", os.devnull)
    write_video("clip.mp4", 1)
    status, _, err = yolocl(WEBCAM)
    assert status == 1
    assert "the display cannot be opened; add --serve" in err
