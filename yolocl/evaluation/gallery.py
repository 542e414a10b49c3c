"""The report's gallery: each of the worst mistakes, cropped from its image and captioned."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from yolocl.errors import InputError
from yolocl.evaluation import markup
from yolocl.evaluation.mistakes import Mistake, Mistakes
from yolocl.media.images import Pixels, decode_image
from yolocl.pipeline.sources import Source
from yolocl.util.opencv import opencv

_SIDE, _QUALITY = 224, 75  # of a crop
_MARGIN = 0.25  # around the boxes, as a share of their longer side
_LEAST_SHOWN = 48  # pixels of the image
_FOUND_COLOUR, _LABEL_COLOUR = (0, 110, 255), (255, 190, 0)  # BGR; report.html has them too

_EXPLANATIONS = {
    "false": "Boxes without an object, the most confident first. Often it is the label that is missing.",
    "missed": "Objects without a box, the largest first.",
    "confused": "Boxes on an object of another class, the most confident first. Either may have the wrong name.",
    "badly placed": "Boxes of the right class that overlap their object too little, the most confident first.",
}


def gallery(mistakes: Mistakes, names: Sequence[str]) -> str:
    crops, sections = _crops(mistakes.worst), []
    for kind, worst in mistakes.worst.items():
        total = mistakes.counts[kind]
        figures = "\n".join(
            f"<figure>{crops[one]}<figcaption>{_caption(kind, one, names)}"
            f"<small>{markup.text(one.source.label, 120)}</small></figcaption></figure>"
            for one in worst
        )
        shown = f"{len(worst)} of {total:,}" if total > len(worst) else f"{total or 'none'}"
        body = f'<p>{_EXPLANATIONS[kind]}</p><div class="gallery">{figures}</div>' if worst else ""
        heading = f"<h3>{kind.capitalize()} <span>{shown}</span></h3>"
        sections.append(f'<section id="{kind.replace(" ", "-")}">{heading}{body}</section>')
    return "\n".join(sections)


def _caption(kind: str, mistake: Mistake, names: Sequence[str]) -> str:
    found = (
        mistake.found and f'<b class="found">{markup.text(names[mistake.found.class_id])} {mistake.confidence:.1%}</b>'
    )
    label = mistake.truth and f'<b class="label">{markup.text(names[mistake.truth.class_id])}</b>'
    if kind == "missed":
        return f"{label}, " + (f"found only at {mistake.confidence:.1%}" if found else "not found")
    if kind == "confused":
        return f"{found}, labelled {label}"
    if kind == "badly placed":
        return f"{found}, IoU {mistake.iou:.2f} with its label"
    return f"{found}, " + ("an extra box at this label" if label else "no label")


def _crops(worst: Mapping[str, Sequence[Mistake]]) -> dict[Mistake, str]:
    """Each image is read again, once."""
    by_source: defaultdict[Source, list[Mistake]] = defaultdict(list)
    for mistakes in worst.values():
        for mistake in mistakes:
            by_source[mistake.source].append(mistake)
    crops: dict[Mistake, str] = {}
    for source, own in by_source.items():
        try:
            pixels = decode_image(source.read(), source.label, 3)
        except InputError:
            crops |= dict.fromkeys(own, "<p>The image can no longer be read.</p>")
        else:
            crops |= {one: markup.image(_crop(pixels, one), "image/jpeg", "a crop with its boxes") for one in own}
    return crops


def _crop(pixels: Pixels, mistake: Mistake) -> bytes:
    cv2, size = opencv(), np.array(pixels.shape[1::-1])
    drawn = ((mistake.truth, _LABEL_COLOUR), (mistake.found, _FOUND_COLOUR))
    boxes = [(np.reshape(box.xyxy, (2, 2)) * size, colour) for box, colour in drawn if box]
    corners = np.concatenate([box for box, _ in boxes])
    sides = np.minimum(max(int(np.ptp(corners, axis=0).max() * (1 + 2 * _MARGIN)), _LEAST_SHOWN), size)
    start = ((corners.min(axis=0) + corners.max(axis=0) - sides) / 2).clip(0, size - sides).astype(int)
    (left, top), (right, bottom), scale = start, start + sides, _SIDE / sides.max()
    shown = np.maximum((sides * scale).round().astype(int), 1)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    crop = cv2.resize(pixels[top:bottom, left:right], shown.tolist(), interpolation=method)
    for box, colour in boxes:
        first, second = ((box - start) * scale).round().clip(0, shown - 1).astype(int).tolist()
        cv2.rectangle(crop, first, second, (0, 0, 0), 4)
        cv2.rectangle(crop, first, second, colour, 2)
    return bytes(cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1])
