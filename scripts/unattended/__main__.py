"""scripts/measure: the figures of docs/performance.md for `serve`, tracking and counting."""

import argparse
from collections.abc import Callable
from pathlib import Path

from unattended import counting, serving


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/measure", description=__doc__)
    add = parser.add_subparsers(dest="kind", required=True).add_parser
    add("latency", help="a request against decoding and detect")
    add("rate", help="16 clients against detect on a folder")
    for name in ("request-memory", "tracking-memory"):
        add(name, help="resident memory over a long run").add_argument("--count", type=int, default=50_000)
    scores = add("counting", help="IDF1 and the error of lines' totals, for PETS 2009 S2.L1")
    scores.add_argument("video", type=Path)
    scores.add_argument("truth", type=Path, help="in MOTChallenge's form")
    scores.add_argument("--stride", type=int, default=1)
    arguments = parser.parse_args()
    reports: dict[str, Callable[[], str]] = {
        "latency": serving.latency,
        "rate": serving.rate,
        "request-memory": lambda: serving.memory(arguments.count),
        "tracking-memory": lambda: counting.memory(arguments.count),
        "counting": lambda: counting.scores(arguments.video, arguments.truth, arguments.stride),
    }
    print(reports[arguments.kind]())


if __name__ == "__main__":
    main()
