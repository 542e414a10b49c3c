import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.labelled import SIDE, random_prediction
from yolocl.errors import YoloclError, YoloclWarning
from yolocl.evaluation import coco_metric
from yolocl.evaluation.coco import read_coco
from yolocl.evaluation.pairing import pair_categories
from yolocl.evaluation.scores import score

pytestmark = pytest.mark.filterwarnings("error::yolocl.YoloclWarning")
OBJECT = {"id": 5, "image_id": 1, "category_id": 1, "bbox": [20, 10, 40, 20]}
IMAGE = {"id": 1, "file_name": "a.png", "width": 80, "height": 40}
CATEGORIES = [{"id": 1, "name": "Barcode"}, {"id": 2, "name": "QR"}]


@pytest.fixture
def read(tmp_path):
    (tmp_path / "a.png").touch()

    def write_and_read(*objects, images=(IMAGE,), categories=CATEGORIES, names=("qr", "barcode")):
        content = {"images": images, "categories": categories, "annotations": [OBJECT | one for one in objects]}
        (tmp_path / "set.json").write_text(json.dumps(content))
        return read_coco(tmp_path / "set.json", names)

    return write_and_read


@pytest.mark.parametrize(
    ("changes", "image"),
    [
        ({}, {}),
        ({"image_id": "1", "category_id": "1", "iscrowd": "0"}, {}),
        ({"image_id": 1.0, "iscrowd": "false", "area": None}, {"id": "1", "width": "80", "height": 40.0}),
        ({"image_id": "a", "iscrowd": None, "bbox": ["20", "10", "40", "20"]}, {"id": "a", "file_name": ".\\a.png"}),
        ({}, {"file_name": "/data/upload/7/a.png"}),
        ({}, {"file_name": "C:\\photos\\a.png"}),
        ({"bbox": [60, 30, -40, -20], "iscrowd": False}, {}),
    ],
)
def test_as_exporters_write_it(read, changes, image):
    dataset = read(changes, images=[IMAGE | image])
    [sample], [objects] = dataset.samples, dataset.objects.values()
    assert (sample.truths.class_id.tolist(), sample.truths.xyxy.tolist()) == ([1], [[0.25, 0.25, 0.75, 0.75]])
    assert sample.source.location.is_file()
    assert (sample.size, objects["area"].tolist()) == ((80, 40), [800])


@pytest.mark.parametrize("crowd", [1, "1", True, "True", 1.0])
def test_a_crowd(read, crowd):
    [sample] = read({"iscrowd": crowd}).samples
    assert (len(sample.truths.xyxy), len(sample.difficult.xyxy)) == (0, 1)


def test_objects_that_match_nothing_are_counted(read):
    strays = {"image_id": 9}, {"image_id": 9}, {"category_id": 7}, {"category_id": 2}
    counted = r"2 match no image \(image_id 9\); 1 match no category \(category_id 7\); 1 match no class .*'QR'"
    with pytest.warns(YoloclWarning, match=f"of its 5 objects.*{counted}"):
        read({}, *strays, names=["barcode"])
    with pytest.raises(YoloclError, match=f"none of its objects.*{counted}"):
        read(*strays, names=["barcode"])


@pytest.mark.parametrize(
    "changes",
    [*({"bbox": [1, 2, 3, bad]} for bad in (np.nan, np.inf, "nan", None)), {"bbox": []}, {"iscrowd": "maybe"}],
)
def test_a_wrong_value_names_its_annotation(read, changes):
    with pytest.raises(YoloclError, match=f"`{next(iter(changes))}` must be .* annotation with id 5"):
        read(changes)


def test_boxes_in_other_units(read):
    with pytest.raises(YoloclError, match="its boxes are fractions"):
        read({"bbox": [0.25, 0.25, 0.5, 0.5]}, {"bbox": [0.8, 0.8, 0.9, 0.9]})
    with pytest.warns(YoloclWarning, match=r"1 of its 2 boxes reach far outside their images, as in .*a\.png"):
        read({"bbox": [-2, -2, 84, 44]}, {"bbox": [40, 10, 60, 30]})


