"""The steps below `detect_image`: boxes with a score for each class, and NMS that sets scores to 0 in place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from yolocl.api.model import Model
from yolocl.compat._bindings.c_calls import c_function, store_int
from yolocl.compat._bindings.images import IMAGE, view
from yolocl.compat._bindings.networks import AnyNetwork, NetworkHandle, handle_of
from yolocl.compat._bindings.reports import NamedBox
from yolocl.compat._unsupported import missing, ways_out
from yolocl.errors import InputError
from yolocl.graph import resize
from yolocl.graph.decode import decode_head
from yolocl.graph.layers import Region, YoloV1
from yolocl.graph.network import Floats
from yolocl.results.nms import suppress
from yolocl.util import arguments
from yolocl.util.limits import MAX_BATCH, MAX_PIXELS

_Report = TypeVar("_Report", bound=Sequence[Any])

_UNSUPPORTED_FIELDS = ways_out(
    {
        "mask points uc": "use bbox and prob, in which a Gaussian head's uncertainty is already counted",
        "sort_class sort_score": "it is working memory of Darknet's NMS; use prob",
        "embeddings embedding_size sim track_id": "embeddings are not computed; use a tracker that needs only boxes",
    }
)


@dataclass
class BOX:
    x: float  # the centre, as is y
    y: float
    w: float
    h: float


@dataclass
class DETECTION:
    bbox: BOX
    classes: int
    best_class_idx: int
    prob: list[float]
    objectness: float

    def __getattr__(self, name: str) -> NoReturn:
        raise missing("DETECTION", name, _UNSUPPORTED_FIELDS)


class DETNUMPAIR(NamedTuple):
    num: int
    dets: list[DETECTION]


@c_function
def get_network_boxes(
    net: AnyNetwork,
    w: int,
    h: int,
    thresh: float,
    hier: float,
    map: Any,
    relative: int,
    num: Any,
    letter: int = 0,
) -> list[DETECTION]:
    """The boxes of the last prediction, for an image of w x h. Their count goes to the pointer `num`."""
    handle = handle_of(net)
    if (prediction := handle.latest) is None:
        raise InputError("the network has not run yet; call predict_image first")
    inputs = [x[0] for x in prediction.outputs]
    boxes = network_boxes(handle, inputs, (w, h), thresh, relative=relative, letter=letter)
    store_int(num, len(boxes))
    return boxes


@c_function
def network_predict_batch(
    net: AnyNetwork,
    image: IMAGE,
    batch_size: int,
    w: int,
    h: int,
    thresh: float,
    hier: float,
    map: Any,
    relative: int,
    letter: int,
) -> list[DETNUMPAIR]:
    """`image.data` points to `batch_size` inputs of the network's own size, whatever size `image` states."""
    handle, count = handle_of(net), arguments.whole_number("batch_size", batch_size, 1, MAX_BATCH)
    outputs = Model(handle.runner).forward(view(image, (count, *handle.runner.network.input_shape)))
    images = (
        network_boxes(handle, inputs, (w, h), thresh, relative=relative, letter=letter)
        for inputs in zip(*outputs, strict=True)
    )
    return [DETNUMPAIR(len(boxes), boxes) for boxes in images]


def network_boxes(
    handle: NetworkHandle,
    inputs: Sequence[Floats],
    size: tuple[int, int],
    thresh: float,
    *,
    relative: int = 0,
    letter: int = 0,
    pjreddie: bool = False,
) -> list[DETECTION]:
    """From each head's input. A box needs a likely class, but in pjreddie's NMS any likely object counts."""
    network, classes = handle.runner.network, len(handle.runner.names)
    if not network.heads:
        raise InputError(f"{handle.runner.name} has no detection head; read what predict_image returns")
    size, thresh = arguments.width_and_height("the image", size, MAX_PIXELS), arguments.fraction("thresh", thresh)
    detections = []
    for head, x in zip(network.heads, inputs, strict=True):
        boxes, objectness, scores, passed = decode_head(head, x, network.input_shape, thresh)
        passed[:, [index for index in range(head.classes) if index in handle.skipped_classes]] = False
        kept = passed.any(axis=1)
        if pjreddie and not isinstance(head, YoloV1):
            kept |= objectness > np.float32(thresh)
        elif isinstance(head, Region):
            objectness = np.ones_like(objectness)  # as AlexeyAB's Darknet reports it
        probs = np.pad(np.where(passed[kept], scores[kept], 0), ((0, 0), (0, classes - head.classes)))
        letterboxed = (letter or pjreddie) and not isinstance(head, YoloV1)
        places = _without_letterbox(boxes[kept], size, handle.runner.size) if letterboxed else boxes[kept]
        places = places * np.array((1, 1, 1, 1) if relative else 2 * size, np.float64)
        rows = zip(
            places.tolist(), probs.argmax(axis=1).tolist(), probs.tolist(), objectness[kept].tolist(), strict=True
        )
        detections += [DETECTION(BOX(*place), classes, *fields) for place, *fields in rows]
    return detections


