"""How well `detect` tracks and counts, and its memory over a long video."""

from __future__ import annotations

import itertools
import json
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from unattended.processes import resident_megabytes, running
from yolocl.media.images import as_frame, scale_frame
from yolocl.media.video_writer import VideoWriter
from yolocl.tracking.tracker import tracking_libraries
from yolocl.util.paths import data_folder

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
    """Codes slide through a small picture, over a line and through a zone, so that tracks keep coming and going."""
    picture = scale_frame(as_frame(data_folder("samples") / "codes.jpg", 3), 128, 96)
    band = np.hstack([picture, np.zeros_like(picture)] * 2)
    with tempfile.TemporaryDirectory() as folder:
        video, events, sizes = Path(folder, "long.mp4"), Path(folder, "events.jsonl"), []
        with closing(VideoWriter(video, 10, live=False)) as writer:
            for number in range(count + 1000):  # so that the process is still there for the last reading
                writer.write(band[:, 4 * number % 256 :][:, :96].copy())
        shapes = ("--line", "a=48,96,48,0", "--zone", "b=20,0,70,0,70,96,20,96", "--events", events)
        with running(
            "detect", video, "--model", "codes", "--size", 64, "--threads", 1, *shapes, "--no-save", "--json", "-"
        ) as process:
            assert process.stdout
            for number, _ in enumerate(process.stdout, 1):
                if number % (count // 10) == 0 and number <= count:
                    sizes.append(resident_megabytes(process))
        total = len(events.read_bytes().splitlines())
    return f"MB after each {count // 10} frames, with {total} events: {' '.join(sizes)}"
