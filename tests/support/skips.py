"""A pytest plugin. With YOLOCL_TEST_STRICT=1, as in CI, a skip fails unless its reason is listed here."""

import os

import pytest

# Only hardware, and data that is not ours to ship. Whatever can be installed belongs in .ci/run.
ALLOWED = (
    "there is no GPU",
    "there is no NVIDIA GPU",
    "there is only one core",
    "no device has half arithmetic",
    "the tile is too large for this device",
    "this process does not have several cores to itself",
    "Intel's FPGA emulator is not installed",  # `scripts/fpga --test` runs these, and fails without the emulator
    "the emulator of AMD's GPUs is absent",  # it is in no package
    "the conformance data is absent",
    "the photographs of codes are absent",
)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_unlisted_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_unlisted_skip((yield))


def _fail_unlisted_skip(report):
    if report.skipped and os.environ.get("YOLOCL_TEST_STRICT"):
        reason = report.wasxfail if hasattr(report, "wasxfail") else report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(ALLOWED):
            vars(report).pop("wasxfail", None)
            report.outcome = "failed"
            report.longrepr = f"skipped for a reason that tests/support/skips.py does not list: {reason}"
    return report
