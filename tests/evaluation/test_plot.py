import numpy as np
import pytest

from yolocl.evaluation.plot import ClassCurves, draw_precision_recall, plot_precision_recall
from yolocl.media.drawing import class_colour
from yolocl.util.plots import encode_plot, new_axes


def lines(*names):
    curve = np.array([0.5, 0.8]), np.array([1, 0.4])
    return [ClassCurves(number, name, 1 - number / 100, *curve) for number, name in enumerate(names)]


def legend_of(*names, render=False):
    with new_axes(4, 4) as axes:
        draw_precision_recall(axes, "$a", lines(*names))
        if render:  # only then would a name be parsed as mathematics
            encode_plot(axes, "png", dpi=30)
        return [label.get_text() for label in axes.get_legend().get_texts()]


def test_names_stay_text():
    names = "$x$", "_a", r"$\frac$", "a\nb", "кот", "\U00012000"
    shown = "$x$", "_a", r"$\frac$", "a b", "кот", "class 5"
    assert legend_of(*names, render=True) == [f"{100 - number}.0%  {name}" for number, name in enumerate(shown)]


def test_of_many_classes_the_weakest_are_named():
    legend = legend_of(*map(str, range(25)))
    assert (legend[0], legend[-2:]) == ("94.0%  6", ["76.0%  24", "6 more, no worse"])


def test_a_curve_steps_down_to_its_last_recall():
    with new_axes(4, 4) as axes:
        draw_precision_recall(axes, "", lines("a"))
    assert axes.lines[0].get_xydata().tolist() == [[0, 1], [0.5, 1], [0.5, 0.4], [0.8, 0.4], [0.8, 0]]


@pytest.fixture(scope="module")
def usual():
    return plot_precision_recall("a", lines("кот"))


def test_the_picture_has_the_letters_of_other_scripts(usual):
    assert (usual == class_colour(0)).all(axis=2).any()
    assert not np.array_equal(usual, plot_precision_recall("a", lines("кит")))


def test_a_users_settings_change_nothing(usual):
    import matplotlib

    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        assert np.array_equal(plot_precision_recall("a", lines("кот")), usual)
        assert matplotlib.rcParams["text.usetex"]
