"""`devices --report` tells of each device, whatever its driver does."""

import os
import textwrap
from pathlib import Path

import pytest

import yolocl as library
from tests.support.conformance import REPOSITORY
from tests.support.devices import device_for
from yolocl.tools import device_report


@pytest.fixture
def in_children(yolocl, monkeypatch):
    """Has the report try one device, on the toy. Returns a call that gives its processes some code to run first."""
    listed = [{"index": device_for("cpu").index, "kind": "cpu"}]
    monkeypatch.setattr(device_report, "_MODEL", ("--cfg", "toy.cfg"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path.cwd()), str(REPOSITORY)]))

    def plant(code, devices=listed):
        Path("sitecustomize.py").write_text(textwrap.dedent(code))
        if devices:
            monkeypatch.setattr(device_report, "describe_devices", lambda: (devices, None))

    return plant


def test_the_report_is_one_block(yolocl, in_children, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    Path("random.py").write_text("raise SystemExit('a script in the working folder is not imported')")
    monkeypatch.setenv("YOLOCL_MIRROR", "http://me:secret@127.0.0.1/")
    status, out, _ = yolocl("devices --report")
    device = device_for("cpu")
    assert (status, out[:4], out[-4:]) == (0, "```\n", "```\n")
    wanted = [
        library.__version__,
        "pyopencl",
        device.name,
        str(device.largest_buffer),
        "cl_khr_",
        "stages agree",
        " ms",
    ]
    assert [text for text in wanted if text not in out] == []
    assert "secret" not in out


def test_a_crash_is_reported_with_the_last_stage_that_ended(yolocl, in_children):
    in_children(
        """
        import os
        from yolocl.engine.device_engine import DeviceEngine
        DeviceEngine.forward = lambda *_: os.abort()
        """
    )
    outcome = yolocl("devices --report --json -")
    (record,) = outcome.records
    assert (outcome.status, record["works"]) == (1, False)
    assert record["verify"].startswith("after layer 1 (conv")
    assert "crashed" in record["verify"] or os.name == "nt"  # where abort() is an ordinary exit


def test_a_gpu_is_also_tried_in_fp16_and_its_warnings_are_kept(yolocl, in_children):
    in_children(
        """
        import sys
        if "fp16" in sys.orig_argv:
            print("warning: the matrix cores are left out", file=sys.stderr, flush=True)
            import os; os._exit(3)
        """,
        devices=[{"index": device_for("cpu").index, "kind": "gpu"}],
    )
    (record,) = yolocl("devices --report --json -").records
    assert (record["works"], record["warnings_fp16"]) == (True, "the matrix cores are left out")
    assert "failed with status 3" in record["verify_fp16"]


def test_a_hang_is_reported(yolocl, in_children, monkeypatch):
    in_children("import time; time.sleep(60)")
    monkeypatch.setattr(device_report, "_TIME_LIMIT", 0.1)
    assert "before the first stage, it was stopped after 0.1 s" in yolocl("devices --report").out


def test_a_driver_that_ends_the_listing_is_reported(yolocl, in_children):
    in_children("import os; os.write(2, b'bad driver'); os._exit(9)", devices=None)
    status, out, _ = yolocl("devices --report")
    assert status == 1
    assert "Listing the devices failed with status 9: bad driver" in out


def test_a_listing_that_ends_after_the_first_device_is_reported(yolocl, in_children):
    in_children("""import os; os.write(1, b'{"index": 0, "kind": "fpga"}\\n'); os._exit(9)""", devices=None)
    listing, device = yolocl("devices --report --json -").records
    assert (listing["problem"], device["index"]) == ("Listing the devices failed with status 9", 0)
