import itertools
import math

import numpy as np
import pytest

from tests.support.scenes import standing_at
from yolocl.errors import InputError, YoloclWarning
from yolocl.results.boxes import BoxSettings
from yolocl.tracking.scene import Scene, SceneRules
from yolocl.tracking.shapes import parse_line, parse_region, parse_zone

USUAL = BoxSettings(0.25, 0.45, "default", 0.6, False)
DOOR, HALL = "door=300,400,300,100", "hall=200,100,400,100,400,480,200,480"


def watch(frames, line=None, zone=None, ignore=None, rate=10, wanted=USUAL):
    """The scene, each frame's ids, and all events."""
    shapes = (
        [parse(text)] if text else []
        for parse, text in ((parse_line, line), (parse_zone, zone), (parse_region, ignore))
    )
    scene, ids, events = Scene(SceneRules(True, *shapes), wanted), [], []
    for number, things in enumerate(frames):
        ids.append(scene.update(standing_at(*things), number / rate).track_id.tolist())
        events += scene.state.events
    return scene, ids, events


def walk(*corners, step=10):
    legs = (np.linspace(a, b, round(math.dist(a, b) / step), endpoint=False) for a, b in itertools.pairwise(corners))
    return [[tuple(place)] for leg in legs for place in leg]


def test_whatever_passes_the_threshold_has_an_id_from_its_first_frame():
    _, ids, _ = watch([[(100 + 5 * n, 200, 0.9), (400, 200, 0.3), (500, 400, 0.2)] for n in range(4)])
    assert ids == [[1, 2]] * 4


def test_weak_detections_carry_a_track_and_are_not_shown():
    def frames(middle):
        return [[(100 + 5 * n, 200, 0.9)] if n < 5 or n > 35 else middle(n) for n in range(38)]

    assert watch(frames(lambda n: [(100 + 5 * n, 200, 0.15)]))[1] == [[1]] * 5 + [[]] * 31 + [[1]] * 2
    assert watch(frames(lambda n: []))[1][-1] == [2]


@pytest.mark.parametrize(("rate", "last"), [(30, [1]), (5, [2])])
def test_an_object_is_forgotten_by_time_and_not_by_frames(rate, last):
    assert watch([[(100, 200)]] * 3 + [[]] * 15 + [[(100, 200)]], rate=rate)[1][-1] == last


@pytest.mark.parametrize(("rate", "step"), [(60, 2), (30, 8), (10, 12), (2, 15), (0.2, 10)])
def test_an_object_that_turns_back_keeps_its_id_at_any_rate(rate, step):
    _, ids, events = watch(walk((100, 200), (450, 200), (100, 200), step=step), DOOR, rate=rate)
    assert ({frame[0] for frame in ids}, [event["direction"] for event in events]) == ({1}, ["in", "out"])


def test_a_thing_with_two_names_is_one_object():
    both, car, truck = [(0.6, 1), (0.5, 2)], [(0.6, 1)], [(0.6, 2)]
    names = [both, car, truck, car] * 5
    _, ids, events = watch([[(250 + 5 * n, 200, *name) for name in names[n]] for n in range(20)], DOOR)
    assert {number for frame in ids for number in frame} == {1}
    assert events == [{"event": "cross", "line": "door", "direction": "in", "track_id": 1, "name": "car"}]


def test_another_class_nearby_does_not_take_over_an_id():
    assert watch([[(100, 200, 0.9, 0)]] * 3 + [[(120, 200, 0.9, 1)]])[1][-1] == [2]


def test_a_box_that_is_not_finite_harms_no_other():
    _, ids, _ = watch([[(math.inf, 200), (math.nan, 9), (100, 200)]] * 2, DOOR, HALL)
    assert ids == [[-1, -1, 1]] * 2


@pytest.mark.parametrize(
    ("line", "path", "directions"),
    [
        (DOOR, [(200, 200), (400, 200)], ["in"]),  # looking up the picture, its left is the viewer's left
        ("door=300,100,300,400", [(200, 200), (400, 200)], ["out"]),
        ("door=100,300,500,300", [(300, 200), (300, 400)], ["in"]),
        ("door=100,300,500,300", [(300, 200), (300, 298), (300, 200)], []),  # only the feet count
        (DOOR, [(200, 450), (400, 450)], []),
        (DOOR, [(200, 450), (400, 450), (400, 200), (200, 200)], ["out"]),  # round its end, and back through it
    ],
)
def test_crossings(line, path, directions):
    scene, _, events = watch(walk(*path), line)
    assert [event["direction"] for event in events] == directions
    assert scene.state.totals == {"lines": {"door": {way: directions.count(way) for way in ("in", "out")}}}


