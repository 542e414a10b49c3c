"""A stage of a pipeline: work in threads that keeps its order, and holds only a few items at a time."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_STALL_SECONDS = 1.0  # for which `close` waits for a source that is silent


class OrderedMap(Generic[Outcome]):
    """As `map`, ahead of its reader. It must be closed.

    `items` is read by a thread of its own, so a slow item never holds back the outcomes before it.
    `ahead` is the most items that are started and not yet read, and the reader may change it.
    """

    def __init__(self, work: Callable[[Item], Outcome], items: Iterable[Item], threads: int, ahead: int) -> None:
        self.ahead = ahead
        self._pool = ThreadPoolExecutor(threads)
        self._started: SimpleQueue[Future[Outcome] | None] = SimpleQueue()  # None ends it
        self._permits: SimpleQueue[None] = SimpleQueue()
        self._head: Future[Outcome] | None = None
        self._permitted, self._closed = 0, False
        self._permit()
        self._feeder = threading.Thread(target=self._feed, args=(work, iter(items)), daemon=True)
        self._feeder.start()

    def __iter__(self) -> Iterator[Outcome]:
        return self

    def __next__(self) -> Outcome:
        if (head := self._await(None)) is None:
            raise StopIteration
        self._head = None
        self._permitted -= 1
        self._permit()
        return head.result()

    def ready_by(self, deadline: float) -> bool:
        """Whether the next outcome is there by this `time.monotonic`, and is no exception."""
        with suppress(Empty, futures.TimeoutError):
            return (head := self._await(deadline)) is not None and head.exception() is None
        return False

    def close(self) -> None:
        """Waits for the work that is under way, and drops the rest."""
        self._closed = True
        self._permits.put(None)
        self._started.put(None)
        self._feeder.join(_STALL_SECONDS)
        self._pool.shutdown(cancel_futures=True)

    def _await(self, deadline: float | None) -> Future[Outcome] | None:
        """The next outcome, once it is there. None at the end."""

        def left() -> float | None:
            return deadline and max(0, deadline - time.monotonic())

        self._head = None if self._closed else self._head or self._started.get(timeout=left())
        if self._head is None:
            self._started.put(None)
        else:
            self._head.exception(left())
        return self._head

    def _permit(self) -> None:
        while self._permitted < self.ahead:
            self._permitted += 1
            self._permits.put(None)

    def _feed(self, work: Callable[[Item], Outcome], items: Iterator[Item]) -> None:
        try:
            while self._permits.get() is None and not self._closed:
                self._started.put(self._pool.submit(work, next(items)))
        except StopIteration:
            pass
        except BaseException as error:  # it comes to the reader in its place
            failed: Future[Outcome] = Future()
            failed.set_exception(error)
            self._started.put(failed)
        finally:
            self._started.put(None)
            if isinstance(items, Generator):
                items.close()
