"""Runs the named checks, or all. Each ends on a line that says what passed, or what failed."""

from __future__ import annotations

import argparse
import sys
import time
from importlib import import_module

from platform_checks.tools import CheckFailed

NAMES = ("amd", "intel", "mesa", "arm", "windows")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/platforms", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"there is no check {unknown[0]!r}; choose from {', '.join(NAMES)}")
    failed = False
    for name in names:
        began = time.monotonic()
        try:
            outcome = f"passed: {import_module(f'platform_checks.{name}').check()}"
        except CheckFailed as failure:
            outcome, failed = f"FAILED: {failure}", True
        print(f"{name} {outcome} ({time.monotonic() - began:.0f} s)", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
