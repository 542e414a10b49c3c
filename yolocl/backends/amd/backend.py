"""Sends each dense convolution to the matrix cores. All other stages use the portable kernels."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

from yolocl.backends.gpu import self_test
from yolocl.backends.gpu.gemm import GemmBinder
from yolocl.backends.gpu.tiling import GemmTile, GemmTiling, fitted_cost, rank_tilings
from yolocl.backends.gpu.vendor import VendorBackend
from yolocl.engine.workspace import Workspace
from yolocl.errors import DeviceError
from yolocl.graph.network import Floats
from yolocl.plan.precision import FP16, Precision
from yolocl.plan.stages import Conv
from yolocl.runtime.context import Context
from yolocl.runtime.sources import Macros

# Rates over the portable kernels' best. They are guesses, from the local memory that each reads for a product.
WMMA_SPEEDS = {
    GemmTile(128, 128, 4, 32, 32): 3.0,
    GemmTile(128, 64, 4, 16, 32): 2.2,
    GemmTile(64, 128, 4, 16, 32): 2.2,
    GemmTile(64, 64, 4, 8, 32): 1.4,
    GemmTile(128, 32, 4, 8, 32): 1.3,
}


class AmdBackend(VendorBackend):
    name = "amd"
    precisions = (FP16,)
    gemm_speedup = 2

    def __init__(self, context: Context, precision: Precision) -> None:
        super().__init__(context, precision)
        self.tiles = list(WMMA_SPEEDS)
        self.rdna = context.device.rdna  # another device can take either, and then emulates the instruction

    @classmethod
    def open(cls, context: Context, precision: Precision) -> AmdBackend:
        if context.compiles and (fault := _matrix_core_fault(context)):
            raise DeviceError(f"The matrix-core kernels do not work on {context.device.name}: {fault}")
        return cls(context, precision)

    def _rank(self, conv: Conv, batch: int) -> list[GemmTiling]:
        cost = partial(fitted_cost, WMMA_SPEEDS, self.device.compute_units)
        return [tiling for tiling in rank_tilings(conv, batch, self.tiles, self.device, cost) if not tiling.winograd]

    def binder(self, conv: Conv, tiling: GemmTiling, workspace: Workspace) -> GemmBinder:
        binder = _WmmaBinder(conv, tiling, workspace, self.group_size, self.half_math)
        binder.rdna = self.rdna
        return binder


class _WmmaBinder(GemmBinder):
    file = "amd/conv.cl"
    rdna: int

    def _own_macros(self) -> Macros:
        return {"RDNA": self.rdna, "EMULATED": not self.context.device.rdna}

    def _pack(self, rows: Floats) -> Any:
        """Each step becomes [block of 16 filters][octet of depth][filter][8]."""
        tile = self.tiling.tile
        steps = super()._pack(rows).reshape(-1, tile.depth // 8, 8, tile.filters // 16, 16)
        return steps.transpose(0, 3, 1, 4, 2)


@cache
def _matrix_core_fault(context: Context) -> str | None:
    if not context.device.rdna:
        return "they need an AMD GPU of RDNA 3 or 4, with AMD's own driver"
    # A kernel that fails can spoil its context, so the test has one of its own.
    return self_test.self_test(AmdBackend(Context(context.device, context.device.handle), FP16))
