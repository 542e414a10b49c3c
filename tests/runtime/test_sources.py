"""The text of the kernels."""

import re

import pytest

from yolocl.runtime.sources import program_text
from yolocl.util.paths import data_folder

KERNELS = data_folder("kernels")
FILES = sorted(path.relative_to(KERNELS).as_posix() for path in KERNELS.rglob("*.cl"))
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


@pytest.mark.parametrize("file", FILES)
def test_no_kernel_needs_double_precision(file):
    assert doubles_in(program_text(file, {})) == []


def crowded_lines(text):
    """Those of function bodies with two statements, or with assignments that are chained."""
    code, brackets = _NOT_CODE.sub("", text), re.compile(r"\([^()]*\)|(?<== )\{[^{}]*\}")
    while brackets.search(code):
        code = brackets.sub("", code)
    lines = [line for line in code.splitlines() if line.startswith(" ")]
    return [line for line in lines if re.search(r";.*;|= .*(,.*;| \W?= )|,.* \W?= ", re.sub(r"[=!<>]=", "", line))]


def test_crowded_lines_are_recognised():
    crowded = [" a = 1, b++;", " f(); break;", " a = b += 1;", " int a[2], b = 0;"]
    assert len(crowded_lines("\n".join(crowded))) == len(crowded)
    assert crowded_lines(" for (int i = 0, j = 0; ; i++) a = f(i, j) == 1;\n T t = {1, 2};\n int a, b;") == []


@pytest.mark.parametrize("file", FILES)
def test_kernels_have_one_statement_a_line(file):
    assert crowded_lines((KERNELS / file).read_text(encoding="utf-8")) == []


def test_macros_and_includes_are_written_in():
    text = program_text("common/copy.cl", {"HALF": True, "VEC": 4})
    assert text.startswith("#define HALF 1\n#define VEC 4\n")
    assert "#include" not in text and "} Tensor;" in text
