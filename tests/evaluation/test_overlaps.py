import tracemalloc

import numpy as np
import pytest

from tests.support.labelled import random_prediction
from yolocl.evaluation import overlaps
from yolocl.evaluation.scores import score


@pytest.mark.parametrize("same_class", [True, False])
def test_blocks_give_what_all_pairs_give(monkeypatch, same_class):
    sample, found = random_prediction(np.random.default_rng(0), 100, largest=60)
    found.xyxy[:2] = [[-np.inf, 0, np.inf, 9], [np.nan] * 4]
    whole = overlaps.best_overlap(found, sample.truths, same_class=same_class)
    monkeypatch.setattr(overlaps, "_MOST_PAIRS", 20)
    split, touching = overlaps.best_overlap(found, sample.truths, same_class=same_class), whole.amount > 0
    assert np.array_equal(split.amount, whole.amount)
    assert np.array_equal(split.label[touching], whole.label[touching])
    assert touching.sum() > 100


def test_a_crowd_costs_in_proportion():
    pairs = []
    for objects in (1000, 10_000):
        sample, found = random_prediction(np.random.default_rng(0), objects, largest=400 / objects**0.5)
        blocks = overlaps._blocks(overlaps.as_fractions(found), sample.truths.xyxy)
        pairs.append(sum(len(rows) * len(near) for rows, near in blocks))
    assert pairs[1] < 15 * pairs[0]
    tracemalloc.start()
    scores = score([(sample, found)], 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (scores.counts.truths, peak < 20e6) == (10_000, True)
