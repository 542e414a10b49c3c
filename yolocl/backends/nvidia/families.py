"""The tensor-core kernels: their tile shapes, their weight layouts and how they are built."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar

import numpy as np
import pyopencl as cl

from yolocl.backends.gpu.layer_kernels import LayerKernels
from yolocl.backends.nvidia.stage_table import CHUNK, STEP, Halves, TensorCoreTiling
from yolocl.engine.workspace import Workspace
from yolocl.plan.stages import Conv
from yolocl.runtime.context import Context
from yolocl.runtime.sources import Macros

AccumulatorShape = tuple[int, int]  # blocks of pixels, and filters, whose sums one thread has a share in

# In clock cycles of one multiprocessor, as measured on Hopper.
L2_BYTES_PER_CYCLE = 40
_PRODUCTS_PER_CYCLE = 2048
_HAND_OVER = 4000  # between two stages of a launch

_RETARGET = (
    (rb"//W ", b""),  # uncovers the lines for sm_90a
    (rb"exit; //X", b""),
    (rb"\.target sm_90\b", b".target sm_90a"),
    (rb"\.reqntid", b".minnctapersm 1\n.reqntid"),  # without this bound, setmaxnreg would be ignored
)


class KernelFamily(ABC):
    group_size: ClassVar[int]
    groups_per_unit: ClassVar[int]
    guest_items: ClassVar[int]  # the work-items of a group that run a guest
    guest_bytes: ClassVar[int]  # the local memory that they may take
    step_latency: ClassVar[int]  # the fewest clock cycles that a step takes
    tiles: ClassVar[dict[tuple[int, int], AccumulatorShape]]  # by the tile's pixels and filters
    turing: ClassVar[bool] = False  # whether it keeps to the instructions of sm_75

    def __init__(self, context: Context) -> None:
        self.context = context
        self._shapes = sorted(set(self.tiles.values()))

    @property
    def instructions(self) -> dict[str, int | str]:
        """The macros of kernels/nvidia/ptx.cl."""
        return {"EMULATED": not self.context.device.compute_capability, "TURING": self.turing}

    def guest_kernels(self, workspace: Workspace) -> LayerKernels:
        return LayerKernels(workspace, self.guest_items, True, self.groups_per_unit, self.guest_bytes, _HAND_OVER)

    def shape_number(self, tiling: TensorCoreTiling) -> int:
        return self._shapes.index(self.tiles[tiling.pixels, tiling.filters])

    def can_split(self, pixels: int, filters: int) -> bool:
        """Adding up split-K partials takes registers that the largest shapes do not have."""
        blocks, width = self.tiles[pixels, filters]
        return blocks * width <= 128

    def can_load_patches(self, conv: Conv, pixels: int, filters: int) -> bool:
        return False

    def steps_per_slot(self, tiling: TensorCoreTiling) -> int:
        return 1

    def step_cycles(self, tiling: TensorCoreTiling, busy: float) -> float:
        """`busy` is the share of the multiprocessors that have a job."""
        return max(tiling.step_bytes / L2_BYTES_PER_CYCLE, tiling.step_products / _PRODUCTS_PER_CYCLE)

    def spare_tilings(self) -> list[TensorCoreTiling]:
        """Those whose code would not slow a kernel that has no use for it."""
        return []

    def _shape_list(self, tilings: Collection[TensorCoreTiling]) -> str:
        numbers = sorted({self.shape_number(tiling) for tiling in tilings})
        return " ".join(f"EACH({number}, {self._shapes[number][0]}, {self._shapes[number][1]})" for number in numbers)

    @abstractmethod
    def pack(self, matrix: Halves, tiling: TensorCoreTiling) -> Halves:
        """From [column, depth] to the order in which the kernel reads."""

    @abstractmethod
    def program(self, tilings: Collection[TensorCoreTiling], variant: Macros) -> cl.Program:
        """The kernel with the code for these tilings. `variant` has ACTIVATIONS, DILATED and the guests' macros."""