@c_function
def do_nms_sort(dets: Sequence[DETECTION], total: int, classes: int, thresh: float) -> None:
    """Within each class."""
    boxes = dets[:total]
    rows = [(score, box, index) for box in boxes for index, score in enumerate(box.prob[:classes]) if score > 0]
    for box, index in _losers(rows, thresh):
        box.prob[index] = 0.0


@c_function
def do_nms_obj(dets: Sequence[DETECTION], total: int, classes: int, thresh: float) -> None:
    """Across classes, by objectness."""
    for box, _ in _losers([(box.objectness, box, 0) for box in dets[:total] if box.objectness], thresh):
        box.objectness, box.prob = 0.0, [0.0] * box.classes


def non_max_suppression_fast(detections: Sequence[_Report], overlap_thresh: float) -> list[_Report]:
    """Of rows that end in a box. From the lowest box up, each removes those of which it covers more than that share."""
    boxes = np.array([row[-1] for row in detections], np.float64).reshape(-1, 4)
    starts, ends = boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2 + 1  # the last pixel counts
    areas, removed, kept = (ends - starts).prod(axis=1), np.zeros(len(boxes), bool), []
    for index in np.argsort(ends[:, 1], kind="stable")[::-1].tolist():
        if not removed[index]:
            kept.append(detections[index])
            covered = (np.minimum(ends, ends[index]) - np.maximum(starts, starts[index])).clip(min=0).prod(axis=1)
            removed |= covered > overlap_thresh * areas
    return kept


def remove_negatives(detections: Sequence[DETECTION], class_names: Sequence[Any], num: int) -> list[NamedBox[float]]:
    """(name, score, box) for each score that is not 0."""
    return [
        (name, score, _numbers(box))
        for box in detections[:num]
        for name, score in zip(class_names, box.prob, strict=False)
        if score > 0
    ]


def remove_negatives_faster(
    detections: Sequence[DETECTION], class_names: Sequence[Any], num: int
) -> list[NamedBox[float]]:
    """As `remove_negatives`, for each box's best class alone."""
    best = ((box, box.best_class_idx) for box in detections[:num] if 0 <= box.best_class_idx < len(class_names))
    return [(class_names[index], box.prob[index], _numbers(box)) for box, index in best if box.prob[index] > 0]


def _numbers(box: DETECTION) -> tuple[float, ...]:
    return box.bbox.x, box.bbox.y, box.bbox.w, box.bbox.h


def _losers(rows: list[tuple[float, DETECTION, int]], overlap: float) -> list[tuple[DETECTION, int]]:
    """Of (score, box, group), the boxes and groups that NMS removes."""
    rows = sorted(rows, key=lambda row: -row[0])
    boxes = np.array([_numbers(box) for _, box, _ in rows])
    scores, groups = np.array([row[0] for row in rows]), np.array([row[2] for row in rows])
    # Here 0 does not turn NMS off, but removes at any overlap.
    kept = set(suppress(boxes, scores, groups, max(overlap, 1e-30), "default", 0).tolist())
    return [(box, group) for place, (_, box, group) in enumerate(rows) if place not in kept]


def _without_letterbox(boxes: Floats, image_size: tuple[int, int], network_size: tuple[int, int]) -> NDArray[Any]:
    growth = np.divide(network_size, resize.letterbox_placement(*image_size, *network_size)[2:])
    return np.hstack([(boxes[:, :2] - 0.5) * growth + 0.5, boxes[:, 2:] * growth])
