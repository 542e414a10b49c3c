"""Images with labels and detections, as `eval` sees them after running a model."""

from pathlib import Path

import numpy as np

from yolocl.evaluation.datasets import Sample
from yolocl.evaluation.labels import Labels
from yolocl.pipeline.sources import Source
from yolocl.results.detections import Detections

SIDE = 512


def prediction(truths, detections, name="a.png", difficult=()):
    """A truth is (class, left, top, right, bottom) in pixels, and a detection has its confidence before that."""
    rows = np.reshape(detections, (-1, 6)).astype(np.float32)
    rows = rows[np.argsort(-rows[:, 0], kind="stable")]
    found = Detections(rows[:, 2:], rows[:, 0], rows[:, 1].astype(np.int32), [""] * len(rows), (SIDE, SIDE))
    tables = (np.reshape(boxes, (-1, 5)) for boxes in (truths, difficult))
    labels = (Labels(table[:, 0].astype(np.int64), table[:, 1:] / SIDE) for table in tables)
    return Sample(Source(name, Path(name), name), *labels), found


def random_prediction(random, objects, classes=3, largest=120, name="a.png"):
    """Two shaken boxes for each object, some of another class, with many equal confidences."""
    starts = random.uniform(0, SIDE - largest, (objects, 2))
    truths = np.column_stack(
        [random.integers(classes, size=objects), starts, starts + random.uniform(0.2, 1, (objects, 2)) * largest]
    )
    boxes = truths.repeat(2, axis=0)
    boxes[:, 1:] += random.normal(0, largest / 25, (len(boxes), 4))
    boxes[::5, 0] = random.integers(classes, size=len(boxes[::5]))
    return prediction(truths, np.column_stack([random.integers(1, 60, len(boxes)) / 60, boxes]), name)
