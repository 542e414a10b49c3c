"""Gains and tables, as kernels/cpu/int8/epilogue.cl reads them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from yolocl.backends.cpu.tasks import TaskList
from yolocl.quantization.requantization import check_sums, exact_in_float, gain_rows, shortcut_weights
from yolocl.quantization.scales import Int8Filters, Int8s
from yolocl.quantization.stages import Int8Conv
from yolocl.runtime.structs import Fields


def epilogue_fields(tasks: TaskList, conv: Int8Conv, filters: Int8Filters, offset: int = 0) -> Fields:
    """`offset` is what the kernel adds to each input, which the bias then takes away again."""
    check_sums(filters, conv.layer)
    bias = filters.bias - offset * filters.kernel.sum(axis=(1, 2, 3), dtype=np.int64) if offset else filters.bias
    fields = {"own": _requantization(tasks, filters, bias), "shortcut": None, "tables": 0, "table": 0}
    if conv.shortcut:
        shortcut = conv.shortcut()
        fields["shortcut"] = _requantization(tasks, shortcut, shortcut_weights(shortcut))
    if conv.table:
        tables = conv.table()
        tables = tables[:1] if (tables == tables[0]).all() else np.pad(tables, ((0, tasks.machine.vector), (0, 0)))
        fields |= {"tables": len(tables), "table": tasks.store(_with_shuffle_rows(tables).view(np.int32))}
    return {**tasks.workspace.epilogue_fields(conv), **fields}


def _requantization(tasks: TaskList, filters: Int8Filters, first: NDArray[Any]) -> Fields:
    wide = not exact_in_float(filters)
    return {"place": tasks.store(gain_rows(filters, first, wide, tasks.machine.vector)), "wide": wide}


def _with_shuffle_rows(tables: Int8s) -> Int8s:
    rows = tables.reshape(-1, 2, 8, 16)
    differences = np.concatenate([rows[:, :, :1], rows[:, :, 1:] ^ rows[:, :, :-1]], axis=2)
    return np.ascontiguousarray(np.hstack([tables, differences.reshape(tables.shape)]))
