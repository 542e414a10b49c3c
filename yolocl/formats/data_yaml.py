"""Reads the data.yaml with which Ultralytics' tools describe a data set."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yolocl.errors import InputError
from yolocl.formats.darknet.files import read_lines
from yolocl.util.limits import MAX_CHANNELS, MAX_NAMES_BYTES

_NOTHING = ("", "null", "Null", "NULL", "~")


@dataclass(frozen=True)
class DataYaml:
    path: Path
    names: list[str] | None  # by class id
    has_keypoints: bool
    _fields: dict[str, Any]

    def validation_images(self) -> list[Path]:
        """The folders and lists of `val`."""
        entries = self._fields.get("val", self._fields.get("valid", self._fields.get("validation", "")))
        entries = entries if isinstance(entries, list) else [entries]
        if not entries or not all(isinstance(entry, str) and entry not in _NOTHING for entry in entries):
            raise InputError(f"{self.path}: it has no `val:`; add one that names a folder or a list of images")
        return [self._locate(entry) for entry in entries]

    def _locate(self, entry: str) -> Path:
        """`path` is often that of another machine, and Roboflow writes ../valid/images for a folder beside it."""
        here, root = self.path.parent, self._fields.get("path", "")
        given = [Path(root.replace("\\", "/"))] if isinstance(root, str) and root not in _NOTHING else []
        folders = [*(here / folder for folder in given), *given, here, Path()]
        name = entry.replace("\\", "/")
        places = [folder / relative for folder in folders for relative in (name, name.removeprefix("../"))]
        if found := next(filter(os.path.exists, places), None):
            return found
        raise InputError(f"{self.path}: `val: {entry}` leads to {places[0]}, which is missing; correct it or `path:`")


def read_data_yaml(path: Path) -> DataYaml:
    import yaml

    try:  # as plain text, or else a class named `no` or `007` would change
        fields = yaml.load("\n".join(read_lines(path, "YAML", MAX_NAMES_BYTES)), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"{path}{line}: not YAML: {getattr(error, 'problem', None) or error}") from error
    if not isinstance(fields, dict):
        raise InputError(f"{path}: not a data set's YAML, which has `val:` and `names:`")
    return DataYaml(path, _names(fields.get("names"), path), "kpt_shape" in fields, fields)


def _names(names: object, path: Path) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, dict) and all(key.isdecimal() and len(key) < 9 and int(key) < MAX_CHANNELS for key in names):
        by_id = {int(key): name for key, name in names.items()}
        names = [by_id.get(class_id, str(class_id)) for class_id in range(max(by_id, default=-1) + 1)]
    if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: `names:` must list the classes, or give each number its name")
    return names
