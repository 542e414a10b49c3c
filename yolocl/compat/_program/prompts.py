"""The images of `test` and `predict`: the one that was named, or one for each line of stdin."""

from __future__ import annotations

import io
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from yolocl.compat._program.job import DarknetJob

_Result = TypeVar("_Result")


def image_names(job: DarknetJob) -> Iterator[str]:
    """Prompts only when the next name is wanted: programs take the prompt for the end of an image's results."""
    if job.request.source:
        yield job.request.source
        return
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="surrogateescape")
    while True:
        job.console.prompt("Enter Image Path: ")
        if not (line := sys.stdin.readline() if sys.stdin else ""):
            return
        name = line.lstrip("\ufeff").rstrip("\r\n")
        if name.strip():
            yield name


def timed(job: DarknetJob, name: str, predict: Callable[[], _Result]) -> _Result:
    started = time.perf_counter()
    result = predict()
    job.console.write(f"{name}: Predicted in {1000 * (time.perf_counter() - started):f} milli-seconds.\n")
    return result
