"""Seeded random choices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]  # uint8: [H, W, 3] in BGR, or [H, W] of ink from 0 to 255

_T = TypeVar("_T")


class Chance(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def happens(self, probability: float) -> bool:
        return self.random() < probability

    def whole(self, lowest: int, highest: int) -> int:
        return int(self.integers(lowest, highest + 1))

    def scale(self, lowest: float, highest: float) -> float:
        """Each octave is as likely as any other."""
        return math.exp(self.uniform(math.log(lowest), math.log(highest)))

    def pick(self, options: Sequence[_T]) -> _T:
        return options[int(self.integers(len(options)))]

    def text(self, letters: str, length: int) -> str:
        return "".join(letters[index] for index in self.integers(len(letters), size=length))

    def colour(self, darkest: float = 0, lightest: float = 255) -> list[float]:
        """Most are dull, as in photographs."""
        tint = self.normal(0, self.pick((0, 8, 20, 50)), 3)
        return [float(value) for value in (self.uniform(darkest, lightest) + tint).clip(0, 255)]

    def crop(self, picture: Pixels, width: int, height: int) -> Pixels:
        top, left = self.whole(0, picture.shape[0] - height), self.whole(0, picture.shape[1] - width)
        return picture[top : top + height, left : left + width]
