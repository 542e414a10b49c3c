"""A persistent kernel: one launch that runs many stages. See kernels/nvidia/tickets.cl."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from yolocl.backends.nvidia.families import KernelFamily
from yolocl.backends.nvidia.guests import Guest, GuestTable
from yolocl.backends.nvidia.stage_table import (
    STAGE,
    StagePlacement,
    TensorCoreTiling,
    activation_bits,
    stage_fields,
    weight_matrix,
)
from yolocl.engine.workspace import Workspace
from yolocl.plan.stages import Conv, Stage
from yolocl.plan.target import round_up
from yolocl.runtime.launch import Kernel, Launch, NDRange

_LINE = 32  # words in a cache line
_UNIT = 16  # bytes in which places among the constants are counted


class TiledConv(NamedTuple):
    conv: Conv
    tiling: TensorCoreTiling

    @property
    def stages(self) -> list[Stage]:
        return [self.conv]

    @property
    def constant_bytes(self) -> int:
        conv, tiling = self
        return tiling.filter_tiles(conv) * tiling.filters * (2 * tiling.step_depth * tiling.steps(conv) + 4)


class PersistentLaunch(Launch):
    def __init__(
        self,
        family: KernelFamily,
        run: Sequence[TiledConv | Guest],
        workspace: Workspace,
        spare: list[TensorCoreTiling],
    ) -> None:
        """The program also gets the code for the `spare` tilings."""
        self._family, self.run, self._workspace = family, run, workspace
        self._states: dict[int, tuple[cl.Buffer, int]] = {}
        self._guests = GuestTable(family.guest_kernels(workspace))
        tiled = [member for member in run if isinstance(member, TiledConv)]
        constants = workspace.context.allocate(sum(member.constant_bytes for member in tiled))
        rows = list(self._rows(constants))
        workspace.queue.finish()
        table = workspace.context.upload(np.frombuffer(b"".join(rows), np.uint8))
        guest_memory = workspace.context.upload(np.frombuffer(self._guests.memory, np.uint8))
        convs = [stage for stage in workspace.plan.stages if isinstance(stage, Conv)]  # so that launches share programs
        variant = {"ACTIVATIONS": activation_bits(convs), "DILATED": any(conv.window.dilation > 1 for conv in convs)}
        program = family.program([tiling for _, tiling in tiled] + spare, {**variant, **self._guests.macros})
        split = [(tiling.tiles(conv, workspace.batch), tiling) for conv, tiling in tiled if tiling.splits > 1]
        sums = max((tiles * tiling.pixels * tiling.filters * tiling.splits for tiles, tiling in split), default=0)
        splitk_partials = workspace.scratch("splitk_partials", 4 * sums)
        arrivals = workspace.zeros(4 * 8 * max((tiles for tiles, _ in split), default=0))
        arguments = table, len(rows), workspace.arena, constants, splitk_partials, arrivals, guest_memory
        groups = (family.groups_per_unit * workspace.context.compute_units,)
        super().__init__(Kernel(program, "run_stages", None, 0, 0, *arguments), groups, (family.group_size,))
        self._images = 0
        self.set_images(workspace.batch)

    def set_images(self, images: int) -> None:
        if images != self._images:
            state, jobs = self._state(images)
            for index, argument in enumerate((state, images, jobs)):
                self.kernel.set(index, argument)
            self._images = images

    def items(self, images: int) -> NDRange:
        return (min(super().items(images)[0], self._state(images)[1] * self._family.group_size),)  # a job at least

    def _state(self, images: int) -> tuple[cl.Buffer, int]:
        """The job queue's, and the number of its jobs."""
        if images not in self._states:
            self._states[images] = self._new_state(images)
        return self._states[images]

    def _new_state(self, images: int) -> tuple[cl.Buffer, int]:
        starts = np.cumsum([0, *self._jobs(images)])
        stages = len(starts) - 1
        counts = _LINE + round_up(stages + _LINE, _LINE)
        state = np.zeros(counts + 2 * stages * round_up(images, _LINE), np.uint32)
        state[_LINE:counts] = starts[-1]
        state[_LINE:][: len(starts)] = starts
        return self._workspace.context.upload(state), int(starts[-1])

    def _jobs(self, images: int) -> Iterator[int]:
        """Of each stage."""
        for member in self.run:
            if isinstance(member, Guest):
                yield from (images * self._guests.jobs_per_image(call) for call in member.calls)
            else:
                yield member.tiling.tiles(member.conv, images) * member.tiling.splits

    def _rows(self, constants: cl.Buffer) -> Iterator[bytes]:
        """The table of stages. The convolutions' weights and biases go into `constants`."""
        workspace, family = self._workspace, self._family
        end = awaited = 0
        for member in self.run:
            if isinstance(member, Guest):
                yield from self._guests.rows(member, awaited)
                awaited = self._guests.jobs_per_image(member.calls[-1])
                continue
            conv, tiling = member
            matrix, bias = weight_matrix(conv, tiling)
            places = []
            for array in (family.pack(matrix, tiling), bias):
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
            yield STAGE.pack(stage_fields(conv, tiling, placement, workspace.plan.image_stride))
            awaited = tiling.image_pixels(conv) * tiling.filter_tiles(conv) * tiling.splits
