import json

import numpy as np
import pytest

from tests.support.labelled import prediction, random_prediction
from yolocl.evaluation.scores import score

BOX, ELSEWHERE = (0, 0, 0, 50, 50), (0, 100, 100, 150, 150)


@pytest.mark.parametrize("seed", range(3))
def test_no_threshold_beats_the_best(seed):
    random = np.random.default_rng(seed)
    images = [random_prediction(random, 15) for _ in range(2)]
    scores = score(images, 3)
    tried = [score(images, 3, thresh=step / 60 + 0.001) for step in range(60)]
    for part in (lambda all_: all_, *(lambda all_, i=i: all_.classes[i] for i in range(3))):
        best = part(scores).f1
        assert best.best_f1 == max(part(one).counts.f1 for one in tried) == best.f1.max()
        assert part(score(images, 3, thresh=best.best_thresh)).counts.f1 == best.best_f1


@pytest.mark.parametrize("hit", [0.5, 0.3, 1.0, 0.0050001])
def test_neighbouring_floats_are_told_apart(hit):
    images = [prediction([BOX], [(hit, *BOX), (np.nextafter(np.float32(hit), np.float32(0)), *ELSEWHERE)])]
    best = json.loads(json.dumps(score(images, 1).f1.best_thresh))
    assert score(images, 1, thresh=best).counts[:3] == (1, 0, 0)


def test_it_is_a_short_number_in_the_middle_of_the_gap():
    assert score([prediction([BOX], [(0.8123, *BOX), (0.4, *ELSEWHERE)])], 1).f1.best_thresh == 0.61


def test_classes_with_nothing_to_gain():
    unfound, unlabelled = score([prediction([BOX], [(0.9, 1, 0, 0, 9, 9)])], 2).classes
    assert (unfound.f1[:2], unlabelled.f1[:2]) == ((0.25, 0), (None, 0))
