"""Starting another Python."""

import sys


def python_command(code: str, *arguments: str) -> list[str]:
    """Runs `code` with the modules that this process finds. Left alone, it would look in the working folder first."""
    return [sys.executable, "-c", f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; {code}", *arguments]
