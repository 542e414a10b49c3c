"""Where yolocl keeps and finds its files."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parents[1]


def home() -> Path:
    """The folder for downloaded models, compiled kernels and tuning results. It may not exist yet."""
    chosen = os.environ.get("YOLOCL_HOME")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("yolocl", appauthor=False)


def data_folder(name: str) -> Path:
    """`cfg`, `kernels`, `samples` or `weights`: inside the package when installed, beside it in a clone."""
    installed = _PACKAGE / "_data" / name
    return installed if installed.is_dir() else _PACKAGE.parent / name
