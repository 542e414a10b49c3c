"""What a model found in one image."""

from __future__ import annotations

import html
import itertools
import math
import os
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import InputError, YoloclError
from yolocl.media.drawing import draw_detections
from yolocl.media.images import ImageLike, Pixels, as_frame, encode_image, writable_suffix
from yolocl.media.overlay import Overlay
from yolocl.util.arguments import PathArgument, as_path
from yolocl.util.files import same_file, write_whole
from yolocl.util.numbers import rounded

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
    _: KW_ONLY
    model: str | None = None  # the name of the model that found them
    source: str | None = None  # the file, address or camera, without any password
    frame: int = 0  # its number in a video or a camera's stream
    time: float | None = None  # of that frame, in seconds
    image: Pixels | None = None  # in BGR, from `predict`
    track_id: NDArray[np.int32] | None = None  # [n], with tracking; -1 for a box that belongs to no track
    _given: GivenImage | None = None  # from `detect`
    _overlay: Overlay | None = None  # with tracking

    @property
    def xywh(self) -> NDArray[np.float32]:
        """[n, 4]: the centre's x and y, the width and the height, in pixels."""
        starts, ends = self.xyxy[:, :2], self.xyxy[:, 2:]
        with np.errstate(invalid="ignore"):  # an infinite box has no centre
            return np.hstack([(starts + ends) / 2, ends - starts])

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
        return replace(
            self,
            xyxy=self.xyxy[chosen],
            confidence=self.confidence[chosen],
            class_id=self.class_id[chosen],
            names=names,
            track_id=None if self.track_id is None else self.track_id[chosen],
        )

    def clip(self) -> Detections:
        """A copy whose boxes lie within the image."""
        return replace(self[:], xyxy=np.nan_to_num(self.xyxy).clip(0, np.array(2 * self.image_size, np.float32)))

    def draw(self, image: ImageLike | None = None) -> Pixels:
        """A BGR copy of the image with the boxes and their labels on it. By default, of the one they were found in."""
        return draw_detections(self._pixels(image), self, overlay=self._overlay)

    def show(self, image: ImageLike | None = None) -> None:
        """Shows the drawn image in a notebook."""
        notebook = _optional("IPython.display", "show works in a notebook. Elsewhere, use draw")
        picture = self.draw(image)
        notebook.display(notebook.Image(encode_image(picture, writable_suffix(picture, ".jpg"))))

    def save(self, path: PathArgument, image: ImageLike | None = None) -> Path:
        """Writes the drawn image, as a JPEG or a PNG by the path's suffix. It never replaces the image's own file."""
        target, picture = as_path(path, "path"), self.draw(image)
        if target is None or writable_suffix(picture, target.suffix) != target.suffix:
            raise InputError(f"{path}: the name must end in .png, or in .jpg for up to 65,500 pixels a side")
        for origin in (image, self._given and self._given.get(), self.source):
            if isinstance(origin, str | os.PathLike) and same_file(origin, target):
                raise InputError(f"{path} is the image itself, and is not overwritten; give another name")
        try:
            write_whole(target, encode_image(picture, target.suffix))
        except OSError as error:
            raise YoloclError(f"cannot save {path}: {error.strerror}") from error
        return target

    def crops(self, image: ImageLike | None = None) -> list[Pixels]:
        """For each row, a BGR copy of the pixels that its box touches. It is empty if the box is outside the image."""
        pixels = self._pixels(image)
        return [
            pixels[int(top) : math.ceil(bottom), int(left) : math.ceil(right)].copy()
            for left, top, right, bottom in self.clip().xyxy.tolist()
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `yolocl detect --json` writes as a line."""
        columns = self.class_id.tolist(), self.names, self.confidence.tolist(), self.xyxy.tolist()
        rows = [
            {"class_id": class_id, "name": name, "confidence": rounded(score, 6), "xyxy": [rounded(x, 3) for x in box]}
            for class_id, name, score, box in zip(*columns, strict=True)
        ]
        if self.track_id is not None:
            for row, track_id in zip(rows, self.track_id.tolist(), strict=True):
                row["track_id"] = track_id if track_id >= 0 else None
        where = {
            "source": self.source,
            "frame": self.frame,
            **({} if self.time is None else {"time": rounded(self.time, 3)}),
        }
        width, height = self.image_size
        return {**where, "width": width, "height": height, "model": self.model, "detections": rows}

    def to_supervision(self) -> Any:
        """A copy as `supervision.Detections`, with the names in `data["class_name"]`."""
        supervision = _optional("supervision", "to_supervision needs that library: pip install supervision")
        return supervision.Detections(
            xyxy=self.xyxy.copy(),
            confidence=self.confidence.copy(),
            class_id=self.class_id.astype(int),
            tracker_id=None if self.track_id is None else self.track_id.astype(int),
            data={"class_name": np.array(self.names, str)},
        )

    def _pixels(self, image: ImageLike | None) -> Pixels:
        if image is None:
            image = self._given.get() if self.image is None and self._given else self.image
        if image is None:
            raise InputError("these detections do not hold their image. Give it as `image`, or get them from predict.")
        pixels = as_frame(image, 3)
        (height, width), (own_width, own_height) = pixels.shape[:2], self.image_size
        if (width, height) != (own_width, own_height):
            raise InputError(f"these boxes are for an image of {own_width}x{own_height}, not {width}x{height}")
        return pixels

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


class GivenImage:
    """Finds the image that `detect` was given, without keeping its pixels alive: results are often collected."""

    def __init__(self, image: ImageLike | None) -> None:
        self._kept = (
            Path(image).absolute()
            if isinstance(image, str | os.PathLike)
            else image
            if isinstance(image, bytes)
            else None
        )
        self._array = weakref.ref(image) if self._kept is None and image is not None else None

    def get(self) -> ImageLike | None:
        return self._array() if self._array else self._kept

    def __reduce__(self) -> tuple[Any, ...]:
        return GivenImage, (self._kept,)


def _optional(module: str, advice: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise YoloclError(f"{advice} ({error})") from error
