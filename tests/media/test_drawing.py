import matplotlib
import numpy as np
import pytest

from yolocl.errors import YoloclWarning
from yolocl.media import lettering
from yolocl.media.drawing import class_colour, draw_detections
from yolocl.results.detections import Detections

BACKGROUND = 77


def draw(boxes, names=None, size=(300, 200), class_id=None):
    count = len(boxes)
    ids = np.array(class_id or range(count), np.int32)
    found = Detections(
        np.array(boxes, "f4").reshape(-1, 4), np.full(count, 0.9, "f4"), ids, names or ["dog"] * count, size
    )
    frame = np.full((size[1], size[0], 3), BACKGROUND, np.uint8)
    picture = draw_detections(frame, found)
    assert (frame == BACKGROUND).all()
    return picture


def painted(picture):
    return (picture != BACKGROUND).any(axis=2)


def test_a_box_has_its_class_colour_and_a_label_above():
    picture = draw([[50, 60, 250, 150]], class_id=[16])
    assert tuple(picture[100, 50]) == tuple(picture[149, 200]) == tuple(picture[45, 51]) == class_colour(16)
    assert not painted(picture)[65:145, 55:245].any()
    assert len(np.unique(picture[44:60, 52:90, 0])) > 10  # smooth lettering


def test_nothing_found_draws_nothing():
    assert not painted(draw([])).any()


def test_a_label_at_the_edge_is_whole():
    above = draw([[50, 60, 52, 150]])[44:60, 50:]
    width = painted(above)[0].sum()
    assert np.array_equal(draw([[298, -40, 500, 150]])[:16, -width:], above[:, :width])


def test_a_long_name_is_shortened_to_fit():
    top_row = painted(draw([[0, 60, 5, 150]], ["a long name " * 1000]))[44]
    assert 250 < top_row.sum() <= 300


def test_labels_of_one_box_do_not_cover_each_other():
    picture = draw([[50, 60, 250, 150]] * 2)
    assert (tuple(picture[50, 52]), tuple(picture[68, 52])) == (class_colour(0), class_colour(1))


def test_labels_grow_with_the_picture():
    assert painted(draw([[500, 500, 900, 900]], size=(3000, 2000)))[:500, 505].sum() > 60


@pytest.mark.parametrize("size", [(1, 1), (5000, 1), (2, 900), (300, 200)])
def test_any_box_on_any_picture(size):
    boxes = [[np.nan, 0, np.inf, 5], [-np.inf, -1e30, 1e30, 1e30], [9, 9, 2, 2], [6000, 6000, 7000, 7000]]
    assert painted(draw(boxes, ["", "a\nb", "\x00", "\udcff"], size)).any()


@pytest.fixture
def no_system_fonts(monkeypatch):
    monkeypatch.setenv("PATH", "")  # no fontconfig
    monkeypatch.delenv("YOLOCL_FONT", raising=False)
    monkeypatch.setattr(lettering, "_COMMON_FONTS", ())
    lettering.font_for.cache_clear()
    yield
    lettering.font_for.cache_clear()


def test_other_scripts_get_their_own_letters(no_system_fonts):
    box = [[50, 60, 250, 150]]
    assert not np.array_equal(draw(box, ["кот"]), draw(box, ["кит"]))


def test_every_ascii_letter_has_a_shape_of_its_own():
    shapes = {lettering.ASCII_FONT(chr(code), 60).tobytes() for code in range(ord(" "), ord("~") + 1)}
    assert len(shapes) == 95


def test_a_name_that_no_font_has_becomes_a_number(no_system_fonts):
    box, cuneiform = [[50, 60, 250, 150]], "\U00012000"
    with pytest.warns(YoloclWarning, match="YOLOCL_FONT"):
        assert np.array_equal(draw(box, [cuneiform]), draw(box, ["class 0"]))


def test_the_named_font_comes_first_if_it_has_the_letters(no_system_fonts, monkeypatch):
    monkeypatch.setenv("YOLOCL_FONT", serif := f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSerif.ttf")
    assert lettering.font_for("кот").file == serif
    assert lettering.font_for("חתול").file.endswith("DejaVuSans.ttf")
    assert lettering.font_for("cat") == lettering.ASCII_FONT
    monkeypatch.setenv("YOLOCL_FONT", __file__)
    with pytest.warns(YoloclWarning, match="is not a font file"):
        assert lettering.font_for("кит")
