"""A program that was written against a release keeps working. Never edit a record: mend the change that breaks it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released.comparison import breaks

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent

# The size of a batch changes no result, so these commands may choose it.
FREE_DEFAULTS = [("yolocl detect", "--batch"), ("yolocl classify", "--batch"), ("yolocl eval", "--batch")]


def test_the_released_surface_is_whole():
    pytest.importorskip("onnx")
    pytest.importorskip("pycocotools")
    command = [sys.executable, "-m", "tests.released.record", str(ROOT)]
    probe = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert probe.returncode == 0, probe.stderr
    releases = [json.loads(path.read_text()) for path in HERE.glob("surface-*.json")]
    current = json.loads(probe.stdout)
    for surface in (*releases, current):
        for name, flag in FREE_DEFAULTS:
            surface["commands"].get(name, {}).get("options", {}).get(flag, {}).pop("default", None)
    found = [problem for released in releases for problem in breaks(released, current)]
    assert releases and not found, "\n".join([*found, "", "The commands said:", probe.stderr])
