"""Reads .data files, which name a model's class list and its data set."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from yolocl.errors import ModelError
from yolocl.formats.darknet.files import PathLike, excerpt, locate, read_lines
from yolocl.formats.darknet.foreign import looks_like_cfg
from yolocl.formats.darknet.sections import Option, ParsedFile, Section
from yolocl.util.limits import MAX_CFG_BYTES, MAX_CHANNELS


@dataclass(frozen=True)
class Data:
    path: Path
    options: Mapping[str, Option]  # by key, in lower case
    classes: int | None
    top: int  # how many classes a classifier reports

    def text(self, key: str, default: str = "") -> str:
        return self.options[key].value if key in self.options else default

    def file(self, key: str) -> Path | None:
        """The file that `key` names, or None without that key. It is an error if the file cannot be found."""
        if key not in self.options:
            return None
        _, value, line = self.options[key]
        # As written; without a comment and quotes; without spaces, as Darknet reads it.
        bare = re.split(r"\s[#;]", value)[0].strip().strip("\"'")
        for name in (value, bare, "".join(value.split())):
            if found := locate(name, self.path):
                return found
        raise ModelError(
            f"{self.path}, line {line}: the {key} file {bare[:200]!r} is neither in the working directory "
            "nor beside this file; correct the path"
        )

    @property
    def names(self) -> Path | None:
        """The names file, which classifiers call `labels`."""
        return self.file("names") or self.file("labels")


def read_data(path: PathLike) -> Data:
    source = ParsedFile(Path(path))
    lines = read_lines(source.path, "data", MAX_CFG_BYTES)
    if looks_like_cfg("\n".join(lines)):
        raise ModelError(f"{source.path} is a cfg file, not a .data file; check the order of the arguments")
    section = Section(source, "", 1)
    for number, line in enumerate(lines, 1):
        text = line.replace("\ufeff", "").strip()
        if not text or text[0] in "#;":
            continue
        key, equals, value = text.partition("=")
        if equals:
            section.add(Option("".join(key.split()).lower(), value.strip(), number))
        elif section.options:
            source.warn(number, f"{excerpt(text)} is not `key=value`, and is ignored")
    if not section.options:
        raise ModelError(
            f"{source.path} has no `key=value` line, so it is no .data file. If it lists the classes, give it as the "
            f"names, or write a .data file with the line names={source.path}"
        )
    classes = section.integer("classes", 1, 1, MAX_CHANNELS) if "classes" in section.options else None
    return Data(source.path, section.options, classes, section.integer("top", 1, 1, MAX_CHANNELS))
