"""Ways to run the command line on toy models, in this process or in another."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest

from tests.support.conformance import REPOSITORY
from tests.support.server import serving
from tests.support.toys import write_toys
from yolocl.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as server:
        yield server


@pytest.fixture
def yolocl(tmp_path, monkeypatch, capsys, server):
    """Runs a command in a folder that holds the toy models and their images."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("YOLOCL_DEVICE", "reference")
    monkeypatch.setenv("YOLOCL_MIRROR", server.url)
    monkeypatch.setattr("yolocl.runtime.context._announce_compiling", lambda device: None)  # the cache may be cold
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    write_toys()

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
