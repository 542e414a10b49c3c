"""The number formats that a network can run in, as data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from yolocl.errors import InputError, ModelError


@dataclass(frozen=True)
class Precision:
    name: str
    dtype: np.dtype[Any]  # in which feature maps and weights are stored
    tolerance: float  # of max|got - want| / max|want|, against the reference
    macros: Mapping[str, int] = field(compare=False)  # select that storage in kernels/common/tensor.cl
    calibrated: bool = False  # whether it needs scales, which come from a calibration
    overflow_advice: str = "Use precision fp32."

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def __str__(self) -> str:
        return self.name


FP32 = Precision(
    "fp32", np.dtype(np.float32), 1e-4, {"HALF": 0}, overflow_advice="Training diverged, so use an earlier checkpoint."
)
FP16 = Precision("fp16", np.dtype(np.float16), 2e-2, {"HALF": 1})
INT8 = Precision("int8", np.dtype(np.int8), 0.0, {}, calibrated=True)

PRECISIONS = {precision.name: precision for precision in (FP32, FP16, INT8)}


def precision_named(name: str) -> Precision:
    if not isinstance(name, str) or name not in PRECISIONS:
        raise InputError(f"There is no precision {name!r}. yolocl offers {', '.join(PRECISIONS)}.")
    return PRECISIONS[name]


def overflow_error(precision: Precision) -> ModelError:
    return ModelError(f"This model's values overflow in {precision}, so it has no results. {precision.overflow_advice}")
