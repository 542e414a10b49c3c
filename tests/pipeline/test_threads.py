import itertools
import threading

import pytest

from yolocl.pipeline.threads import ordered_map, read_ahead


def test_results_keep_their_order():
    second_done = threading.Event()

    def work(number):
        assert number or second_done.wait(60)
        second_done.set()
        return -number

    assert list(ordered_map(work, range(20), threads=2)) == [-number for number in range(20)]


def test_only_a_few_items_are_read_ahead():
    for stage in (lambda items: ordered_map(int, items, threads=2), read_ahead):
        items = itertools.count()
        results = stage(items)
        assert list(itertools.islice(results, 100)) == list(range(100))
        results.close()
        assert next(items) <= 104


def test_an_error_comes_in_its_place():
    results = ordered_map(lambda number: 6 // number, [1, 2, 0, 3], threads=4)
    assert [next(results), next(results)] == [6, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)
