"""`detect` and `detector test`."""

from __future__ import annotations

import math
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from yolocl.api.model import Model
from yolocl.compat._program.boxes import Box, extent, group, survivors, visible, without_classes
from yolocl.compat._program.frame_log import FrameLog
from yolocl.compat._program.job import DarknetJob, head_lines
from yolocl.compat._program.prompts import image_names, timed
from yolocl.compat._screen import has_screen, show_until_key
from yolocl.errors import InputError
from yolocl.evaluation.labels import label_path
from yolocl.formats.darknet.files import warn
from yolocl.media.drawing import draw_detections
from yolocl.media.images import Pixels, as_frame, encode_image, writable_suffix
from yolocl.outputs.replacing import PICTURE, may_replace
from yolocl.util.files import write_whole

_PREDICTIONS = Path("predictions.jpg")


def run(job: DarknetJob) -> None:
    request, head, channels = job.request, job.head, job.network.input_shape.channels
    with ExitStack() as stack:
        model = stack.enter_context(Model(job.load()))
        log = stack.enter_context(closing(FrameLog(job, "-out", Path(request.out)))) if request.out else None
        in_window = not (request.dont_show or request.picture) and has_screen()
        for frame_id, name in enumerate(image_names(job), 1):
            try:
                frame = as_frame(name, channels)
                job.console.write(head_lines(job.network))
                found = timed(job, name, partial(model.detect, frame, request.thresh, 0, letterbox=job.letterbox))
                found = without_classes(found, request.skipclasses)
                kept = survivors(found, head, request.nms)
                shown = visible(found, kept)
                boxes = group(found, shown)
                job.console.write(_lines(boxes, found.image_size if request.ext_output else None))
                if log:
                    log.add(frame_id, name, boxes)
                picture = draw_detections(frame, found[shown])
                _save_picture(job, picture, name, _PREDICTIONS)
                if request.picture:
                    _save_picture(job, picture, name, request.picture)
                if request.save_labels:
                    _save_labels(job, group(found, kept), name)
            except InputError as error:
                job.console.fail(error)
                continue
            if in_window:
                show_until_key(_PREDICTIONS.stem, picture)


def _lines(boxes: list[Box], image_size: tuple[int, int] | None) -> str:
    lines = []
    for box in sorted(boxes, key=lambda box: box.left):
        place = ""
        if image_size:
            pixels = np.multiply([box.left, box.top, box.width, box.height], 2 * image_size)
            place = extent(np.copysign(np.floor(abs(pixels) + 0.5), pixels).tolist())  # C's round
        for score in [box.best, *(other for other in box.scores if other is not box.best)]:
            lines.append(f"{score.name}: {100 * score.confidence:.0f}%{place}\n")
    return "".join(lines)


def _save_labels(job: DarknetJob, boxes: list[Box], image: str) -> None:
    path = label_path(Path(image))
    job.protect_if_same(path, image)
    usable = (box for box in boxes if all(map(math.isfinite, box[:4])))
    lines = (f"{box.best.class_id} {box.x:.4f} {box.y:.4f} {box.width:.4f} {box.height:.4f}\n" for box in usable)
    write_whole(job.output(path), "".join(lines).encode())


def _save_picture(job: DarknetJob, picture: Pixels, image: str, wanted: Path) -> None:
    path = wanted.with_suffix(writable_suffix(picture, wanted.suffix))
    job.protect_if_same(path, image)
    if job.is_input(path):
        warn(f"{path} is an input, so no picture is saved over it")
    elif wanted != _PREDICTIONS and not may_replace(path, PICTURE):
        warn(f"{path} exists and is not {PICTURE.name}, so it is kept; remove it, or give -out another name")
    else:
        write_whole(path, encode_image(picture, path.suffix))
