"""Toy models whose answers are known, and a way to run the command line in this process."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from tests.support.conformance import REPOSITORY
from tests.support.server import serving
from yolocl.cli.main import main
from yolocl.media import video_writer

TRUNK = "[net]\nwidth=8\nheight=8\nchannels=3\n[avgpool]\n[convolutional]\nfilters={}\nsize=1\nactivation=linear\n"
RED_OR_BLUE = [[6, 0, -6], [-6, 0, 6]]  # from the mean of R, G and B to the two classes


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


def write_model(stem, cfg, bias, kernel):
    Path(f"{stem}.cfg").write_text(cfg)
    Path(f"{stem}.names").write_text("red\nblue\n")
    values = np.concatenate([bias, np.ravel(kernel)]).astype("<f4")
    Path(f"{stem}.weights").write_bytes(struct.pack("<3iq", 0, 2, 5, 0) + values.tobytes())


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as server:
        yield server


@pytest.fixture
def yolocl(tmp_path, monkeypatch, capsys, server):
    """Runs a command in a folder that holds red.png, blue.jpg (both 80x40), and the models `toy` and `sorter`.

    `toy` finds one box, the middle half of the image, and names it by the image's colour. `sorter` is a classifier.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("YOLOCL_DEVICE", "reference")
    monkeypatch.setenv("YOLOCL_MIRROR", server.url)
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    head = "[yolo]\nmask=0\nnum=1\nanchors=4,4\nclasses=2\n"
    write_model("toy", TRUNK.format(7) + head, [0, 0, 0, 0, 9, -2, -2], [[0, 0, 0]] * 5 + RED_OR_BLUE)
    write_model("sorter", TRUNK.format(2) + "[softmax]\n", [0, 0], RED_OR_BLUE)
    cv2.imwrite("red.png", np.full((40, 80, 3), (0, 0, 255), np.uint8))
    cv2.imwrite("blue.jpg", np.full((40, 80, 3), (255, 0, 0), np.uint8))

    def run(command, *more):
        try:
            status = main([*command.split(), *more])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def start(yolocl):
    """Starts a command in the same folder, as a process that can be signalled."""
    processes = []

    def start(command, **options):
        # On a small disk, Python would leave its bytecode files cut short.
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY), "PYTHONDONTWRITEBYTECODE": "1"}
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        words = [sys.executable, "-m", "yolocl", *command.split()]
        processes.append(subprocess.Popen(words, env=environment, **pipes | options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture(params=["ffmpeg", "opencv"])
def encoder(request, monkeypatch):
    """Each way of writing video, in this process and in those that it starts."""
    video_writer.ffmpeg_program.cache_clear()
    if request.param == "opencv":
        monkeypatch.setenv("PATH", "")
    elif not video_writer.ffmpeg_program():
        pytest.skip("needs ffmpeg, with libx264")
    yield request.param
    video_writer.ffmpeg_program.cache_clear()
