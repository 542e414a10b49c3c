"""F1 against the confidence threshold, and the threshold at which it peaks."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.pipeline.thresholds import DEFAULT_THRESH

_PLOTTED = np.linspace(0, 1, 201)


class F1Curve(NamedTuple):
    best_thresh: float | None  # None without objects
    best_f1: float
    thresh: NDArray[np.float64]  # for plots: even steps, and the best
    f1: NDArray[np.float64]
    peak: tuple[float, float]  # the thresholds from the first up to the second are as good as the best


def f1_curve(ascending: NDArray[np.float32], hits: NDArray[np.float32], truths: int, floor: float) -> F1Curve:
    """From the confidences of all detections, and of the correct ones, each in rising order and all above `floor`."""

    def f1(thresholds: NDArray[np.float32]) -> NDArray[np.float64]:
        kept, tp = (len(values) - np.searchsorted(values, thresholds, "right") for values in (ascending, hits))
        return np.asarray(2 * tp / np.maximum(kept + truths, 1))

    best, peak = DEFAULT_THRESH, (0.0, math.inf)  # if nothing is found, every threshold is as good
    if len(hits):
        # F1 rises only at a correct detection, so it peaks just below one. Of equal peaks, the highest is taken.
        last = hits[::-1][f1(np.nextafter(hits[::-1], np.float32(-1))).argmax()]
        below = np.searchsorted(ascending, last)
        peak = float(ascending[below - 1]) if below else floor, float(last)
        best = _shortest_between(*peak)
    steps = np.union1d(_PLOTTED, [best])
    values = f1(steps.astype(np.float32))
    return F1Curve(best if truths else None, float(values[steps == best][0]), steps, values, peak)


def _shortest_between(low: float, high: float) -> float:
    """A short decimal in the middle of the gap, so that another device's rounding seldom crosses it."""
    middle = (low + high) / 2
    for digits in range(2, 12):
        short = round(middle, digits)
        if abs(short - middle) <= (high - low) / 4 and np.float32(low) <= np.float32(short) < np.float32(high):
            return short
    return low
