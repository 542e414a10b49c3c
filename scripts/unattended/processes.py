"""yolocl as users run it: in a process of its own."""

from __future__ import annotations

import mmap
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def running(*words: object, stderr: int | None = None) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", "yolocl", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def resident_megabytes(pid: int) -> str:
    return f"{int(Path(f'/proc/{pid}/statm').read_text().split()[1]) * mmap.PAGESIZE / 1e6:.1f}"
