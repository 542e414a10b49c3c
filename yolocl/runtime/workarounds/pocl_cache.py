"""PoCL compiles in a cache folder of its own, and lists no device if it cannot write there."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from yolocl.util.paths import home


def provide_pocl_cache() -> None:
    """In a read-only home, point PoCL at yolocl's home or a temporary folder. Call it before `get_platforms()`."""
    if sys.platform == "win32" or "POCL_CACHE_DIR" in os.environ:
        return
    caches = os.environ.get("XDG_CACHE_HOME") or Path(os.environ.get("HOME", ""), ".cache")
    if _writable(Path(caches, "pocl", "kcache")):
        return
    with suppress(OSError):  # other drivers may work where nothing at all can be written
        own = home() / "pocl"
        os.environ["POCL_CACHE_DIR"] = str(own) if _writable(own) else _temporary_folder()


def _writable(folder: Path) -> bool:
    """Whether `folder` can be written, or can be made."""
    nearest = next((path for path in (folder, *folder.parents) if os.access(path, os.F_OK)), folder)
    return os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()


def _temporary_folder() -> str:
    folder, owner = tempfile.mkdtemp(prefix="yolocl-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder
