"""An image's annotated copy, saved by a thread or by a worker process."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from yolocl.media.drawing import DrawingStyle, draw_on
from yolocl.media.images import Pixels, encode_image
from yolocl.media.overlay import Overlay
from yolocl.outputs import replacing
from yolocl.outputs.output_folder import OutputFolder
from yolocl.pipeline.processes import Place
from yolocl.results.detections import Detections


class Copy(NamedTuple):
    name: PurePath  # which is claimed, and so is no input
    found: Detections
    style: DrawingStyle
    overlay: Overlay | None

    def save(self, pixels: Pixels, folder: OutputFolder) -> None:
        draw_on(pixels, self.found, self.style, self.overlay)
        folder.write(self.name, encode_image(pixels, self.name.suffix), replacing.PICTURE)


def save_in_worker(path: Path, copies: Sequence[tuple[Copy, Place]]) -> tuple[int, Exception | None]:
    """How many were saved, and the error of the next."""
    folder = OutputFolder(path, ())
    for count, (copy, place) in enumerate(copies):
        try:
            copy.save(place.in_worker(), folder)
        except Exception as error:
            return count, error
    return len(copies), None