class Mma(KernelFamily):
    group_size = 128
    groups_per_unit = 3
    guest_items = 128
    guest_bytes = 32 << 10
    step_latency = 1400
    tiles: ClassVar = {
        (64, 32): (1, 32),
        (64, 64): (1, 64),
        (128, 32): (2, 32),
        (128, 64): (2, 64),
        (128, 128): (2, 128),
    }

    def pack(self, matrix: Halves, tiling: TensorCoreTiling) -> Halves:
        parts = matrix.reshape(-1, tiling.filters // 8, 8, matrix.shape[1] // STEP, 2, 4 * CHUNK)
        return parts.transpose(0, 3, 1, 4, 2, 5)

    def program(self, tilings: Collection[TensorCoreTiling], variant: Macros) -> cl.Program:
        widest = max((tiling.filters for tiling in tilings), default=1)
        macros = {"SHAPES": self._shape_list(tilings), "WIDEST": widest, "ROOM": 1, **variant, **self.instructions}
        return self.context.program("nvidia/mma.cl", macros)


class TuringMma(Mma):
    """The widest tile would leave no registers for the weights, and room for only one group in local memory."""

    turing = True
    guest_bytes = 16 << 10
    tiles: ClassVar = {(pixels, filters): shape for (pixels, filters), shape in Mma.tiles.items() if filters < 128}


class Wgmma(KernelFamily):
    group_size = 512
    groups_per_unit = 1
    guest_items = 256
    guest_bytes = 40 << 10
    step_latency = 0
    tiles: ClassVar = {
        **{(64, filters): (1, filters) for filters in (32, 64)},  # by one warpgroup
        **{(64, 2 * filters): (1, filters) for filters in (64, 128)},
        **{(128, filters): (1, filters) for filters in (32, 64, 128, 256)},
        **{(256, filters): (2, filters) for filters in (32, 64, 128)},
    }
    _SLOT_BYTES = 50176

    def can_load_patches(self, conv: Conv, pixels: int, filters: int) -> bool:
        plain = conv.window.size == (3, 3) and conv.window.stride == (1, 1) and conv.window.dilation == 1
        return plain and self.steps_per_slot(TensorCoreTiling(pixels, filters, patches=1)) > 0

    def steps_per_slot(self, tiling: TensorCoreTiling) -> int:
        return self._SLOT_BYTES // tiling.step_bytes

    def step_cycles(self, tiling: TensorCoreTiling, busy: float) -> float:
        """Most tiles are bound by local memory, from which each instruction reads both its operands anew.

        Each divisor is in bytes a cycle, from timelines on an H200.
        """
        _, filters = self.tiles[tiling.pixels, tiling.filters]
        shares = tiling.pixels * tiling.filters // (64 * filters)  # the blocks of all warpgroups
        rows = shares * (64 * -(-filters // 128) + filters)
        weight_bytes = 2 * tiling.filters * tiling.step_depth
        filling = weight_bytes / 512 + (tiling.step_bytes - weight_bytes) / (48 if tiling.patches else 88)
        local = 2 * rows * tiling.step_depth / 128 + filling
        from_l2 = tiling.step_bytes / min(60, 44 / busy)  # one multiprocessor's limit, and its share of the cache's
        return max(local, from_l2, tiling.step_products / (0.9 * _PRODUCTS_PER_CYCLE))

    def spare_tilings(self) -> list[TensorCoreTiling]:
        return [TensorCoreTiling(*tile) for tile in self.tiles]

    def pack(self, matrix: Halves, tiling: TensorCoreTiling) -> Halves:
        if tiling.patches:
            return matrix.reshape(-1, tiling.filters, matrix.shape[1] // CHUNK, CHUNK).swapaxes(1, 2)
        steps = matrix.reshape(-1, tiling.filters, matrix.shape[1] // STEP, STEP).swapaxes(1, 2)
        row, chunk = np.ogrid[:8, :8]
        swizzled: Halves = steps.reshape(-1, 64, CHUNK).take((8 * row + (chunk ^ row)).ravel(), axis=1)
        return swizzled

    def program(self, tilings: Collection[TensorCoreTiling], variant: Macros) -> cl.Program:
        macros: dict[str, int | str] = {f"WGMMA_{n}(d, a, b)": _wgmma(n) for n in (32, 64, 128)}
        macros |= {"SHAPES": self._shape_list(tilings), **variant, **self.instructions}
        return self.context.program("nvidia/wgmma.cl", macros, rewrites=_RETARGET)


def _wgmma(filters: int) -> str:
    count = filters // 2
    registers = ", ".join(f"%{index}" for index in range(count))
    operands = ", ".join(f'"+f"(d[{index}])' for index in range(count))
    instruction = f"wgmma.mma_async.sync.aligned.m64n{filters}k16.f32.f16.f16"
    text = f"//W {instruction} {{{registers}}}, %{count}, %{count + 1}, 1, 1, 1, 0, 0;\\n"
    return f'asm volatile("{text}" : {operands} : "l"(a), "l"(b))'
