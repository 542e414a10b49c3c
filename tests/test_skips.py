"""In CI, no test is skipped by accident."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
MODULES = {
    "call": "def test(): pytest.skip({reason!r})",
    "mark": "@pytest.mark.skipif(True, reason={reason!r})\ndef test(): pass",
    "fixture": "@pytest.fixture\ndef thing(): pytest.skip({reason!r})\ndef test(thing): pass",
    "module": "pytest.importorskip('absent_library', reason={reason!r})",
    "xfail": "def test(): pytest.xfail({reason!r})",
}


@pytest.mark.parametrize(("strict", "options"), [("1", ["--continue-on-collection-errors"]), ("1", ["-n1"]), ("", [])])
def test_only_listed_skips_pass(strict, options, tmp_path):
    (tmp_path / "conftest.py").write_bytes((ROOT / "tests" / "conftest.py").read_bytes())
    for kind, text in MODULES.items():
        for name, reason in (("listed", "there is no GPU"), ("other", "needs a library")):
            (tmp_path / f"test_{name}_{kind}.py").write_text("import pytest\n" + text.format(reason=reason))
    environment = os.environ | {"YOLOCL_TEST_STRICT": strict, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "pytest", "-q", "-rfE", *options]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    failed = {line.split()[1].partition(".")[0] for line in run.stdout.splitlines() if line.startswith(("FAI", "ERR"))}
    assert (run.returncode, failed) == ((1, {f"test_other_{kind}" for kind in MODULES}) if strict else (0, set()))
