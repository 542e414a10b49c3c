"""Runs Python in a process of its own, for what cannot be undone: a driver's settings, a fork, peak memory."""

import os
import subprocess
import sys
import textwrap

from tests.support.conformance import REPOSITORY

_HUNG = 300  # seconds


def start_python(code, *arguments, **variables):
    """`variables` are added to the environment, or with None taken out of it."""
    environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=REPOSITORY, env=environment, text=True, **pipes)


def output_of(process):
    """What it printed. It must end well, with nothing on stderr."""
    try:
        output, errors = process.communicate(timeout=_HUNG)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, ""), errors
    return output.strip()


def run_python(code, *arguments, **variables):
    return output_of(start_python(code, *arguments, **variables))
