"""How well `detect` tracks and counts, and the tracker's memory over a long run."""

from __future__ import annotations

import itertools
import json
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from unattended.processes import resident_megabytes, running
from yolocl.results.boxes import BoxSettings
from yolocl.results.detections import Detections
from yolocl.tracking.scene import Scene, SceneRules
from yolocl.tracking.shapes import parse_line, parse_zone
from yolocl.tracking.tracker import tracking_libraries

_LINES = range(300, 601, 6)  # the x of each
_MATCH_IOU = 0.5


def scores(video: Path, truth: Path, stride: int) -> str:
    """The true total of a line is every change of side of a labelled box's centre, in every frame."""
    lines = [f"--line={x}={x},1000,{x},0" for x in _LINES]
    words = ("--classes", "person", "--stride", stride, "--no-save", "--quiet", "--json", "-", *lines)
    with running("detect", video, *words) as process:
        assert process.stdout
        records = [json.loads(line) for line in process.stdout]
    labelled, paths = defaultdict(list), defaultdict(list)
    for frame, person, left, top, width, height in sorted(np.loadtxt(truth, delimiter=",")[:, :6].tolist()):
        labelled[int(frame) - 1].append((int(person), [left, top, left + width, top + height]))
        paths[person].append(left + width / 2)
    errors = []
    for x in _LINES:
        true = sum((a > x) != (b > x) for path in paths.values() for a, b in itertools.pairwise(path))
        errors.append(abs(sum(records[-1]["lines"][str(x)].values()) - true) / true)
    spread = f"median {np.median(errors):.1%}, worst {max(errors):.1%}"
    return f"IDF1 {_idf1(records, labelled):.3f}; error of a line's total: {spread}"


def _idf1(records: list[Any], labelled: dict[int, list[Any]]) -> float:
    """The share of boxes that agree, under the best pairing of ids with people."""
    from scipy.optimize import linear_sum_assignment

    overlaps, boxes = tracking_libraries()[1].box_iou_batch, 0
    together: Counter[tuple[int, int]] = Counter()
    for record in records:
        found, people = record["detections"], labelled[record["frame"]]
        boxes += len(found) + len(people)
        if found and people:
            near = (
                overlaps(np.array([row["xyxy"] for row in found]), np.array([box for _, box in people])) >= _MATCH_IOU
            )
            together.update((found[row]["track_id"], people[person][0]) for row, person in np.argwhere(near))
    table = np.zeros(np.max(list(together), axis=0) + 1)
    for pair, count in together.items():
        table[pair] = count
    return float(2 * table[linear_sum_assignment(table, maximize=True)].sum() / boxes)


def memory(count: int) -> str:
    """All that follows the model, on made-up boxes. People walk over a line and through a zone, and new ones follow."""
    rules = SceneRules(True, [parse_line("a=320,480,320,0")], [parse_zone("b=200,0,440,0,440,480,200,480")])
    scene, sizes, events = Scene(rules, BoxSettings(0.25, 0.45, "default", 0.6, False)), [], 0
    scores, class_ids = np.full(2, 0.9, np.float32), np.zeros(2, np.int32)
    for number in range(count):
        corners = [(15 * number % 600, 100), (600 - 20 * number % 600, 300)]
        boxes = np.array([(x, y, x + 40, y + 80) for x, y in corners], np.float32)
        scene.update(Detections(boxes, scores, class_ids, ["person"] * 2, (640, 480)), number / 10).to_dict()
        events += len(scene.state.events)
        if (number + 1) % (count // 10) == 0:
            sizes.append(resident_megabytes(os.getpid()))
    return f"MB after each {count // 10} frames, with {events} events: {' '.join(sizes)}"
