"""`yolocl detect`: boxes for each image, as a table, as JSON and drawn on a copy."""

from __future__ import annotations

import argparse
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from yolocl.cli import options
from yolocl.cli.inputs import Inputs, add_sources_argument
from yolocl.cli.results import Results, rounded, table
from yolocl.detections import Detections
from yolocl.errors import InputError
from yolocl.media.drawing import draw_detections
from yolocl.media.images import Frame, decode_image
from yolocl.pipelines.output_folder import OutputFolder
from yolocl.pipelines.sources import Source


class _Picture(NamedTuple):
    source: Source
    frame: Frame  # for the model
    colour: Frame  # to draw on; the same array, unless the model takes grey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_sources_argument(parser)
    add("--out", metavar="DIR", type=Path, default=Path("predictions"), help="for the copies (default: predictions)")
    add("--no-save", action="store_true", help="save no annotated copies")
    add("--thresh", metavar="T", type=options.fraction, default=0.25, help="the lowest confidence (default: 0.25)")
    add("--nms", metavar="T", type=options.fraction, default=0.45, help="the overlap allowed; 0 is off (default: 0.45)")
    add("--nms-kind", choices=("default", "greedynms", "diounms"), help="default: the cfg's")
    add("--letterbox", action=argparse.BooleanOptionalAction, help="keep the image's proportions (default: the cfg's)")
    options.add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = Inputs(arguments.sources, skip=arguments.out)
    if not inputs.sources:
        return inputs.exit_status
    folder = None if arguments.no_save else OutputFolder(arguments.out, inputs.sources)
    with options.load_model(options.locate_model(arguments), arguments) as model, Results(arguments.json) as results:
        if not options.is_detector(model):
            raise InputError(f"{model.name} has no detection head; for a classifier, use `yolocl classify`")
        settings = {name: getattr(arguments, name) for name in ("thresh", "nms", "nms_kind", "letterbox")}
        detect = functools.partial(model.detect_batch, **settings)
        pictures = _read_pictures(inputs, options.image_channels(model))
        while batch := list(itertools.islice(pictures, model.batch)):
            for picture, found in _detect_usable(detect, batch, inputs):
                saved = folder.save(picture.source, draw_detections(picture.colour, found)) if folder else None
                results.record(_record(picture.source, found, model.name))
                results.text(*_lines(picture.source, found, saved))
    return inputs.exit_status


def _read_pictures(inputs: Inputs, channels: int) -> Iterator[_Picture]:
    for source in inputs:
        with inputs.attempt(source):
            data = source.read()
            frame = decode_image(data, source.label, channels)
            yield _Picture(source, frame, frame if channels == 3 else decode_image(data, source.label, 3))


def _detect_usable(
    detect: Callable[[list[Frame]], list[Detections]], batch: list[_Picture], inputs: Inputs
) -> list[tuple[_Picture, Detections]]:
    """If the model refuses a batch, finds the pictures at fault by trying each alone."""
    try:
        return list(zip(batch, detect([picture.frame for picture in batch]), strict=True))
    except InputError:
        usable = []
        for picture in batch:
            with inputs.attempt(picture.source):
                usable.append((picture, detect([picture.frame])[0]))
        return usable


def _record(source: Source, found: Detections, model_name: str) -> dict[str, object]:
    width, height = found.image_size
    rows = zip(found.class_id.tolist(), found.names, found.confidence.tolist(), found.xyxy.tolist(), strict=True)
    detections = [
        {"class_id": class_id, "name": name, "confidence": rounded(score, 6), "xyxy": [rounded(x, 3) for x in box]}
        for class_id, name, score, box in rows
    ]
    where = {"source": source.label, "frame": 0, "width": width, "height": height}
    return {**where, "model": model_name, "detections": detections}


def _lines(source: Source, found: Detections, saved: Path | None) -> list[str]:
    count = {0: "nothing found", 1: "1 object"}.get(len(found), f"{len(found)} objects")
    title = f"{source.label}: {count}" + (f", saved as {saved}" if saved else "")
    rows = [
        (name, f"{score:.1%}", *(f"{x:.0f}" for x in box))
        for name, score, box in zip(found.names, found.confidence.tolist(), found.xyxy.tolist(), strict=True)
    ]
    titles = ("class", "confidence", "left", "top", "right", "bottom")
    return [title, *table(titles, rows, "<>>>>>", indent="  ")] if rows else [title]
