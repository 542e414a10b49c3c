"""What a kernel's epilogue needs to know of a layer's integers, and its gains as kernels read them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import ModelError
from yolocl.quantization.scales import INT8_MAX, Int8Filters

_EXACT_IN_FLOAT = 1 << 24


def largest_sums(filters: Int8Filters) -> NDArray[np.int64]:
    """The magnitude that each filter's sum can reach on any input, without the bias."""
    return np.asarray(INT8_MAX * np.abs(filters.kernel).sum(axis=(1, 2, 3), dtype=np.int64))


def check_sums(filters: Int8Filters, layer: int) -> None:
    if (largest_sums(filters) + np.abs(filters.bias)).max() >= 1 << 31:
        raise ModelError(f"Layer {layer} has so many weights in a filter that its sum could overflow. Use fp32.")


def exact_in_float(filters: Int8Filters) -> bool:
    """Whether one fused multiply-add rescales exactly: every tie, and every total that float32 rounds, saturates.

    The result must also stay above -2^23, where a float that has been rounded by adding to it keeps its sign.
    """
    gains = np.stack([filters.gain, filters.negative_gain]).astype(np.int64)
    lowest_bits = np.maximum(gains & -gains, 1)
    tied = (gains // lowest_bits <= 2 * INT8_MAX) & (lowest_bits >> filters.shift == 0)
    totals = largest_sums(filters) + np.abs(filters.bias)
    if (totals * gains[1] >> filters.shift).max() >= _EXACT_IN_FLOAT // 2:
        return False
    rounded = (totals > _EXACT_IN_FLOAT) & (gains * _EXACT_IN_FLOAT >> filters.shift <= INT8_MAX)
    return not ((tied | rounded) & (gains > 0)).any()


def gain_rows(filters: Int8Filters, first: NDArray[Any], wide: bool, vector: int) -> NDArray[np.int32]:
    """[vector of filters, 4, lane]: `first`, both gains and the shift. Unless `wide`, the gains are floats' bits."""
    gains = [filters.gain, filters.negative_gain]
    if not wide:
        gains = [np.ldexp(gain.astype(np.float32), -filters.shift).view(np.int32) for gain in gains]
    rows = np.column_stack([first.astype(np.int32), *gains, filters.shift])
    return np.pad(rows, ((0, -len(rows) % vector), (0, 0))).reshape(-1, vector, 4).swapaxes(1, 2)


def shortcut_weights(filters: Int8Filters) -> NDArray[np.int32]:
    """For each channel, the weights of two inputs as the shorts of one word."""
    return filters.kernel.reshape(-1, 2).astype(np.int16, order="C").view(np.int32)[:, 0]
