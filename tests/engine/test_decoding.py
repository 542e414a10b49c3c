"""No candidate is dropped, however many there are."""

import numpy as np
import pytest

from tests.support.devices import BACKENDS, model_of
from tests.support.models import assert_identical, case_of, picture, yolo
from tests.support.tilings import frugal_backend
from yolocl.engine import decoding
from yolocl.errors import InputError
from yolocl.graph.decode import decode

EVERY = 40 * 32 * 4 * 20  # boxes times classes: 102,400


@pytest.fixture(params=BACKENDS)
def crowded(request, tmp_path):
    """Makes new models, whose lists have not grown yet."""
    network, weights, _ = case_of(tmp_path, yolo(classes=20, anchors=4), width=40, height=32)
    return lambda batch=1: model_of(network, weights, frugal_backend(request.param), batch)


def test_every_candidate_arrives(crowded):
    model = crowded(batch=2)
    x = np.random.default_rng(0).random((2, 3, 32, 40), np.float32)
    got = model.runner.engine().submit(x, 0)()
    got = got[np.lexsort([got[key] for key in ("class_id", "origin", "image")])]
    want = decode(model.runner.network, model.forward(x), 0)
    assert len(got) == len(want) == 2 * EVERY
    for key in ("image", "origin", "class_id", "score", "box"):
        np.testing.assert_allclose(got[key], want[key], 1e-5)


def test_counts_on_both_sides_of_the_lists_size(crowded):
    model = crowded()
    scores = crowded().detect(picture(), thresh=0, nms=0).confidence
    usual = decoding._USUAL_CANDIDATES
    for count in (0, 1, usual - 1, usual, usual + 1, usual + 2, 3, 5000, usual, 0):
        assert len(model.detect(picture(), thresh=scores[count], nms=0)) == (scores > scores[count]).sum()


@pytest.mark.parametrize("batch", [1, 2])
def test_a_list_that_overflows_while_the_next_batch_runs(crowded, batch):
    pictures, single = [picture(seed) for seed in range(5)], crowded()
    for found, pixels in zip(crowded(batch).detect_stream(pictures, thresh=0, nms=0), pictures, strict=True):
        want = single.detect(pixels, thresh=0, nms=0)
        assert len(found) == EVERY
        np.testing.assert_allclose(found.confidence, want.confidence, 1e-4)


def test_nms_gets_all_of_them(crowded):
    found = crowded().detect(picture(), thresh=0, nms=0.45)
    assert 1000 < len(found) < EVERY
    assert set(found.class_id) == set(range(20))


def test_past_the_limit_comes_an_error_and_the_model_goes_on(crowded, monkeypatch):
    model = crowded()
    want = model.detect(picture(), thresh=0.1)
    monkeypatch.setattr(decoding, "_MAX_CANDIDATES", EVERY - 1)
    with pytest.raises(InputError, match="102,400 boxes pass"):
        model.detect(picture(), thresh=0)
    assert_identical(model.detect(picture(), thresh=0.1), want)
