import re
import shutil
from contextlib import closing

import cv2
import numpy as np
import pytest

from tests.support.labelled import SIDE, prediction, random_prediction
from yolocl.evaluation.measuring import Measurement
from yolocl.evaluation.mistakes import BACKGROUND, Mistakes
from yolocl.evaluation.report import report_html
from yolocl.evaluation.scores import Scorer

NAMES = ["<script>alert(1)</script>", "\"q\" & 'r' $x$", "猫 кот قطة"]
TRUTHS = [(0, 0, 0, 10, 10), (0, 100, 0, 150, 50), (1, 200, 0, 300, 100), (2, 0, 200, 300, 500), (2, 400, 0, 420, 20)]
DETECTIONS = [
    (0.9, 0, 0, 0, 10, 10),  # right
    (0.6, 0, 0, 0, 10, 11),  # a second box
    (0.8, 1, 100, 0, 150, 50),  # confused
    (0.7, 1, 200, 0, 300, 30),  # badly placed
    (0.95, 2, 400, 400, 450, 450),  # false
    (0.1, 2, 400, 0, 420, 20),  # too weak
    (0.99, 0, 480, 100, 490, 110),  # in a crowd
]


def measured(predictions, classes=3):
    scorer = Scorer(classes, 0.5, 0.25)
    mistakes = Mistakes(0.5, scorer.thresholds)
    for sample, found in predictions:
        mistakes.add(sample, found, scorer.add(sample, found))
    return Measurement(scorer.scores(), mistakes, None)


def one_of_each(name="a.png"):
    return measured([prediction(TRUTHS, DETECTIONS, name, difficult=[(0, 450, 50, 512, 300)])])


def test_each_kind_of_mistake():
    mistakes = one_of_each().mistakes
    worst = {kind: [round(one.confidence, 2) for one in own] for kind, own in mistakes.worst.items()}
    assert worst == {"false": [0.95, 0.6], "missed": [0, 0.1], "confused": [0.8], "badly placed": [0.7]}
    unmatched = {(BACKGROUND, 0): 2, (BACKGROUND, 1): 1, (BACKGROUND, 2): 1, (1, BACKGROUND): 1, (2, BACKGROUND): 2}
    assert mistakes.confusion == {(0, 0): 1, (0, 1): 1} | unmatched
    assert (mistakes.objects_by_size.tolist(), mistakes.found_by_size.tolist()) == ([1] * 5, [1, 0, 0, 0, 0])


def test_the_matrix_agrees_with_the_counts():
    random = np.random.default_rng(0)
    scores, mistakes, _ = measured([random_prediction(random, 30) for _ in range(4)])
    matrix = np.zeros((4, 4), int)
    for cell, number in mistakes.confusion.items():
        matrix[cell] = number
    counts = [(matrix[i, i], matrix[:, i].sum() - matrix[i, i], matrix[i].sum() - matrix[i, i]) for i in range(3)]
    assert counts == [one.counts[:3] for one in scores.classes]


def test_it_stays_small(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "a.png"
    cv2.imwrite(str(path), random.integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8))
    result = measured([random_prediction(random, 300, 1000, name=str(path)) for _ in range(12)], 1000)
    page = report_html(result, [f"{number} " * 200 for number in range(1000)], 0.5, "", "")
    assert page.count(b"<figure>") == 60
    assert len(page) < 2_500_000


def test_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    path, report = tmp_path / '<img src=x onerror=alert(1)>"ё\udcff.png', tmp_path / "report.html"
    path.write_bytes(cv2.imencode(".png", np.full((SIDE, SIDE, 3), 128, np.uint8))[1])
    report.write_bytes(report_html(one_of_each(str(path)), NAMES, 0.5, "</title><b>$x", "<!--"))
    with playwright.sync_playwright() as driver, closing(driver.chromium.launch(executable_path=chromium)) as browser:
        page, problems, requests = browser.new_page(), [], []
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert page.title() == "</title><b>$x"
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 8
        assert page.locator(".matrix tbody th").all_inner_texts()[1:] == [*NAMES[1:], "background"]
        captions = page.locator("figcaption").all_inner_texts()
    assert (problems, [url for url in requests if not url.startswith("data:")]) == ([], [report.as_uri()])
    assert re.fullmatch(f'{NAMES[2]} 95.0%, no label\n.*<img src=x onerror=alert\\(1\\)>"ё\ufffd.png', captions[0])
    assert captions[4].startswith(f"{NAMES[1]} 80.0%, labelled {NAMES[0]}")
