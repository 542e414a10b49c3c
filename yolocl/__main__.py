"""The program, as `python -m yolocl` and `yolocl` start it."""

import atexit
import os
import sys
from contextlib import suppress

from yolocl.cli.main import main


def run() -> int:
    """Python would spend a tenth of a second on freeing modules and a GPU's buffers one by one. That is skipped."""
    status = None

    @atexit.register  # the first to be registered runs last
    def leave() -> None:
        is_the_program = getattr(sys.modules["__main__"], "run", None) is run  # and not called by another
        with suppress(OSError, ValueError):  # Python then reports it
            if status is not None and is_the_program:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    status = main()
    return status


if __name__ == "__main__":
    sys.exit(run())
