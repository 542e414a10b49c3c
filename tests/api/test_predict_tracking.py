import sys

import pytest

import yolocl
from tests.support.scenes import spots, walking, write_spotter
from tests.support.videos import write_video


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_spotter()
    write_video("walk.avi", 8, rate=50, frame=walking)
    return yolocl.load("spotter.weights", device="reference")


def test_each_video_has_ids_of_its_own_and_the_same_boxes(model):
    plain, tracked = (list(model.predict(["walk.avi"] * 2, track=track)) for track in (False, True))
    assert [found.track_id.tolist() for found in tracked] == [[1]] * 16
    assert [list(found) for found in tracked] == [list(found) for found in plain]
    assert (plain[0].track_id, "track_id" in plain[0].to_dict()["detections"][0]) == (None, False)
    assert tracked[0].to_dict()["detections"][0]["track_id"] == tracked[0].to_supervision().tracker_id[0] == 1


def test_frames_in_memory_are_one_video(model):
    *_, last = model.predict([spots((20 + 2 * n, 10), *[(70, 30)] * (n > 1)) for n in range(12)], track=True)
    assert dict(zip(last.xywh[:, 0].round(-1).tolist(), last.track_id.tolist(), strict=True)) == {40: 1, 70: 2}
    assert last[last.track_id == 2].track_id.tolist() == [2]
    assert last.draw()[18, 22].any()  # the trail
    assert not last[last.track_id == 2].draw()[18, 22].any()


def test_without_the_extra_it_says_so_at_once(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "trackers", None)
    with pytest.raises(yolocl.YoloclError, match=r"\.\[track\]"):
        model.predict("walk.avi", track=True)
