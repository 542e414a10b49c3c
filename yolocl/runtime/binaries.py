"""The cache of compiled programs. A damaged binary can crash a driver, so each file opens with its checksum."""

from __future__ import annotations

import hashlib
import logging
from pathlib import Path

from yolocl.runtime.devices import Device
from yolocl.util.files import write_whole
from yolocl.util.paths import home

_MAGIC = b"yolocl program 1\n"  # the number is the format's version


def driver_identity(device: Device) -> tuple[str, ...]:
    """What a device's entries in the cache are only good for."""
    return device.name, device.handle.platform.version, device.driver


def cache_path(*identity: str) -> Path:
    """Where the program goes that these strings (device, driver, options, source) identify."""
    return home() / "kernels" / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:40]}.bin"


def load_binary(path: Path) -> bytes | None:
    """The stored binary, or None if it is missing, unreadable or damaged."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    binary = data[len(_MAGIC) + hashlib.sha256().digest_size :]
    return binary if data == _wrapped(binary) else None


def store_binary(path: Path, binary: bytes) -> None:
    try:
        write_whole(path, _wrapped(binary))
    except OSError as error:  # a read-only home only costs time
        logging.getLogger("yolocl").debug("compiled kernels are not cached: %s", error)


def _wrapped(binary: bytes) -> bytes:
    return _MAGIC + hashlib.sha256(binary).digest() + binary
