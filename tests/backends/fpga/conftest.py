import os

import pytest

from tests.support.fpga import emulator_device


@pytest.fixture
def emulator():
    return emulator_device()


@pytest.fixture
def install_aoc(tmp_path, monkeypatch):
    """Until it is called with a shell script's body, there is no `aoc`."""
    if os.name == "nt":
        pytest.skip("the stand-in for aoc is a shell script")
    folder = tmp_path / "tools"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.defpath}")

    def install(body):
        (folder / "aoc").write_text(f"#!/bin/sh\n{body}\n")
        (folder / "aoc").chmod(0o755)

    return install
