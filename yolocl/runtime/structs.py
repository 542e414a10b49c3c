"""Fills the kernels' structs by field name. Their one definition is in kernels/, and is read from there.

A struct may hold int, uint and float, and other such structs, so it has no padding on any device. A field named
`unused` is filled with zeros, and is the only one that may be an array.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, KeysView, Mapping
from functools import cache, cached_property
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


class Struct:
    def __init__(self, file: str, name: str) -> None:
        """`file` is one of kernels/ that defines or includes the struct. It is only read on first use."""
        self.file, self.name = file, name

    def pack(self, fields: Fields) -> bytes:
        """As a kernel takes it by value. A missing or unknown field is an error."""
        return self._layout.pack(*self._scalars(fields))

    def pack_array(self, rows: Iterable[Fields]) -> NDArray[np.uint8]:
        return np.frombuffer(b"".join(map(self.pack, rows)), np.uint8)

    def pack_columns(self, count: int, columns: Fields) -> NDArray[np.uint8]:
        """A long array of a struct of numbers. Each field has `count` values, or one for all."""
        self._check_names(columns)
        table = np.zeros(count, [(name, f"={codes}") for name, codes, _ in self._fields])
        for name, values in columns.items():
            table[name] = values
        return table.view(np.uint8)

    def initializer(self, fields: Fields) -> str:
        """As OpenCL C, for a macro."""
        scalars = zip(self._layout.unpack(self.pack(fields)), self._codes, strict=True)
        return "{" + ", ".join(f"{value}{_SUFFIXES[code]}" for value, code in scalars) + "}"

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def zeros(self) -> Fields:
        return {field.name: None if field.nested else 0 for field in self._fields if field.name != "unused"}

    @cached_property
    def names(self) -> KeysView[str]:
        return dict.fromkeys(field.name for field in self._fields if field.name != "unused").keys()

    def _check_names(self, fields: Fields) -> None:
        if fields.keys() != self.names:
            wrong = ", ".join(sorted(fields.keys() ^ self.names))
            raise ValueError(f"the host and {self.file} disagree on {self.name}'s fields {wrong}")

    def _scalars(self, fields: Fields) -> list[Any]:
        self._check_names(fields)
        scalars: list[Any] = []
        for name, codes, nested in self._fields:
            value = fields.get(name)
            if value is None and (nested or name == "unused"):
                scalars += [0] * len(codes)
            elif nested:
                scalars += nested._scalars(fields[name])
            else:
                scalars.append(enum_value(self.file, value) if isinstance(value, str) else value)
        return scalars

    @cached_property
    def _fields(self) -> list[_Field]:
        fields, bodies = [], _bodies(self.file)
        for declaration in bodies[self.name].split(";")[:-1]:
            kind, *declarators = declaration.replace(",", " ").split()
            matches = [match for declarator in declarators if (match := _DECLARATOR.fullmatch(declarator))]
            nested = Struct(self.file, kind) if kind in bodies else None
            if len(matches) != len(declarators) or not (nested or kind in _CODES):
                raise ValueError(f"the host cannot fill `{declaration.strip()}` in {self.name} of {self.file}")
            codes = nested._codes if nested else _CODES[kind]
            fields += [_Field(match[1] or match[2], codes * int(match[3] or 1), nested) for match in matches]
        return fields

    @cached_property
    def _codes(self) -> str:
        return "".join(field.codes for field in self._fields)

    @cached_property
    def _layout(self) -> struct.Struct:
        return struct.Struct(f"={self._codes}")


class _Field(NamedTuple):
    name: str
    codes: str  # of the scalars in it
    nested: Struct | None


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
