"""Assembles a program's text from the files in kernels/."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from yolocl.util.paths import data_folder

Macros = Mapping[str, int | str]
Rewrites = tuple[tuple[bytes, bytes], ...]  # regular expressions and their replacements, applied in order

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


class Recipe(NamedTuple):
    """All that decides a program's binary on one device, and so the key of every cache of binaries."""

    text: str
    options: tuple[str, ...]
    rewrites: Rewrites = ()  # of the compiler's output, such as PTX

    @property
    def identity(self) -> list[str]:
        return [*self.options, *map(repr, self.rewrites), self.text]

    def rewrite(self, binary: bytes) -> bytes:
        for pattern, replacement in self.rewrites:
            binary = re.sub(pattern, replacement, binary)
        return binary


def program_text(file: str, macros: Macros) -> str:
    """`file` with its macros and includes written in, so that the text alone identifies the program.

    A macro's value must come from yolocl's own code, never from a user's file.
    """
    lines = [f"#define {name} {int(value) if isinstance(value, bool) else value}\n" for name, value in macros.items()]
    return "".join(lines) + _expanded(file)


@cache
def _expanded(file: str) -> str:
    """Each file is written in once, where it is first included."""
    seen: set[str] = set()

    def text_of(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (data_folder("kernels") / name).read_text(encoding="utf-8")
        return _INCLUDE.sub(lambda match: text_of(match[1]), text)

    return text_of(file)
