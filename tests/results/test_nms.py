import time
import tracemalloc

import numpy as np
import pytest

from yolocl.results.nms import suppress

pytestmark = pytest.mark.filterwarnings("error")

KINDS = [("default", 0.6), ("greedynms", 2.0), ("diounms", 1.0)]


def run(boxes, class_ids=None, threshold=0.45, kind="default", beta=0.6):
    boxes = np.asarray(boxes, np.float32).reshape(-1, 4)
    class_ids = np.zeros(len(boxes), np.int32) if class_ids is None else np.asarray(class_ids)
    return suppress(boxes, np.linspace(1, 0, len(boxes)), class_ids, threshold, kind, beta).tolist()


def overlaps(box, others, kind, beta):
    low, high = others[:, :2] - others[:, 2:] / 2, others[:, :2] + others[:, 2:] / 2
    own_low, own_high = box[:2] - box[2:] / 2, box[:2] + box[2:] / 2
    shared = (np.minimum(high, own_high) - np.maximum(low, own_low)).clip(0).prod(axis=1)
    iou = shared / (box[2:].prod() + others[:, 2:].prod(axis=1) - shared)
    diagonal = ((np.maximum(high, own_high) - np.minimum(low, own_low)) ** 2).sum(axis=1)
    distance = ((others[:, :2] - box[:2]) ** 2).sum(axis=1) / diagonal
    return iou - {"default": 0, "greedynms": distance**0.6, "diounms": distance**beta}[kind]


def by_definition(boxes, class_ids, threshold, kind, beta):
    boxes, alive = boxes.astype(np.float64), np.ones(len(boxes), bool)
    for i in range(len(boxes)):
        if alive[i]:
            close = overlaps(boxes[i], boxes[i + 1 :], kind, beta) > threshold
            alive[i + 1 :] &= ~(close & (class_ids[i + 1 :] == class_ids[i]))
    return np.flatnonzero(alive).tolist()


def scatter(rng, count, smallest, largest):
    return np.hstack([rng.random((count, 2)), rng.uniform(smallest, largest, (count, 2))]).astype(np.float32)


@pytest.mark.parametrize(("kind", "beta"), KINDS)
@pytest.mark.parametrize("threshold", [0.05, 0.45, 0.8])
@pytest.mark.parametrize(
    ("count", "classes"), [(0, 1), (1, 1), (40, 3), (129, 1), (257, 1), (259, 1), (900, 30), (1500, 2)]
)
def test_agrees_with_the_definition(count, classes, threshold, kind, beta):
    rng = np.random.default_rng(count)
    boxes, class_ids = scatter(rng, count, 0.02, 0.6), (classes * rng.random(count) ** 3).astype(np.int32)
    assert run(boxes, class_ids, threshold, kind, beta) == by_definition(boxes, class_ids, threshold, kind, beta)


def test_a_batch_of_many_small_classes():
    rng = np.random.default_rng(0)
    boxes, class_ids = scatter(rng, 4500, 0.2, 0.6), rng.integers(0, 200, 4500)
    assert run(boxes, class_ids) == by_definition(boxes, class_ids, 0.45, "default", 0)


def test_a_chain_in_which_each_box_saves_the_next_but_one():
    chain = [[0.1 * place, 0.5, 0.4, 0.4] for place in range(100)]
    assert run(chain * 2, [0] * 100 + [1] * 100) == list(range(0, 200, 2))


def test_a_removed_box_removes_nothing():
    assert run([[0.5, 0.5, 0.4, 0.4], [0.6, 0.5, 0.4, 0.4], [0.7, 0.5, 0.4, 0.4]]) == [0, 2]


def test_the_threshold_is_strict_and_zero_skips():
    half = [[0.5, 0.5, 0.5, 0.5], [0.5, 0.5, 0.5, 0.25]]
    assert [run(half, threshold=threshold) for threshold in (0.5, 0.49, 0)] == [[0, 1], [0], [0, 1]]


@pytest.mark.parametrize(("kind", "beta"), KINDS)
@pytest.mark.parametrize("copies", [2, 100])
def test_boxes_without_a_finite_area_overlap_nothing(copies, kind, beta):
    sizes = [(np.inf, 0.2), (np.inf, np.inf), (np.nan, 0.2), (0, 0), (0, 0.2), (-0.2, -0.2), (-0.1, 0.2), (np.inf, 0)]
    odd = [[0.5, 0.5, *size] for size in sizes] + [[np.nan, 0.5, 0.2, 0.2], [np.inf, 0.5, 0.2, 0.2]]
    boxes = [[0.5, 0.5, 0.2, 0.2], *odd * copies, [0.5, 0.5, 0.2, 0.2]]
    assert run(boxes, kind=kind, beta=beta) == list(range(len(boxes) - 1))


@pytest.mark.parametrize("count", [2, 400])
@pytest.mark.parametrize("size", [3e38, 1e-30])
def test_extreme_sizes_neither_overflow_nor_vanish(size, count):
    assert run([[0, 0, size, size]] * count, kind="greedynms") == [0]


@pytest.mark.parametrize(
    ("smallest", "largest", "classes"), [(0.0005, 0.001, 1), (0.001, 1, 1), (0.01, 0.5, 80), (0.01, 0.5, 9000)]
)
def test_a_hundred_thousand_candidates(smallest, largest, classes):
    rng = np.random.default_rng(0)
    boxes, class_ids = scatter(rng, 100_000, smallest, largest), rng.integers(0, classes, 100_000)
    start = time.process_time()
    kept = np.array(run(boxes, class_ids, kind="greedynms"))
    assert time.process_time() - start < 15
    for index in rng.integers(0, len(boxes), 50):
        rivals = boxes[kept[(kept < index) & (class_ids[kept] == class_ids[index])]].astype(np.float64)
        assert (index in kept) != (overlaps(boxes[index].astype(np.float64), rivals, "greedynms", 0) > 0.45).any()


def test_memory_is_bounded_when_everything_overlaps():
    rng = np.random.default_rng(0)
    boxes = (0.5 + rng.normal(0, 0.02, (100_000, 4))).astype(np.float32)
    tracemalloc.start()
    try:
        assert len(run(boxes)) < 10
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
