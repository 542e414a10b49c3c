import json
import sys

import cv2
import numpy as np
import pytest

from yolocl import Detection, Detections, YoloclError

IMAGE = np.zeros((48, 64, 3), np.uint8)


def found(*names):
    rows = np.arange(len(names), dtype="f4")
    xyxy = np.array([-5, 20, 30, 100], "f4") + 10 * rows[:, None]
    return Detections(xyxy, 1 - rows / 8, rows.astype("i4"), list(names), (64, 48))


def test_length_and_repr():
    assert (len(found()), repr(found())) == (0, "<Detections in 64x48: nothing>")
    some = found("cat", "dog", "dog")
    assert (len(some), repr(some)) == (3, "<Detections in 64x48: 2 dog, 1 cat>")
    assert repr(found(*"abcdefghijklm")).endswith("1 h, ...>")


def test_rows_are_plain_values():
    some = found("cat", "dog")
    assert list(some) == [Detection((-5, 20, 30, 100), 1, 0, "cat"), Detection((5, 30, 40, 110), 0.875, 1, "dog")]
    assert some[-1] == some[np.int64(1)] == list(some)[1]
    assert json.loads(json.dumps(some[1]._asdict()))["class_id"] == 1
    assert list(found()) == []


@pytest.mark.parametrize("rows", [np.array([False, True, True]), [False, True, True], slice(1, None), [1, -1]])
def test_chosen_rows_are_a_copy(rows):
    some = found("cat", "dog", "cow")
    chosen = some[rows]
    assert (list(chosen), chosen.image_size) == (list(some)[1:], (64, 48))
    assert not np.shares_memory(chosen.xyxy, some.xyxy)


def test_no_rows_and_wrong_rows():
    some = found("cat", "dog")
    assert some[some.confidence > 2].xyxy.shape == some[[]].xyxy.shape == found()[[]].xyxy.shape == (0, 4)
    for rows in (2, [True]):
        with pytest.raises(IndexError):
            some[rows]
    with pytest.raises(YoloclError, match="a mask with a value for each"):
        some[some.names == "dog"]


def test_clip():
    some = found("cat")
    assert (some.clip().xyxy.tolist(), some.clip().xyxy.dtype) == ([[0, 20, 30, 48]], np.float32)
    assert some.xyxy[0, 0] == -5


def test_draw(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), IMAGE)
    picture = found("cat").draw(IMAGE)
    assert picture[47, 10].any() and not IMAGE.any()
    np.testing.assert_array_equal(found("cat").draw(tmp_path / "a.png"), picture)
    with pytest.raises(YoloclError, match="for an image of 64x48, not 64x10"):
        found("cat").draw(IMAGE[:10])


def test_in_a_notebook(monkeypatch):
    display = pytest.importorskip("IPython.display", reason="needs IPython")
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    monkeypatch.setattr(display, "display", (shown := []).append)
    found("cat").show(IMAGE)
    assert "image/jpeg" in formatter.format(shown[0])[0]
    assert "<td>cat</td><td>100.0%</td>" in formatter.format(found("cat"))[0]["text/html"]


def test_names_stay_text_in_html():
    table = found(*["<script>"] * 60)._repr_html_()
    assert ("<script>" in table, table.count("&lt;script&gt;"), "and 10 more" in table) == (False, 51, True)


def test_zones_from_supervision():
    supervision = pytest.importorskip("supervision", reason="needs supervision")
    converted = found("cat", "dog").clip().to_supervision()
    zone = supervision.PolygonZone(np.array([[0, 0], [18, 0], [18, 60], [0, 60]]))
    assert converted[zone.trigger(converted)].data["class_name"].tolist() == ["cat"]
    assert len(found().to_supervision()) == 0


def test_without_supervision(monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(YoloclError, match="pip install supervision"):
        found().to_supervision()
