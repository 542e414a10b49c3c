"""Work in threads that keeps its order, and holds only a few items at a time."""

from __future__ import annotations

import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CODEC_THREADS = min(os.cpu_count() or 1, 8)  # for decoding pictures, and as many for saving them


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Generator[Result, None, None]:
    """As `map`, up to two items for each thread ahead of the caller, in whose own thread `items` is read."""
    pool = ThreadPoolExecutor(threads)
    started: deque[Future[Result]] = deque()
    try:
        for item in items:
            started.append(pool.submit(work, item))
            while started and (len(started) >= 2 * threads or started[0].done()):
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """The same items, none of them None, made in another thread."""
    made = ordered_map(lambda _: next(items, None), itertools.count(), threads=1)
    try:
        while (item := next(made)) is not None:
            yield item
    finally:
        made.close()
