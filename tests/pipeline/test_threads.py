import itertools
import threading
import time
from contextlib import closing

import pytest

from yolocl.pipeline.threads import OrderedMap


def test_results_keep_their_order():
    second_done = threading.Event()

    def work(number):
        assert number or second_done.wait(60)
        second_done.set()
        return -number

    with closing(OrderedMap(work, range(20), threads=2, ahead=4)) as results:
        assert list(results) == [-number for number in range(20)]
        assert list(results) == []


def test_only_a_few_items_are_read_ahead():
    items = itertools.count()
    with closing(OrderedMap(int, items, threads=2, ahead=4)) as results:
        assert list(itertools.islice(results, 100)) == list(range(100))
    assert next(items) <= 104


@pytest.mark.parametrize("in_the_source", [False, True])
def test_an_error_comes_in_its_place(in_the_source):
    items, work = [1, 2, 0, 3], lambda number: 6 // number
    stage = OrderedMap(int, map(work, items), 4, 8) if in_the_source else OrderedMap(work, items, 4, 8)
    with closing(stage) as results:
        assert [next(results), next(results)] == [6, 3]
        assert not results.ready_by(time.monotonic() + 60)
        with pytest.raises(ZeroDivisionError):
            next(results)


def test_a_silent_source_holds_back_nothing_before_it_and_is_closed():
    speak, closed = threading.Event(), threading.Event()

    def source():
        try:
            yield 1
            assert speak.wait(60)
            yield from itertools.count(2)
        finally:
            closed.set()

    with closing(OrderedMap(int, source(), 2, 4)) as results:
        assert next(results) == 1
        assert not results.ready_by(time.monotonic() + 0.01)
        speak.set()
        assert results.ready_by(time.monotonic() + 60)
        assert next(results) == 2
    assert closed.wait(60)


def test_a_thread_that_cannot_start_is_an_error_and_no_wait(monkeypatch):
    start = threading.Thread.start

    def only_the_feeder(thread):
        if threading.current_thread() is not threading.main_thread():
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", only_the_feeder)
    with closing(OrderedMap(int, range(3), threads=2, ahead=4)) as results:
        results._feeder.join()
        assert results._in_order.qsize() == 2  # the error, and the end
        with pytest.raises(RuntimeError, match="can't start"):
            next(results)
