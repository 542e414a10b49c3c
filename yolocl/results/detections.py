"""What a model found in one image."""

from __future__ import annotations

import html
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import InputError, YoloclError
from yolocl.media.drawing import draw_detections
from yolocl.media.images import ImageLike, Pixels, as_frame, encode_image, writable_suffix

_CLASSES_IN_REPR = 8
_ROWS_IN_NOTEBOOK = 50

Rows = slice | Sequence[int] | Sequence[bool] | NDArray[Any]


class Detection(NamedTuple):
    """One row of Detections, in plain Python values."""

    xyxy: tuple[float, float, float, float]
    confidence: float
    class_id: int
    name: str


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """One row for each box and class, by falling confidence. Boxes are in the image's pixels, and are not clipped."""

    xyxy: NDArray[np.float32]  # [n, 4]: left, top, right, bottom
    confidence: NDArray[np.float32]  # [n]
    class_id: NDArray[np.int32]  # [n]
    names: list[str]  # the class name of each row
    image_size: tuple[int, int]  # (width, height)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Detection]:
        boxes = map(tuple, self.xyxy.tolist())
        return map(
            Detection._make, zip(boxes, self.confidence.tolist(), self.class_id.tolist(), self.names, strict=True)
        )

    @overload
    def __getitem__(self, rows: int | np.integer[Any]) -> Detection: ...
    @overload
    def __getitem__(self, rows: Rows) -> Detections: ...
    def __getitem__(self, rows: int | np.integer[Any] | Rows) -> Detection | Detections:
        """One row for a number. For a mask, a slice or a list of numbers, a copy of those rows."""
        chosen = np.arange(len(self))[rows]
        if chosen.ndim == 0:
            return next(iter(self[[int(chosen)]]))
        if chosen.ndim > 1:  # as from `found[found.names == "dog"]`, since `names` is a list
            raise InputError("rows are chosen by a number, a slice, a list of numbers, or a mask with a value for each")
        names = [self.names[row] for row in chosen.tolist()]
        return Detections(self.xyxy[chosen], self.confidence[chosen], self.class_id[chosen], names, self.image_size)

    def clip(self) -> Detections:
        """A copy whose boxes lie within the image."""
        return replace(self[:], xyxy=np.nan_to_num(self.xyxy).clip(0, np.array(2 * self.image_size, np.float32)))

    def draw(self, image: ImageLike) -> Pixels:
        """A BGR copy of the image, a path or an array, with the boxes and their labels on it."""
        frame = as_frame(image, 3)
        (height, width), (own_width, own_height) = frame.shape[:2], self.image_size
        if (width, height) != (own_width, own_height):
            raise InputError(f"these boxes are for an image of {own_width}x{own_height}, not {width}x{height}")
        return draw_detections(frame, self)

    def show(self, image: ImageLike) -> None:
        """Shows the drawn image in a notebook."""
        notebook = _optional("IPython.display", "show works in a notebook. Elsewhere, use draw")
        picture = self.draw(image)
        notebook.display(notebook.Image(encode_image(picture, writable_suffix(picture, ".jpg"))))

    def to_supervision(self) -> Any:
        """A copy as `supervision.Detections`, with the names in `data["class_name"]`."""
        supervision = _optional("supervision", "to_supervision needs that library: pip install supervision")
        return supervision.Detections(
            xyxy=self.xyxy.copy(),
            confidence=self.confidence.copy(),
            class_id=self.class_id.astype(int),
            data={"class_name": np.array(self.names, str)},
        )

    def __repr__(self) -> str:
        counts = [f"{count} {name}" for name, count in Counter(self.names).most_common()]
        if len(counts) > _CLASSES_IN_REPR:
            counts[_CLASSES_IN_REPR:] = ["..."]
        width, height = self.image_size
        return f"<Detections in {width}x{height}: {', '.join(counts) or 'nothing'}>"

    def _repr_html_(self) -> str:
        def line(tag: str, *cells: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        lines = [line("th", "class", "confidence", "left", "top", "right", "bottom")]
        for row in itertools.islice(self, _ROWS_IN_NOTEBOOK):
            lines.append(line("td", row.name, f"{row.confidence:.1%}", *(f"{x:.0f}" for x in row.xyxy)))
        if len(self) > _ROWS_IN_NOTEBOOK:
            lines.append(line("td", f"and {len(self) - _ROWS_IN_NOTEBOOK} more"))
        return f"<table><caption>{html.escape(repr(self)[1:-1])}</caption>{''.join(lines)}</table>"


def _optional(module: str, advice: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise YoloclError(f"{advice} ({error})") from error
