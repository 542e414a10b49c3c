"""Intel's FPGA emulator, for the tests that need it."""

from dataclasses import replace
from functools import cache

import pyopencl as cl
import pytest

from tests.support.conformance import REPOSITORY
from yolocl.backends.fpga.backend import FpgaBackend
from yolocl.backends.fpga.boards import find_board
from yolocl.backends.fpga.design import SOURCE
from yolocl.runtime.context import context_for
from yolocl.runtime.devices import list_devices

FORMATS = REPOSITORY / "tests" / "support" / "formats"  # files as the first release wrote them: never make them again


def emulator_device():
    device = next((device for device in list_devices() if device.is_fpga_emulator), None)
    return device or pytest.skip("Intel's FPGA emulator is not installed: `scripts/fpga --test` runs this")


@cache
def circuit(precision, vec_size=None, lane_num=None, **changes):
    design = replace(find_board("emulator").design(precision, vec_size, lane_num), **changes)
    context = context_for(emulator_device())
    return FpgaBackend(context, context.program(SOURCE, design.macros), design)


def forbid_source_builds(monkeypatch):
    """As on a board, which has no compiler."""
    program = cl.Program

    def from_binary_only(context, *arguments):
        assert len(arguments) == 2, "a program was made from source"
        return program(context, *arguments)

    monkeypatch.setattr(cl, "Program", from_binary_only)
