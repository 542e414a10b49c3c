"""A toy detector whose answers are known, and a way to run `yolocl darknet` in this process."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from tests.support.cfg_text import cfg_text, weights_bytes
from yolocl.cli.main import main

TRUNK = "[avgpool] [convolutional] filters={} size=1 activation=linear "
RED_OR_BLUE = [6, 0, -6, -6, 0, 6]  # from the mean of R, G and B to the two classes


class Outcome(NamedTuple):
    status: int
    out: str  # with T for each time and rate
    err: str


@pytest.fixture
def darknet(on_the_reference, monkeypatch, capsys):
    """Runs a command in a folder with red.png, blue.png and grey.png, all 80x40, and the models TOY and SORTER.

    TOY finds one box, the middle half of the image: red 98%, blue 98%, or for grey, both red 12% and blue 12%.
    """
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    Path("toy.cfg").write_text(cfg_text(TRUNK.format(7) + "[yolo] anchors=4,4 classes=2", 8, 8))
    Path("toy.weights").write_bytes(weights_bytes([0, 0, 0, 0, 9, -2, -2] + [0] * 15 + RED_OR_BLUE))
    Path("sorter.cfg").write_text(cfg_text(TRUNK.format(2) + "[softmax]", 8, 8))
    Path("sorter.weights").write_bytes(weights_bytes([0, 0, *RED_OR_BLUE]))
    Path("toy.names").write_text("red\nblue\n")
    Path("toy.data").write_text("classes=2\nnames=toy.names\nvalid=list.txt\n")
    Path("list.txt").write_text("red.png\nblue.png\n")
    for name, colour in {"red": (0, 0, 255), "blue": (255, 0, 0), "grey": (99, 99, 99)}.items():
        cv2.imwrite(f"{name}.png", np.full((40, 80, 3), colour, np.uint8))

    def run(command, stdin=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin) if isinstance(stdin, str) else stdin)
        command = re.sub("TOY|SORTER", lambda name: "toy.data {0}.cfg {0}.weights".format(name[0].lower()), command)
        try:
            status = main(["darknet", *filter(None, command.split(" "))])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return Outcome(status, re.sub(r"(?<=Predicted in )\d+\.\d{6}|(?<=FPS:)\d+\.\d", "T", out), err)

    return run
