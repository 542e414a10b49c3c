"""The host's arguments fit today's kernels, and the first release's, whose binaries users keep. No emulator is used."""

import re

import pytest

from tests.support.cfg_text import read_layers
from tests.support.fpga import FORMATS
from tests.support.models import conv
from yolocl.backends.fpga.boards import find_board
from yolocl.backends.fpga.design import SOURCE
from yolocl.backends.fpga.sweep import Sweep, checked_steps
from yolocl.runtime.sources import program_text
from yolocl.runtime.structs import Struct

RELEASED = (FORMATS / "bundle-1" / "pipeline.cl").read_text()
WITH_TABLES = (FORMATS / "bundle-tables" / "pipeline.cl").read_text()


@pytest.mark.parametrize(
    ("text", "precision"),
    [(program_text(SOURCE, {}), "int8"), (WITH_TABLES, "int8"), (RELEASED, "fp32")],
    ids=["today", "with tables", "released"],
)
def test_scalar_arguments_are_in_the_kernels_order(text, precision, tmp_path):
    design = find_board("emulator").design(precision)
    (step,) = checked_steps(read_layers(tmp_path, conv(4)).network, design)
    sweep = Sweep(step, design)
    signatures = dict(re.findall(r"TASK (\w+)\(([^)]*)\)", re.sub("//.*", "", text)))
    for kernel, arguments in {
        "mem_read": sweep.read_arguments(),
        "conv": sweep.conv_arguments(),
        "max_pool": sweep.pool_arguments(),
        "mem_write": sweep.write_arguments(),
    }.items():
        assert list(arguments) == re.findall(r"\bint (\w+)", signatures[kernel])


def test_the_epilogues_keep_their_released_layout():
    for kind, name in ("int", "Int8Epilogue"), ("float", "FloatEpilogue"):
        assert f"struct {{ {kind} {', '.join(Struct(SOURCE, name).names)}; }}" in RELEASED
