"""A stage of a pipeline: work in threads that keeps its order, and holds only a few items at a time.

A `ThreadPoolExecutor` would spend as long under Python's lock on each item as all the rest of a picture's way does.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, NamedTuple, TypeVar

from yolocl.errors import YoloclError
from yolocl.util.resources import Worker

Item = TypeVar("Item")
Mapped = TypeVar("Mapped")

_POLL_SECONDS = 0.002
_STALL_SECONDS = 1.0  # for which `close` waits for a source that is silent


class Ready(NamedTuple):
    """An item that is its own outcome, so that no worker is woken for it."""

    outcome: Any


class _Task:
    __slots__ = ("error", "unfinished", "value")

    def __init__(self, item: Any) -> None:
        self.value = item  # and later its outcome
        self.error: BaseException | None = None
        self.unfinished = threading.Lock()
        self.unfinished.acquire()


class OrderedMap(Generic[Mapped]):
    """As `map`, ahead of its reader. It must be closed.

    `items` is read by a thread of its own, so a slow item never holds back the outcomes before it.
    `ahead` is the most items that are started and not yet read, and the reader may change it.
    """

    def __init__(self, work: Callable[[Item], Mapped], items: Iterable[Item | Ready], threads: int, ahead: int) -> None:
        self.ahead, self._process = ahead, os.getpid()
        self._waiting: SimpleQueue[_Task | None] = SimpleQueue()  # for a worker. None ends each queue
        self._in_order: SimpleQueue[_Task | None] = SimpleQueue()
        self._permits: SimpleQueue[None] = SimpleQueue()
        self._head: _Task | None = None
        self._permitted, self._closed = 0, False
        self._permit()
        self._workers: list[threading.Thread] = []
        self._feeder = _start(self._feed, work, iter(items), threads)

    def __iter__(self) -> Iterator[Mapped]:
        return self

    def __next__(self) -> Mapped:
        if os.getpid() != self._process:
            raise YoloclError("A forked process cannot go on with its parent's stream. Use multiprocessing's 'spawn'.")
        if (task := self._await(block=True)) is None:
            raise StopIteration
        self._head = None
        self._permitted -= 1
        self._permit()
        if task.error:
            raise task.error
        outcome: Mapped = task.value
        return outcome

    def ready_by(self, deadline: float) -> bool:
        """Whether the next outcome is there by this `time.monotonic`, and is no exception.

        It looks now and then, and so is woken once for several outcomes.
        """
        while True:
            with suppress(Empty):
                return (task := self._await(block=False)) is not None and task.error is None
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)

    def close(self, patience: float | None = None) -> None:
        """Drops the work that has not started, and waits for the rest, or for at most `patience` seconds."""
        self._closed = True
        for queue in (self._permits, self._waiting, self._in_order):
            queue.put(None)
        deadline = None if patience is None else time.monotonic() + patience
        self._feeder.join(_STALL_SECONDS if patience is None else patience)
        for worker in self._workers:
            worker.join(_left(deadline))

    def _await(self, *, block: bool) -> _Task | None:
        """The next task, once it is finished. None at the end."""
        self._head = task = None if self._closed else self._head or self._in_order.get(block)
        if task is None:
            self._in_order.put(None)
        elif task.unfinished.acquire(block):
            task.unfinished.release()
        else:
            raise Empty
        return None if self._closed else task

    def _permit(self) -> None:
        """Several at a time, so that the feeder is woken less often."""
        if self.ahead - self._permitted > self.ahead // 8:
            for _ in range(self.ahead - self._permitted):
                self._permits.put(None)
            self._permitted = self.ahead

    def _feed(self, work: Callable[[Item], Mapped], items: Iterator[Item | Ready], threads: int) -> None:
        try:
            while self._permits.get() is None and not self._closed:
                task = _Task(next(items))
                if isinstance(task.value, Ready):
                    task.value = task.value.outcome
                    task.unfinished.release()
                    self._in_order.put(task)
                    continue
                if len(self._workers) < threads:  # first, so that no task waits for a thread that could not start
                    self._workers.append(_start(self._work, work))
                self._waiting.put(task)
                self._in_order.put(task)
        except StopIteration:
            pass
        except BaseException as error:  # it comes to the reader in its place
            failed = _Task(None)
            failed.error = error
            failed.unfinished.release()
            self._in_order.put(failed)
        finally:
            self._in_order.put(None)
            self._waiting.put(None)
            if isinstance(items, Generator):
                items.close()

    def _work(self, work: Callable[[Item], Mapped]) -> None:
        while task := self._waiting.get():
            try:
                task.value = None if self._closed else work(task.value)
            except BaseException as error:
                task.error = error
            task.unfinished.release()
            del task  # or an idle worker would hold a picture
        self._waiting.put(None)


def _start(function: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = Worker(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _left(deadline: float | None) -> float | None:
    return deadline and max(0, deadline - time.monotonic())
