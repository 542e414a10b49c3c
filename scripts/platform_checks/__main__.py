"""Runs the named checks, or all. Each ends on a line that says what passed, or what failed."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib import import_module

from platform_checks.tools import CheckFailed

NAMES = ("windows", "arm", "amd", "intel", "mesa")  # the longest first, so that all cores end together


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/platforms", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"there is no check {unknown[0]!r}; choose from {', '.join(NAMES)}")
    chosen = [name for name in NAMES if name in names]
    return 0 if (passes(*chosen) if len(chosen) == 1 else all_pass(chosen)) else 1


def passes(name: str) -> bool:
    began = time.monotonic()
    try:
        passed, outcome = True, import_module(f"platform_checks.{name}").check()
    except CheckFailed as failure:
        passed, outcome = False, str(failure)
    except Exception as error:
        traceback.print_exc()
        passed, outcome = False, repr(error)
    print(f"{name} {'passed' if passed else 'FAILED'}: {outcome} ({time.monotonic() - began:.0f} s)", flush=True)
    return passed


def all_pass(names: list[str]) -> bool:
    """Side by side, one for each core. Each is printed whole when it ends."""

    def apart(name: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "platform_checks", name]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    checks = {pool.submit(apart, name): name for name in names}
    try:
        for check in as_completed(checks):
            print(check.result().stdout, end="", flush=True)
            if (status := check.result().returncode) < 0:
                print(f"{checks[check]} FAILED: it was ended by signal {-status}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return not any(check.result().returncode for check in checks)


if __name__ == "__main__":
    sys.exit(main())
