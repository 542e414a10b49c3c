"""A cfg section, and its values read as Darknet reads them, with a warning wherever that looks like a slip."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from yolocl.errors import ModelError
from yolocl.formats.darknet.files import excerpt, warn

MAX_WARNINGS = 20  # for one file

# The prefixes that C's atoi and atof take.
_INTEGER = re.compile(r"([+-]?[0-9]+)(\.0*(?![0-9]))?")
_REAL = re.compile(r"([+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)")
_COMMENT = re.compile("#|;(?![-0-9])")  # a semicolon before a number was meant as a comma
_LARGEST_NUMBER = 2.0**31


def comment_advice(key: str, value: str) -> str:
    """For a known word with a comment after it, which AlexeyAB's Darknet takes for part of the word."""
    word = re.split("[#;]", value)[0]
    other_reading = f"hank-ai's Darknet strips the comment and reads {word}: " if value[len(word)] == "#" else ""
    return f"{other_reading}write {key}={word}, with the comment on a line of its own, if you meant {word}"


@dataclass
class ParsedFile:
    """The file being read, which words its errors and warnings."""

    path: Path
    warnings_left: int = MAX_WARNINGS

    def error(self, line: int, message: str) -> ModelError:
        return ModelError(f"{self.path}, line {line}: {message}")

    def warn(self, line: int, message: str) -> None:
        if self.warnings_left > 0:
            self.warnings_left -= 1
            last = "" if self.warnings_left else " (further warnings about this file are not shown)"
            warn(f"{self.path}, line {line}: {message}{last}")


class Option(NamedTuple):
    key: str
    value: str
    line: int

    def __str__(self) -> str:
        return excerpt(f"{self.key}={self.value}")


@dataclass
class Section:
    source: ParsedFile
    name: str
    line: int
    options: dict[str, Option] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)  # the keys that a reader has looked for
    _miscased: dict[str, Option] = field(default_factory=dict)

    def add(self, option: Option) -> None:
        first = self.options.get(option.key)
        if not option.value:
            self.source.warn(option.line, f"{option} has no value, and is ignored")
        elif first and first.value != option.value:
            self.source.warn(
                option.line, f"{option} is ignored: as in Darknet, the first wins, {first} on line {first.line}"
            )
        elif not first:
            self.options[option.key] = option
            if not option.key.islower():
                self._miscased.setdefault(option.key.lower(), option)

    def find(self, key: str) -> Option | None:
        option = self.options.get(key)
        if option is None and (option := self._miscased.get(key)) and key not in self.asked:
            self.source.warn(option.line, f"{option} is read as {key}; Darknet knows that key only in lower case")
        self.asked.add(key)
        return option

    def unused(self) -> list[Option]:
        """The options that no reader has taken."""
        taken = {self.options.get(key) or self._miscased.get(key) for key in self.asked}
        return [option for option in self.options.values() if option not in taken]

    def line_of(self, key: str) -> int:
        """The line of `key`, or of the section's name if the key is absent."""
        option = self.options.get(key) or self._miscased.get(key)
        return option.line if option else self.line

    def error(self, key: str, message: str) -> ModelError:
        return self.source.error(self.line_of(key), message)

    def warn(self, key: str, message: str) -> None:
        self.source.warn(self.line_of(key), message)

    def text(self, key: str, default: str) -> str:
        option = self.find(key)
        return option.value if option else default

    def flag(self, key: str) -> bool:
        option = self.find(key)
        return option is not None and self._number(option, option.value, _INTEGER) != 0

    def integer(self, key: str, default: int, low: int, high: int) -> int:
        option = self.find(key)
        if option is None:
            return default
        value = int(self._number(option, option.value, _INTEGER))
        if value < low:
            raise self.error(key, f"{option} must be a whole number of at least {low}")
        if value > high:
            raise self.error(key, f"{option} is over the limit of {high:,}")
        return value

    def real(self, key: str, default: float) -> float:
        option = self.find(key)
        return self._number(option, option.value, _REAL) if option else default

    def integers(self, key: str, most: int) -> list[int]:
        return [int(value) for value in self._list(key, _INTEGER, most)]

    def reals(self, key: str, most: int) -> list[float]:
        return self._list(key, _REAL, most)

    def _list(self, key: str, pattern: re.Pattern[str], most: int) -> list[float]:
        option = self.find(key)
        if option is None:
            return []
        listed, _, comment = option.value.partition("#")
        if "," in comment and key in ("layers", "from"):
            self.warn(key, "the comment is ignored, though Darknet reads a layer after each comma in it; move it")
        items = listed.rstrip(",").split(",")
        if len(items) > most:
            raise self.error(key, f"{key} lists {len(items):,} values, over the limit of {most:,}")
        return [self._number(option, item, pattern) for item in items]

    def _number(self, option: Option, text: str, pattern: re.Pattern[str]) -> float:
        """The longest prefix that is a number, or else 0."""
        match = pattern.match(text)
        value = float(match[1]) if match else 0.0
        if abs(value) >= _LARGEST_NUMBER:
            raise self.source.error(option.line, f"{option} is too large a number")
        rest = text[match.end() :].lstrip() if match else text
        if not match or (rest and not _COMMENT.match(rest)):
            self.source.warn(option.line, f"in {option}, {excerpt(text)} is read as {value:g}, as Darknet reads it")
        return value


def silent_copy(sections: list[Section]) -> list[Section]:
    """For reading one file's sections again: they give no warnings, and leave the first reading's to it."""
    source = replace(sections[0].source, warnings_left=0)
    return [replace(section, source=source, asked=set()) for section in sections]
