"""What a model found in one image."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_CLASSES_IN_REPR = 8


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

    def __repr__(self) -> str:
        counts = [f"{count} {name}" for name, count in Counter(self.names).most_common()]
        if len(counts) > _CLASSES_IN_REPR:
            counts[_CLASSES_IN_REPR:] = ["..."]
        width, height = self.image_size
        return f"<Detections in {width}x{height}: {', '.join(counts) or 'nothing'}>"
