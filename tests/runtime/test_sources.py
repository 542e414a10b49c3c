"""The text of the kernels."""

import re

import pytest

from yolocl.runtime.sources import program_text
from yolocl.util.paths import data_folder

KERNELS = data_folder("kernels")
_NOT_CODE = re.compile(r'"(?:\\.|[^"\\])*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_NUMBER = re.compile(r"(?<![\w.])\.?\d(?:[eEpP][+-]|[\w.])*")


def doubles_in(text):
    code = _NOT_CODE.sub("", text)
    floating = [n for n in _NUMBER.findall(code.lower()) if re.search("p" if n.startswith("0x") else "[.e]", n)]
    types = re.findall(r"\b(?:double\d*|DBL_\w+|M_(?:PI|E|LN2|LOG2E|SQRT2))\b", code)
    return [number for number in floating if number[-1] not in "fh"] + types


def test_doubles_are_recognised():
    assert doubles_in("x = 1.0 + .5 * 2. - 1e-4 + 0x1p3; double4 y = M_PI;") == [
        *("1.0", ".5", "2.", "1e-4", "0x1p3"),
        *("double4", "M_PI"),
    ]
    assert doubles_in('x = 1.0f + 1e-4f + 0xFE + v.s0 + a1.x + 7u; // 0.5\nasm("v 1.5");') == []


@pytest.mark.parametrize("file", sorted(path.relative_to(KERNELS).as_posix() for path in KERNELS.rglob("*.cl")))
def test_no_kernel_needs_double_precision(file):
    assert doubles_in(program_text(file, {})) == []


def test_macros_and_includes_are_written_in():
    text = program_text("common/copy.cl", {"HALF": True, "VEC": 4})
    assert text.startswith("#define HALF 1\n#define VEC 4\n")
    assert "#include" not in text and "} Tensor;" in text
