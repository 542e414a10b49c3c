"""Fills the kernels' structs by field name. Their one definition is in kernels/, and is read from there.

A struct may hold int, uint and float, and other such structs, so it has no padding on any device. A field named
`unused` is filled with zeros, and is the only one that may be an array.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.runtime.sources import program_text

# A value is a number, the name of an enum's constant, the Fields of a nested struct, or None for a struct of zeros.
Fields = Mapping[str, Any]

_CODES = {"int": "i", "uint": "I", "float": "f"}  # as the `struct` module spells them
_SUFFIXES = {"i": "", "I": "u", "f": "f"}
_COMMENT = re.compile(r"//.*")
_STRUCT = re.compile(r"typedef struct \{([^{}]*)\} (\w+);")
_ENUM = re.compile(r"enum \{([\w\s,]*)\};")
_DECLARATOR = re.compile(r"(\w+)|(unused)\[(\d+)\]")


class _Field(NamedTuple):
    name: str
    codes: str  # of the scalars in it
    nested: Struct | None


class Struct(NamedTuple):
    file: str  # of kernels/, which defines or includes it
    name: str

    def pack(self, fields: Fields) -> bytes:
        """As a kernel takes it by value. A missing or unknown field is an error."""
        return _format(self).pack(*self._scalars(fields))

    def pack_array(self, rows: Iterable[Fields]) -> NDArray[np.uint8]:
        return np.frombuffer(b"".join(map(self.pack, rows)), np.uint8)

    def initializer(self, fields: Fields) -> str:
        """As OpenCL C, for a macro."""
        layout = _format(self)
        scalars = zip(layout.unpack(self.pack(fields)), layout.format[1:], strict=True)
        return "{" + ", ".join(f"{value}{_SUFFIXES[code]}" for value, code in scalars) + "}"

    @property
    def size(self) -> int:
        return _format(self).size

    @property
    def names(self) -> list[str]:
        return [field.name for field in _fields(self) if field.name != "unused"]

    def _scalars(self, fields: Fields) -> list[Any]:
        if wrong := fields.keys() ^ self.names:
            raise ValueError(f"the host and {self.file} disagree on {self.name}'s fields {', '.join(sorted(wrong))}")
        scalars: list[Any] = []
        for name, codes, nested in _fields(self):
            value = fields.get(name)
            if name == "unused" or (nested and value is None):
                scalars += [0] * len(codes)
            elif nested:
                scalars += nested._scalars(fields[name])
            else:
                scalars.append(enum_value(self.file, value) if isinstance(value, str) else value)
        return scalars


@cache
def enum_value(file: str, name: str) -> int:
    """A constant of an enum that `file` defines or includes."""
    for body in _ENUM.findall(_code(file)):
        if name in (constants := re.findall(r"\w+", body)):
            return constants.index(name)
    raise ValueError(f"{file} has no enum with {name}")


@cache
def _code(file: str) -> str:
    return _COMMENT.sub("", program_text(file, {}))


@cache
def _bodies(file: str) -> dict[str, str]:
    return {name: body for body, name in _STRUCT.findall(_code(file))}


@cache
def _fields(owner: Struct) -> list[_Field]:
    fields = []
    for declaration in _bodies(owner.file)[owner.name].split(";")[:-1]:
        kind, *declarators = declaration.replace(",", " ").split()
        matches = [match for declarator in declarators if (match := _DECLARATOR.fullmatch(declarator))]
        nested = Struct(owner.file, kind) if kind in _bodies(owner.file) else None
        if len(matches) != len(declarators) or not (nested or kind in _CODES):
            raise ValueError(f"the host cannot fill `{declaration.strip()}` in {owner.name} of {owner.file}")
        codes = _format(nested).format[1:] if nested else _CODES[kind]
        fields += [_Field(match[1] or match[2], codes * int(match[3] or 1), nested) for match in matches]
    return fields


@cache
def _format(owner: Struct) -> struct.Struct:
    return struct.Struct("=" + "".join(field.codes for field in _fields(owner)))