def test_namesakes_in_missing_folders_are_not_taken_for_one_file(read):
    with pytest.raises(YoloclError, match="is not near it"):
        read({}, images=[IMAGE | {"id": day, "file_name": f"day{day}/a.png"} for day in (1, 2)])


@pytest.mark.parametrize(
    ("images", "message"),
    [([IMAGE | {"width": 0}], "the size 0 by 40"), ([IMAGE, IMAGE | {"file_name": "b"}], "two images")],
)
def test_wrong_images(read, images, message):
    with pytest.raises(YoloclError, match=message):
        read({}, images=images)


@pytest.mark.parametrize(
    ("categories", "names", "expected"),
    [
        (["Barcode", "QR"], ["qr", "barcode"], {0: 1, 1: 0}),
        (["all", "Traffic_Light", "car", "car"], ["car", "traffic light"], {1: 1, 2: 0, 3: 0}),
        (["A", "a"], ["a", "A"], {0: 1, 1: 0}),
        (["crane", "crane"], ["crane", "crane"], {0: 0, 1: 1}),
    ],
)
def test_pairing_by_name(categories, names, expected):
    assert pair_categories(categories, names, Path("set")) == expected


def test_the_rest_are_paired_by_id_and_shown():
    with pytest.warns(YoloclWarning, match="in order of id: 'couch' with 'sofa'$"):
        assert pair_categories(["couch", "Cat"], ["cat", "sofa"], Path("set")) == {0: 1, 1: 0}
    with pytest.warns(YoloclWarning, match="'1' with '0', '2' with '1'"):
        pair_categories(["1", "2"], ["0", "1"], Path("set"))
    with pytest.raises(YoloclError, match="neither by name nor in number"):
        pair_categories(["a"], ["b", "c"], Path("set"))


def test_the_figures_are_those_of_pycocotools_in_one_piece(read, tmp_path, monkeypatch):
    monkeypatch.setattr(coco_metric, "_IMAGES_AT_ONCE", 2)
    random, ids = np.random.default_rng(0), [10, 9, 30, 4, 5]
    made = [random_prediction(random, count, 2, 160) for count in (8, 0, 110, 5, 1)]
    made[3] = made[1][0], made[3][1]  # detections without objects
    objects, results = [], []
    for image_id, (sample, found) in zip(ids, made, strict=True):
        for kind, (left, top, right, bottom) in zip(*(sample.truths.class_id, sample.truths.xyxy * SIDE), strict=True):
            row = {
                "id": len(objects) + 1,
                "image_id": image_id,
                "category_id": int(kind),
                "iscrowd": len(objects) % 9 == 0,
            }
            objects.append(row | {"bbox": [left, top, right - left, bottom - top], "area": (right - left) * 30})
        for (left, top, right, bottom), confidence, kind, _ in found.clip():
            box = [left, top, right - left, bottom - top]
            results.append({"image_id": image_id, "category_id": kind, "bbox": box, "score": confidence})
    images = [IMAGE | {"id": image_id, "width": SIDE, "height": SIDE} for image_id in ids]
    dataset = read(*objects, images=images, categories=[{"id": i, "name": "abc"[i]} for i in range(3)], names="abc")
    metric, predictions = (
        coco_metric.CocoMetric(dataset),
        list(zip(dataset.samples, (found for _, found in made), strict=True)),
    )
    for sample, found in predictions:
        metric.add(sample.source, found)
    scores, statistics = metric.apply_to(score(predictions, 3))

    truth = COCO(tmp_path / "set.json")
    truth.dataset["info"] = {}
    whole = COCOeval(truth, truth.loadRes(results), "bbox")
    whole.evaluate()
    whole.accumulate()
    whole.summarize()
    assert [-1 if value is None else value for value in statistics.values()] == pytest.approx(
        whole.stats.tolist(), abs=1e-12
    )
    assert scores.map_labelled == pytest.approx(scores.map, abs=1e-12)
    assert 0.1 < scores.map < 0.9
