"""Starting another Python."""

import sys
from pathlib import Path


def python_command(code: str, *arguments: str) -> list[str]:
    """Runs `code` with the modules that this process finds. Left alone, it would look in the working folder first."""
    return [sys.executable, "-c", f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; {code}", *arguments]


def is_plain_python() -> bool:
    """Otherwise `sys.executable` is a program that Python is built into, which must not be started again."""
    return not getattr(sys, "frozen", False) and Path(sys.executable or "").name.lower().startswith("python")
