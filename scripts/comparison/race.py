"""Timing several calls against each other."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping

Call = Callable[[], object]

_ROUNDS = 5
_FEWEST_CALLS = 2  # in a round


def race(calls: Mapping[str, Call], seconds: float, rest: float = 0.0) -> dict[str, float]:
    """Each call's median milliseconds. They take turns of `seconds`, so that drift hits all alike.

    `rest` before each turn lets the previous engine's spinning threads go to sleep.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            time.sleep(rest)
            call()
            end, enough = time.perf_counter() + seconds, len(times[name]) + _FEWEST_CALLS
            while (start := time.perf_counter()) < end or len(times[name]) < enough:
                call()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(found) * 1e3 for name, found in times.items()}
