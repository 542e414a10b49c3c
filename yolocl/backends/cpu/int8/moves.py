"""The tasks of kernels/cpu/int8/moves.cl."""

from __future__ import annotations

import numpy as np

from yolocl.backends.cpu.int8.instructions import SOURCE
from yolocl.backends.cpu.tasks import TaskList
from yolocl.engine.workspace import window_fields
from yolocl.plan.stages import Copy, Gather, Reduce, Unary
from yolocl.plan.target import NARROW_SPAN, round_up
from yolocl.quantization.stages import Dequantize, Quantize, gathered_places
from yolocl.runtime.structs import Struct

_ARGS = Struct(SOURCE, "MoveArgs")
_KINDS = {Quantize: "QUANTIZE", Dequantize: "DEQUANTIZE", Reduce: "POOL", Copy: "COPY", Gather: "GATHER"}


def add_move(tasks: TaskList, stage: Unary) -> None:
    source, output, window, table, own = stage.source, stage.output, None, 0, 0
    match stage:
        case Quantize() | Dequantize():
            scales = np.pad(stage.scales, (0, -len(stage.scales) % NARROW_SPAN), constant_values=1)
            table = tasks.store(np.resize(scales, round_up(output.span, tasks.machine.vector)))
        case Reduce():
            window, own = window_fields(stage.window), source.shape.width * output.span // 4
        case Gather():
            table = tasks.store(gathered_places(stage))
    tensors = {"source": tasks.workspace.tensor_fields(source), "output": tasks.workspace.tensor_fields(output)}
    tasks.add({_KINDS[type(stage)]: output.shape.height}, _ARGS, {**tensors, "window": window, "table": table}, own)