@pytest.mark.parametrize(("then", "count"), [(400, 1), (200, 0)])
def test_jitter_is_not_counted(then, count):
    trembling = [[(300 + 5 * (-1) ** n, 200)] for n in range(30)]
    frames = walk((200, 200), (300, 200)) + trembling + walk((300, 200), (then, 200))
    assert len(watch(frames, DOOR)[2]) == count
    events = watch(frames, zone="right=300,100,600,100,600,400,300,400")[2]
    assert [event["event"] for event in events] == ["enter", "leave"][: 2 - count]


def test_a_zone_tells_who_is_inside_and_for_how_long():
    scene, _, events = watch(walk((100, 200), (310, 200)), zone=HALL)
    inside = [{"track_id": 1, "name": "person", "seconds": 1.0}]
    assert scene.state.totals == {"zones": {"hall": {"entered": 1, "inside": inside}}}
    scene, _, events = watch(walk((100, 200), (500, 200)), zone=HALL)
    assert [(event["event"], event.get("seconds")) for event in events] == [("enter", None), ("leave", 2.1)]
    assert scene.state.summary == ["zone hall: 0 inside, 1 entered, for 2.1 s on average and 2.1 s at most"]


def test_who_is_lost_has_left_and_one_frame_is_no_visit():
    _, _, events = watch([[(300, 500)]] * 6 + [[]] * 30 + [[(300, 200)]] + [[]] * 3, zone=HALL)  # cut off by the edge
    assert [(event["event"], event.get("seconds")) for event in events] == [("enter", None), ("leave", 0.4)]


def test_a_break_in_the_stream_ends_stays_and_keeps_totals():
    scene, _, _ = watch(walk((250, 200), (350, 200)), DOOR, HALL)
    scene.interrupt()
    assert [event["event"] for event in scene.state.events] == ["leave"]
    assert scene.update(standing_at((290, 200)), 1.0).track_id.tolist() == [2]
    assert scene.state.totals["lines"] == {"door": {"in": 1, "out": 0}}


def test_regions_classes_and_thresholds_drop_detections():
    frame = [(100, 200), (300, 200), (400, 200, 0.9, 2), (500, 200, 0.5, 1), (600, 200, 0.7, 1)]
    wanted = USUAL._replace(classes=(0, 1), class_thresh=(0.25, 0.6, 0.25))
    found = Scene(SceneRules(ignored=[parse_region("50,190,150,190,100,220")]), wanted).update(standing_at(*frame), 0)
    assert (found.xywh[:, 0].tolist(), found.track_id) == ([300, 600], None)


def test_nothing_is_kept_of_objects_that_have_gone():
    frames = [[(200 + 10 * (n % 20), 200)] if n % 60 < 20 else [] for n in range(300)]
    scene, _, events = watch(frames, DOOR, HALL)
    kept = scene._tracker._tracks, scene._tracker._by_class, scene._lines[0]._passages, scene._zones[0]._since
    assert (len(events), any(kept)) == (15, False)


@pytest.mark.parametrize(
    ("line", "message"), [("far=700,0,700,400", "outside the picture"), ("a=0.5,0,0.5,1", "fractions")]
)
def test_a_line_that_nothing_can_cross_draws_a_warning(line, message):
    with pytest.warns(YoloclWarning, match=message):
        watch([[]], line)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        *(
            (parse_line, text)
            for text in ("1,2,3,4", "a=1,2,3", "a=1,2,1,2", "a=1,2,3,nan", "a=1,2,3,4,5,6", "\n=1,2,3,4")
        ),
        *((parse_zone, text) for text in ("a=1,2,3,4", "a=0,0,1,1,2,2", "a=")),
        (parse_region, "a=0,0,9,0,9,9"),
    ],
)
def test_a_malformed_shape_is_shown_its_form(parse, text):
    with pytest.raises(InputError, match=r"must be like .*x1,y1"):
        parse(text)
