"""The window, on a virtual screen."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.videos import reddish, wait_until, write_video

WEBCAM = "webcam --weights toy.weights clip.mp4"
PROGRAMS = ("Xvfb", "xdotool", "openbox")
WINDOW = ("xdotool", "search", "--onlyvisible", "--name", "^yolocl: clip.mp4$")

pytestmark = [
    pytest.mark.skipif(not all(map(shutil.which, PROGRAMS)), reason=f"needs {', '.join(PROGRAMS)}"),
    pytest.mark.skipif(bool(re.search(r"GUI:\s+NONE", cv2.getBuildInformation())), reason="needs OpenCV with windows"),
]


@pytest.fixture
def screen(yolocl, monkeypatch):
    """A function that gives the screen's BGR pixels."""
    write_video("clip.mp4", 600, rate=5, frame=lambda _: reddish(0, 320, 240))
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "640x480x24", "-fbdir", ".", "-nolisten", "tcp", "-noreset"]
    with ExitStack() as running:
        xvfb = running.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        running.callback(xvfb.terminate)
        monkeypatch.setenv("DISPLAY", f":{xvfb.stdout.readline().strip()}")
        # Without a window manager, OpenCV's Qt window sometimes never paints on a busy machine.
        home = os.environ | {"HOME": str(Path.cwd())}  # where it runs its start-up command
        manager = subprocess.Popen(["openbox", "--startup", "touch managed"], stderr=subprocess.DEVNULL, env=home)
        running.enter_context(manager)
        running.callback(manager.kill)
        wait_until(Path("managed").exists)
        yield lambda: np.fromfile("Xvfb_screen0", np.uint8)[-640 * 480 * 4 :].reshape(480, 640, 4)[..., :3]


def wait_with(remedy, condition):
    """On a busy machine, OpenCV's Qt window now and then misses a key, or stays black until it is mapped again."""
    for _ in range(3):
        with suppress(AssertionError):
            return wait_until(condition, 15)
        remedy()
    return wait_until(condition, 15)


def map_again():
    subprocess.run([*WINDOW, "windowunmap", "--sync", "windowmap", "--sync"], check=False, timeout=60)


def snapshots():
    return [path for path in Path("shots").glob("snapshot-*") if path.stat().st_size]


def press(key):
    subprocess.run([*WINDOW, "windowactivate", "--sync"], check=True, timeout=60)
    subprocess.run(["xdotool", "key", key], check=True)


def count(pixels, colour):
    return int((np.abs(pixels.astype(int) - colour) < 30).all(axis=2).sum())


@pytest.mark.parametrize("key", ["q", "Escape"])
def test_it_shows_boxes_and_obeys_keys(start, screen, key):
    process = start(f"{WEBCAM} --out shots")
    wait_with(map_again, lambda: count(screen(), (0, 0, 255)) > 50_000 and count(screen(), (237, 128, 47)) > 500)
    press("s")
    (snapshot,) = wait_with(lambda: press("s"), snapshots)
    assert count(cv2.imread(str(snapshot)), (237, 128, 47)) > 300
    press(key)
    wait_with(lambda: press(key), lambda: process.poll() is not None)
    assert process.communicate(timeout=60)[1].splitlines() == ["using toy.cfg and toy.names", f"saved {snapshot}"]
    assert process.returncode == 0


def test_a_display_that_does_not_answer(yolocl, monkeypatch):
    monkeypatch.setenv("DISPLAY", os.devnull)
    write_video("clip.mp4", 1)
    status, _, err = yolocl(WEBCAM)
    assert status == 1
    assert "the display cannot be opened; add --serve" in err
