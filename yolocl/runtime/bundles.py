"""A bundle: a folder of compiled programs, with a manifest that holds the checksum of each file and of itself."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yolocl.errors import InputError
from yolocl.util.files import write_whole
from yolocl.util.stored import fields_of, header, read_stored

VERSION = 1
MANIFEST = "bundle.json"
REMEDY = "Copy the bundle again, or make it with `yolocl compile`."

_FILE_NAME = re.compile(r"\w[\w.]*")


@dataclass(frozen=True)
class Bundle:
    path: Path
    fields: Mapping[str, Any]  # `kind` is "fpga" or "device"; the rest depends on that
    files: Mapping[str, bytes]

    def write(self) -> None:
        """The manifest goes last, so that a bundle is never taken for whole too early."""
        stale = set(read_manifest(self.path)["files"]) - set(self.files) if is_bundle(self.path) else set()
        for name, content in self.files.items():
            write_whole(self.path / name, content)
        checksums = {name: checksum(content) for name, content in self.files.items()}
        manifest = {**header("bundle", VERSION), **self.fields, "files": checksums}
        write_whole(self.path / MANIFEST, json.dumps(manifest | {"checksum": _seal(manifest)}, indent=2).encode())
        for name in stale:
            (self.path / name).unlink(missing_ok=True)


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_bundle(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def read_manifest(path: Path) -> dict[str, Any]:
    manifest = read_stored(path / MANIFEST, "bundle", VERSION, REMEDY)
    if manifest.pop("checksum", None) != _seal(manifest):
        raise InputError(f"{path} is damaged: {MANIFEST} does not match its checksum. {REMEDY}")
    with fields_of(path / MANIFEST, REMEDY):
        if manifest["kind"] not in ("fpga", "device") or not all(map(_FILE_NAME.fullmatch, manifest["files"].keys())):
            raise ValueError("its kind or a file's name")
    return manifest


def read_bundle(path: Path) -> Bundle:
    """Checks every file before any is used, since a damaged binary can crash a driver."""
    manifest, files = read_manifest(path), {}
    for name, expected in manifest.pop("files").items():
        try:
            files[name] = (path / name).read_bytes()
        except OSError as error:
            raise InputError(f"{path} is damaged: cannot read {name} ({error.strerror}). {REMEDY}") from error
        if checksum(files[name]) != expected:
            raise InputError(f"{path} is damaged: {name} does not match its checksum. {REMEDY}")
    return Bundle(path, manifest, files)


def _seal(manifest: Mapping[str, Any]) -> str:
    return checksum(json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode())
