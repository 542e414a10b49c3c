import re
import shutil
from pathlib import Path, PurePath

import numpy as np
import pytest

import yolocl
from tests.support.conformance import SHARED, needs_shared
from tests.support.devices import load_open
from yolocl.evaluation.datasets import Sample, read_dataset
from yolocl.evaluation.labels import Labels
from yolocl.evaluation.predictions import predict
from yolocl.evaluation.scores import score
from yolocl.pipeline.sources import Source
from yolocl.results.detections import Detections

A, B, ELSEWHERE = (0, 0, 32, 32), (64, 64, 96, 96), (0, 100, 20, 120)


def labels(boxes):
    return Labels(np.zeros(len(boxes), np.int64), np.reshape(boxes, (-1, 4)) / 128)


def image(truths, detections, difficult=(), class_id=0):
    """Truths are of class 0, and `detections` maps falling confidences to boxes."""
    boxes, confidences = np.float32(list(detections.values())).reshape(-1, 4), np.float32(list(detections))
    found = Detections(boxes, confidences, np.full(len(boxes), class_id, np.int32), [""] * len(boxes), (128, 128))
    return Sample(Source("a", Path("a"), PurePath("a")), labels(truths), labels(difficult)), found


@pytest.mark.parametrize(("points", "ap"), [(0, (1 + 2 / 3) / 2), (11, (6 + 5 * 2 / 3) / 11), (2, (1 + 2 / 3) / 2)])
def test_detections_are_ranked_across_images(points, ap):
    images = [image([A], {0.9: A, 0.8: ELSEWHERE}), image([B], {0.1: B})]
    scores = score(images, 1, points=points)
    assert scores.map == pytest.approx(ap)
    assert scores.counts == (1, 1, 1, 1.0)
    assert (scores.counts.precision, scores.counts.recall, scores.counts.f1, scores.counts.average_iou) == (0.5,) * 4


def test_a_detection_has_no_second_choice():
    scores = score([image([A, (0, 0, 32, 40)], {0.9: A, 0.8: (0, 0, 32, 33)})], 1)
    assert (scores.map, scores.counts[:3]) == (0.5, (1, 1, 1))


def test_the_overlap_must_exceed_the_threshold():
    half = [image([A], {0.9: (0, 0, 32, 16)})]
    assert (score(half, 1).map, score(half, 1, iou_thresh=0.49).map) == (0, 1)


def test_classes_do_not_mix_and_all_count_in_the_mean():
    scores = score([image([A], {0.5: A}), image([A], {0.9: A}, class_id=2)], 4)
    assert [one.ap for one in scores.classes] == [0.5, 0, 0, 0]
    assert (scores.map, scores.classes[2].counts.fp) == (0.125, 1)


def test_a_difficult_object_is_left_out_of_the_ap_only():
    scores = score([image([A], {0.9: B, 0.8: A}, difficult=[B])], 1)
    assert (scores.map, scores.detections, scores.counts[:3]) == (1, 1, (1, 1, 0))


@pytest.mark.filterwarnings("error")
def test_empty_and_infinite_boxes_match_nothing():
    odd = image([(5, 5, 5, 5)], {0.9: (5, 5, 5, 5), 0.8: (-np.inf, 0, np.inf, 0)})
    scores = score([odd, image([], {}), image([A], {})], 1, points=11)
    assert (scores.map, scores.images, scores.counts) == (0, 3, (0, 2, 2, 0))


@pytest.mark.parametrize(("images", "points", "message"), [([], 0, "no image"), ([image([], {})], 1, "points")])
def test_refusals(images, points, message):
    with pytest.raises(yolocl.YoloclError, match=message):
        score(images, 1, points=points)


@needs_shared
def test_darknets_printed_figures(tmp_path, monkeypatch):
    real = SHARED / "real"
    for folder, copy in (("images", "images"), ("cli", "cli"), ("cli/truth", "images")):
        for file in (real / folder).glob("*.*"):
            (tmp_path / copy).mkdir(exist_ok=True)
            shutil.copyfile(file, tmp_path / copy / file.name)
    monkeypatch.chdir(tmp_path)
    with load_open(real / "yolo-fastest-1.1.cfg", real / "yolo-fastest-1.1.weights", device="reference") as model:
        predictions = list(predict(model.runner, read_dataset(Path("cli/coco.data"), 80, pytest.fail), pytest.fail))
    for name, iou, points in (("map_stdout.txt", 0.5, 0), ("map_points11_iou75_stdout.txt", 0.75, 11)):
        printed, scores = (real / "cli" / name).read_text(), score(predictions, 80, iou, points)
        rows = [(f"{one.ap:.2%}", str(one.counts.tp), str(one.counts.fp)) for one in scores.classes]
        assert rows == re.findall(r"ap = (\S+)\s+\(TP = (\d+), FP = (\d+)", printed)
        total = scores.counts
        assert f"detections_count = {scores.detections}, unique_truth_count = {total.truths} " in printed
        assert f"precision = {total.precision:.2f}, recall = {total.recall:.2f}, F1-score = {total.f1:.2f}" in printed
        assert (
            f"TP = {total.tp}, FP = {total.fp}, FN = {total.fn}, average IoU = {100 * total.average_iou:.2f}" in printed
        )
        assert f" = {scores.map:.6f}, or" in printed
