import numpy as np
import pytest

from yolocl.pipeline import tiling
from yolocl.pipeline.tiling import merge_views, plan_views
from yolocl.results.detections import Detections

SIZE, TILE = (1000, 700), (200, 160)


def seen_in(view, boxes, class_ids, smallest, jitter):
    """What an ideal model would report: the visible part of each box, unless that is too small."""
    visible = boxes.clip(view[:2] * 2, view[2:] * 2) - view[:2] * 2
    kept = (visible[:, 2:] - visible[:, :2] >= smallest).all(axis=1)
    count = int(kept.sum())
    xyxy = visible[kept] + jitter.uniform(-1, 1, (count, 4))
    size = view[2] - view[0], view[3] - view[1]
    return Detections(
        xyxy.astype("f4"), jitter.uniform(0.3, 1, count).astype("f4"), class_ids[kept], ["x"] * count, size
    )


def merged(boxes, class_ids=None, smallest_in_whole=40):
    boxes, jitter = np.array(boxes, float).reshape(-1, 4), np.random.default_rng(0)
    class_ids = np.array(class_ids or [0] * len(boxes), "i4")
    whole, *tiles = views = plan_views(SIZE, TILE)
    results = [seen_in(whole, boxes, class_ids, smallest_in_whole, jitter)]
    return merge_views(views, results + [seen_in(tile, boxes, class_ids, 8, jitter) for tile in tiles])


def assert_once_each(found, boxes, pixels=8):
    assert len(found) == len(boxes)
    assert (np.abs(found.xyxy[:, None] - np.array(boxes)).max(axis=2).min(axis=0) <= pixels).all()
    assert (found.image_size, found.confidence.tolist()) == (SIZE, sorted(found.confidence.tolist(), reverse=True))


@pytest.mark.parametrize("size", [(201, 160), (1000, 700), (50, 4000)])
def test_tiles_cover_the_picture_and_overlap_by_a_quarter(size):
    whole, *tiles = plan_views(size, TILE)
    assert whole == (0, 0, *size)
    for axis in (0, 1):
        starts, ends = (np.unique([tile[axis + side] for tile in tiles]) for side in (0, 2))
        assert (starts[0], ends[-1]) == (0, size[axis])
        assert (ends[:-1] - starts[1:] >= TILE[axis] / 4).all()


def test_a_small_picture_is_one_view():
    assert plan_views((200, 90), TILE) == [(0, 0, 200, 90)]


@pytest.mark.parametrize("side", [16, 30, 70, 190, 330])
@pytest.mark.parametrize("smallest_in_whole", [0, 1000])
def test_every_object_is_found_once_wherever_the_seams_fall(side, smallest_in_whole):
    for shift in range(0, 140, 23):
        corners = [(x, y) for x in range(shift, 1000 - side, side + 19) for y in range(shift, 700 - side, side + 23)]
        boxes = [(x, y, x + side, y + side) for x, y in corners[:: 5 if side < 50 else 1]]
        assert_once_each(merged(boxes, smallest_in_whole=smallest_in_whole), boxes)


def test_a_small_object_in_front_of_a_large_one_stays():
    boxes = [(100, 100, 700, 600), (380, 300, 410, 330)]
    assert_once_each(merged(boxes), boxes)


def test_classes_are_never_merged_and_nothing_is_no_error():
    assert sorted(merged([(180, 140, 210, 170)] * 2, [0, 1]).class_id) == [0, 1]
    assert merged([]).xyxy.shape == (0, 4)


def test_a_piece_under_another_name_is_dropped():
    views, jitter = plan_views(SIZE, TILE), np.random.default_rng(0)
    box = np.array([(100, 60, 260, 140)], float)
    results = [seen_in(view, box, np.array([view != views[0]], "i4"), 8, jitter) for view in views]
    assert merge_views(views, results).class_id.tolist() == [0]


def test_a_crowd_takes_comparisons_in_proportion(monkeypatch):
    common, compared = tiling._common, []
    monkeypatch.setattr(tiling, "_common", lambda a, b: compared.append(np.size(a)) or common(a, b))

    def comparisons(step):
        compared.clear()
        boxes = [(x, y, x + step * 0.8, y + step * 0.8) for x in range(0, 960, step) for y in range(0, 640, step)]
        merged(boxes)
        return sum(compared)

    assert comparisons(20) < 5 * comparisons(40)  # for four times the objects


def test_agnostic_merges_across_classes():
    views, jitter = plan_views(SIZE, TILE), np.random.default_rng(0)
    box = np.array([(160, 40, 185, 70)], float)
    results = [seen_in(view, box, np.array([number], "i4"), 8, jitter) for number, view in enumerate(views[:3])]
    assert [len(merge_views(views[:3], results, agnostic=agnostic)) for agnostic in (False, True)] == [2, 1]


@pytest.mark.parametrize("agnostic", [False, True])
def test_weak_boxes_leave_the_others_as_they_were(agnostic):
    random, views = np.random.default_rng(0), plan_views((200, 200), (100, 100))
    results = []
    for left, top, right, bottom in views:
        corners = np.sort(random.uniform(0, right - left, (12, 2, 2)), axis=1).reshape(12, 4).astype(np.float32)
        scores, classes = -np.sort(-random.random(12, np.float32)), random.integers(2, size=12, dtype=np.int32)
        results.append(Detections(corners, scores, classes, [""] * 12, (right - left, bottom - top)))
    alone = merge_views(views, [found[found.confidence > 0.5] for found in results], agnostic=agnostic)
    together = merge_views(views, results, agnostic=agnostic, weak=0.5)
    assert len(together) > len(alone)
    assert list(together[together.confidence > 0.5]) == list(alone)
