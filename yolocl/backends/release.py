"""Tells whether something stored was made by the same kernels."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from yolocl.runtime.bundles import checksum
from yolocl.util.paths import data_folder

_DECIDING = ("plan", "engine", "backends")  # the packages that decide which programs a model needs


@cache
def release_checksum() -> str:
    package = Path(__file__).resolve().parents[1]
    sources = [data_folder("kernels").rglob("*.cl"), *((package / name).rglob("*.py") for name in _DECIDING)]
    return checksum(b"".join(path.read_bytes() for paths in sources for path in sorted(paths)))
