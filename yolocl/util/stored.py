"""Reads yolocl's own JSON files, each of which opens with the name and the version of its format."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yolocl.errors import InputError

_MAX_BYTES = 64 << 20


def header(kind: str, version: int) -> dict[str, Any]:
    return {"format": f"yolocl {kind}", "version": version}


def read_stored(path: Path, kind: str, version: int, remedy: str, oldest: int | None = None) -> dict[str, Any]:
    """The fields of a `kind` file of this `version`, or from `oldest` to it. `remedy` is a sentence for any error."""
    try:
        exists = path.is_file()
        fields = json.loads(path.read_bytes()) if exists and path.stat().st_size <= _MAX_BYTES else None
    except OSError as error:
        raise InputError(f"{path}: cannot read the {kind} file: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not a {kind} file ({error}). {remedy}") from error
    if not exists:
        raise InputError(f"{path}: no such {kind} file. {remedy}")
    if not isinstance(fields, dict) or fields.get("format") != f"yolocl {kind}":
        raise InputError(f"{path} is not a {kind} file. {remedy}")
    if fields.get("version") not in range(oldest or version, version + 1):
        raise InputError(
            f"{path} is in version {fields.get('version')!r} of the {kind} format, and this yolocl reads version "
            f"{version}. Upgrade yolocl."
        )
    return fields


@contextmanager
def fields_of(path: Path, remedy: str) -> Iterator[None]:
    """Turns a missing or mistyped field into an error that names the file."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{path} lacks the field {error}. {remedy}") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} has a wrong field: {error}. {remedy}") from error
