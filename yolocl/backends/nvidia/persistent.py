"""A persistent kernel: one launch that runs many convolutions. See kernels/nvidia/tickets.cl."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from yolocl.backends.nvidia.families import KernelFamily
from yolocl.backends.nvidia.stage_table import (
    STAGE,
    STEP,
    StagePlacement,
    TensorCoreTiling,
    activation_bits,
    stage_fields,
    steps_of,
    weight_matrix,
)
from yolocl.engine.workspace import Workspace
from yolocl.plan.stages import Conv
from yolocl.plan.target import round_up
from yolocl.runtime.launch import Kernel, Launch

_LINE = 32  # words in a cache line
_UNIT = 16  # bytes in which places among the constants are counted


class PersistentLaunch(Launch):
    def __init__(
        self, family: KernelFamily, run: Sequence[tuple[Conv, TensorCoreTiling]], workspace: Workspace
    ) -> None:
        self._family, self._run, self._workspace = family, run, workspace
        self._states: dict[int, tuple[cl.Buffer, int]] = {}
        dilated = any(conv.window.dilation > 1 for conv, _ in run)
        program = family.program([tiling for _, tiling in run], activation_bits(conv for conv, _ in run), dilated)
        table, constants = self._upload_stages()
        split = [(tiling.tiles(conv, workspace.batch), tiling) for conv, tiling in run if tiling.splits > 1]
        sums = max((tiles * tiling.pixels * tiling.filters * tiling.splits for tiles, tiling in split), default=0)
        splitk_partials = workspace.scratch("splitk_partials", 4 * sums)
        arrivals = workspace.zeros(4 * 8 * max((tiles for tiles, _ in split), default=0))
        arguments = table, len(run), workspace.arena, constants, splitk_partials, arrivals
        super().__init__(Kernel(program, "run_stages", None, 0, 0, *arguments), (0,), (family.group_size,))
        self._prepare(workspace.batch)

    def enqueue(self, queue: cl.CommandQueue, images: int, after: list[cl.Event] | None = None) -> cl.Event:
        if images != self._images:
            self._prepare(images)
        return super().enqueue(queue, images, after)

    def _prepare(self, images: int) -> None:
        if images not in self._states:
            self._states[images] = self._new_state(images)
        state, jobs = self._states[images]
        for index, argument in enumerate((state, images, jobs)):
            self.kernel.set(index, argument)
        self.groups = (min(jobs, self._family.groups_per_unit * self._workspace.context.compute_units),)
        self._images = images

    def _new_state(self, images: int) -> tuple[cl.Buffer, int]:
        stages = len(self._run)
        starts = np.cumsum([0, *(tiling.tiles(conv, images) * tiling.splits for conv, tiling in self._run)])
        counts = _LINE + round_up(stages + _LINE, _LINE)
        state = np.zeros(counts + 2 * stages * round_up(images, _LINE), np.uint32)
        state[_LINE:counts] = starts[-1]
        state[_LINE:][: len(starts)] = starts
        return self._workspace.context.upload(state), int(starts[-1])

    def _upload_stages(self) -> tuple[cl.Buffer, cl.Buffer]:
        """The table of stages, and all their weights and biases in one buffer."""
        workspace, family = self._workspace, self._family
        columns = [tiling.filter_tiles(conv) * tiling.filters for conv, tiling in self._run]
        size = sum(count * (2 * STEP * steps_of(conv) + 4) for count, (conv, _) in zip(columns, self._run, strict=True))
        constants = workspace.context.allocate(size)
        rows, end, awaited = [], 0, 0
        for conv, tiling in self._run:
            matrix, bias = weight_matrix(conv, tiling.filters)
            places = []
            for array in (family.pack(matrix, tiling.filters), bias):
                cl.enqueue_copy(workspace.queue, constants, np.ascontiguousarray(array), dst_offset=end)
                places.append(end // _UNIT)
                end += array.nbytes
            placement = StagePlacement(
                shape=family.shape_number(tiling),
                weights=places[0],
                bias=places[1],
                awaited=awaited,
                steps_per_slot=family.steps_per_slot(tiling),
            )
            rows.append(stage_fields(conv, tiling, placement, workspace.plan.image_stride))
            awaited = conv.shape.pixels * tiling.filter_tiles(conv) * tiling.splits
        workspace.queue.finish()
        return workspace.context.upload(STAGE.pack_array(rows)), constants
