"""`webcam --config`: a TOML file whose keys are the flags' names, with a table for each camera.

Each key is turned into its flag and given to the command's own parser, so that both are checked alike.
"""

from __future__ import annotations

import argparse
import copy
import difflib
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from yolocl.errors import InputError
from yolocl.util.passwords import hide_passwords

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

CAMERA_KEYS = (
    *("line", "zone", "ignore", "classes", "thresh", "track"),
    *("max-fps", "record", "blur", "no-labels", "resolution", "fps", "mjpg"),
)
_REPEATABLE = ("line", "zone", "ignore", "classes")
_NAME = re.compile(r"(?!\d+$)\w[\w .-]{0,59}")  # it goes into file names and addresses, where a number is an index


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(re.sub(r"^argument \S+: ", "", hide_passwords(message)))


def apply_site(
    add_arguments: Callable[[argparse.ArgumentParser], None], arguments: argparse.Namespace, typed: Sequence[str]
) -> list[str]:
    """Fills in what was not typed, and `named`: the arguments of each camera. Gives the file's keys as flags."""
    parser, path = _Parser(add_help=False, allow_abbrev=False), arguments.config
    add_arguments(parser)
    parser.add_argument("--json")
    site = _read(path)
    cameras = site.pop("cameras", {})
    known = {name.replace("_", "-") for name in vars(parser.parse_args([]))} - {"config", "named"}
    given = {word.partition("=")[0].removeprefix("--") for word in typed}
    given |= {"letterbox"} if "no-letterbox" in given else set()
    words: list[str] = []
    for key, value in site.items():
        unused = key.replace("_", "-") in given  # it is checked all the same
        own = _set(parser, copy.copy(arguments) if unused else arguments, f"{path}: ", key, value, known)
        words += [] if unused else own
    for one, other in (("model", "cfg"), ("names", "data")):
        if getattr(arguments, one) and getattr(arguments, other):
            raise InputError(f"{path}: {one}: it does not go with {other}; give one of them")
    if not isinstance(cameras, dict):
        raise InputError(f"{path}: cameras: must be a table for each camera, as in [cameras.door]")
    arguments.named = {name: _camera(parser, arguments, name, table) for name, table in cameras.items()}
    return words


def _read(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        return tomllib.loads(text)
    except UnicodeError as error:
        raise InputError(f"{path}: it is not UTF-8; save it as that") from error
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        key = re.match(r"\s*([^=]+?)\s*=", text.split("\n")[int(place[1]) - 1]) if place else None
        raise InputError(f"{path}: {f'{key[1]}: ' if key else ''}this is not valid TOML: {error}") from error


def _camera(parser: _Parser, shared: argparse.Namespace, name: str, table: object) -> argparse.Namespace:
    where, own = f"{shared.config}: cameras.{name}", copy.copy(shared)
    if not isinstance(table, dict):
        raise InputError(f'{where}: must be a table, as in [cameras.door], with source = "rtsp://..." below it')
    if not _NAME.fullmatch(name):
        raise InputError(f"{where}: a camera's name takes letters, digits, spaces, dots and dashes, and is no number")
    if own.record:
        own.record = own.record.with_stem(f"{own.record.stem}-{name}")
    for key, value in table.items():
        if key != "source":
            _set(parser, own, f"{where}.", key, value, (*CAMERA_KEYS, "source"))
    if type(source := table.get("source")) not in (str, int) or source == "":
        raise InputError(f"{where}.source: must be the camera's index, device, URL or file")
    own.source = str(source)
    return own


def _set(
    parser: _Parser, arguments: argparse.Namespace, where: str, key: str, value: Any, known: Collection[str]
) -> list[str]:
    flag, attribute = key.replace("_", "-"), key.replace("-", "_")
    try:
        if flag not in known:
            raise InputError(_unknown(parser, flag, known))

        if parser.get_default(attribute) is False and not isinstance(value, bool):
            raise InputError(f"must be true or false, not {value!r}")
        words = list(_words(flag, value))
        if value is False:
            parser.parse_args([f"--{flag}"])  # only a switch can be off
        setattr(arguments, attribute, getattr(parser.parse_args(words), attribute))
    except InputError as error:
        raise InputError(
            f"{where}{key}: {error}".replace("expected one argument", "must be a value, not true or false")
        ) from error
    return words


def _unknown(parser: _Parser, flag: str, known: Collection[str]) -> str:
    if flag.replace("-", "_") in vars(parser.parse_args([])) and "source" in known:
        return "this key is for all cameras; move it to the top of the file, above the first table"
    alike = difflib.get_close_matches(flag, known)
    return "there is no such key; " + (
        f"did you mean {alike[0]}?" if alike else "the keys are the names of webcam's flags"
    )


def _words(flag: str, value: Any) -> Iterator[str]:
    if isinstance(value, bool):
        yield from [f"--{flag}"] if value else ["--no-letterbox"] if flag == "letterbox" else []
    elif flag not in _REPEATABLE and isinstance(value, list | dict):
        raise InputError("must be one number or string, as on the command line")
    elif isinstance(value, dict):
        yield from (f"--{flag}={name}={_joined(points)}" for name, points in value.items())
    elif isinstance(value, list) and not (flag == "ignore" and value and all(map(_is_coordinate, value))):
        yield from (f"--{flag}={_joined(item)}" for item in value)
    else:
        yield f"--{flag}={_joined(value)}"


def _is_coordinate(value: object) -> bool:
    """A number, or one point."""
    return isinstance(value, int | float) or (isinstance(value, list) and len(value) == 2)


def _joined(value: object) -> str:
    return ",".join(map(_joined, value)) if isinstance(value, list) else str(value)
