"""Tasks for depthwise convolution with its 1x1 neighbours, in kernels/cpu/depthwise.cl."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from yolocl.backends.cpu.direct import store_weights
from yolocl.backends.cpu.machine import CACHE_LINE
from yolocl.backends.cpu.packing import padded
from yolocl.backends.cpu.tasks import SOURCE, TaskList, activation_fields, epilogue_fields
from yolocl.engine.workspace import Workspace, window_fields
from yolocl.graph.network import Floats
from yolocl.plan.stages import Conv, Depthwise, Stage
from yolocl.plan.target import round_up
from yolocl.runtime.structs import Fields, Struct

_ARGS = Struct(SOURCE, "DepthwiseArgs")
_RUN = 5  # pixels that the kernel sums together


def add_depthwise(tasks: TaskList, stages: Sequence[Stage]) -> None:
    machine, workspace = tasks.machine, tasks.workspace
    stage = next(stage for stage in stages if isinstance(stage, Depthwise))
    expand, project = (conv if isinstance(conv, Conv) else None for conv in (stages[0], stages[-1]))
    (channels, height, width), window = stage.output.shape, stage.window
    vectors = machine.vectors(channels)
    span = vectors * machine.vector

    def write(to: Floats) -> None:
        kernel, bias = tasks.filters(stage)
        rows = padded(np.column_stack([kernel.reshape(channels, -1), bias]), span)
        to[:] = rows.reshape(vectors, machine.vector, -1).swapaxes(1, 2).reshape(-1)

    lines, reach = ((size - 1) * window.dilation + 1 for size in window.size)
    columns = max((round_up(width, _RUN) - 1) * window.stride[1] + reach, window.before[1] + stage.source.shape.width)
    ring_at = round_up(width * round_up(project.shape.channels, machine.vector), CACHE_LINE) if project else 0
    line_at = ring_at + round_up(lines * columns * span, CACHE_LINE)
    bands = min(machine.workers, height)
    args = {
        "epilogue": epilogue_fields(workspace, project) if project else _plain_epilogue(workspace, stage),
        "source": workspace.tensor_fields((expand or stage).source),
        "window": window_fields(window),
        "expand": expand and _pointwise_fields(tasks, expand),
        "project": project and _pointwise_fields(tasks, project),
        "activation": activation_fields(stage.activation),
        "vectors": vectors,
        "weights": tasks.reserve(span * (window.taps + 1), write),
        "bands": bands,
        "columns": columns,
        "ring_at": ring_at,
        "line_at": line_at,
    }
    tasks.add({"DEPTHWISE": bands}, _ARGS, args, line_at + round_up(width, _RUN) * span)


def _plain_epilogue(workspace: Workspace, stage: Depthwise) -> Fields:
    """It only writes the output, which the task has activated already."""
    return {
        "output": workspace.tensor_fields(stage.output),
        "pooled": None,
        "upsampled": None,
        "residual": None,
        "height": stage.output.shape.height,
        "width": stage.output.shape.width,
        "activation": activation_fields("linear"),
    }


def _pointwise_fields(tasks: TaskList, conv: Conv) -> Fields:
    vectors = tasks.machine.vectors(conv.shape.channels)
    weights, bias = store_weights(tasks, conv, vectors, half=False)
    return {
        "weights": weights,
        "bias": bias,
        "depth": round_up(conv.depth, 4),
        "vectors": vectors,
        "activation": activation_fields(conv.activation),
    }
