"""What binding the kernels for depthwise layers, grouped layers and large pools has in common."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from yolocl.backends.gpu.tiling import VECTOR
from yolocl.engine.calls import Call, pack_argument
from yolocl.engine.common_kernels import CommonKernels
from yolocl.engine.workspace import Workspace
from yolocl.errors import YoloclWarning
from yolocl.graph.layers import Shape
from yolocl.graph.network import Floats
from yolocl.plan.activations import FUSED_ACTIVATIONS
from yolocl.plan.stages import Conv, Depthwise, Tensor
from yolocl.runtime.context import BuildError
from yolocl.runtime.launch import GroupTooLarge, Launch
from yolocl.runtime.sources import Macros
from yolocl.runtime.structs import Fields, Struct

RUNS = (4, 2, 1)  # see kernels/gpu/layer.cl
ITEMS_TO_FILL_A_UNIT = 512  # so many that their loads hide each other's latency
MOST_UNROLLED_TAPS = 49
STRIPS = Struct("gpu/strips.cl", "Strips")
NO_TENSOR = Tensor(Shape(0, 0, 0), 0)

_MOST_LANES = 16
_MOST_LOCAL_BYTES = 40 << 10


class Strips(NamedTuple):
    """See kernels/gpu/strips.cl."""

    lanes: int
    rows: int
    strips: int
    parts: int

    @property
    def groups(self) -> int:
        return self.strips * self.parts


class Sizes(NamedTuple):
    """A kernel's `given` struct. See kernels/gpu/layer.cl."""

    struct: Struct
    fields: Fields
    taps: int = 1


@dataclass(frozen=True)
class LayerKernels:
    workspace: Workspace
    group_size: int
    specialised: bool  # whether each layer's sizes are compiled in
    groups_per_unit: int = 8  # that run at once, at most
    most_local_bytes: int = _MOST_LOCAL_BYTES
    start_cycles: int = 8000  # that pass between two kernels

    @property
    def common(self) -> CommonKernels:
        return CommonKernels(self.workspace, VECTOR, self.group_size)

    @property
    def local_vectors(self) -> int:
        """Those that a group may take. Drivers keep some local memory for themselves."""
        return min(self.workspace.context.device.local_memory * 7 // 8, self.most_local_bytes) // (4 * VECTOR)

    @property
    def items_to_fill(self) -> int:
        return min(ITEMS_TO_FILL_A_UNIT, self.groups_per_unit * self.group_size) * self.workspace.context.compute_units

    @property
    def groups_per_image(self) -> int:
        """So many for each image of the batch can run at once."""
        return max(self.groups_per_unit * self.workspace.context.compute_units // self.workspace.batch, 1)

    def fitted(self, bind: Callable[[LayerKernels], list[Call]]) -> list[Launch]:
        """What `bind` gives for the largest groups that its kernels can run in, which only the built ones can tell."""
        try:
            return [self.build(call) for call in bind(self)]
        except GroupTooLarge:
            return replace(self, group_size=self.group_size // 2).fitted(bind)
        except BuildError as error:
            if not self.specialised:
                raise
            warnings.warn(f"{error}. Using its general form, which is slower.", YoloclWarning, stacklevel=2)
            return replace(self, specialised=False).fitted(bind)

    def strips(self, tensor: Tensor, turns: int, copies: int = 1) -> Strips:
        """For work of `turns` at each vector of channels, which the grid holds `copies` times for each image."""
        vectors, widest = tensor.span // VECTOR, min(_MOST_LANES, self.group_size)
        strips = -(-vectors // widest)
        lanes = -(-vectors // strips)
        rows = self.group_size // lanes
        most = max(self.groups_per_image // (strips * copies), 1)
        passes = -(-turns // (rows * most))
        return Strips(lanes, rows, strips, -(-turns // (rows * passes)))

    def call(self, name: str, groups: int, *arguments: Any, macros: Macros | None = None) -> Call:
        """Of the kernel in kernels/gpu/NAME.cl, with `groups` for each image."""
        return Call(f"gpu/{name}.cl", name, groups * self.group_size, arguments, macros or {})

    def build(self, call: Call) -> Launch:
        workspace, groups = self.workspace, -(-call.items // self.group_size)
        settings = {"VEC": VECTOR, **workspace.precision.macros, "GROUP_SIZE": self.group_size, **call.macros}
        if self.specialised and isinstance(sizes := call.arguments[-1], Sizes) and sizes.taps <= MOST_UNROLLED_TAPS:
            settings["SIZES"] = sizes.struct.initializer(sizes.fields)
        values = map(self._pack, call.arguments)
        kernel = workspace.context.kernel(call.file, call.name, settings, workspace.arena, *values)
        kernel.require_group(self.group_size, workspace.context.device)
        return Launch(kernel, lambda images: (groups, images), (self.group_size, 1))

    def _pack(self, value: Any) -> Any:
        match value:
            case Strips():
                return STRIPS.pack(value._asdict())
            case Sizes():
                return value.struct.pack(value.fields)
        return pack_argument(value, self.workspace)


def vectors_of(tensor: Tensor) -> int:
    """Those that hold channels. A backend's padding may add more."""
    return -(-tensor.shape.channels // VECTOR)


def activation_fields(activation: str) -> Fields:
    function, slope = FUSED_ACTIVATIONS[activation]
    return {"function": function.upper(), "slope": slope}


def weight_rows(stage: Conv | Depthwise, depth: int, filters: int) -> Floats:
    """A row for each tap and each of a group's channels, then the biases. Zeros pad it to `depth` and `filters`."""
    kernel, bias = stage.filters()
    taps = kernel.reshape(len(bias), -1, stage.window.taps).T
    rows = np.zeros((len(taps) * depth + 1, filters), np.float32)
    rows[:-1].reshape(len(taps), depth, filters)[:, : taps.shape[1], : len(bias)] = taps
    rows[-1, : len(bias)] = bias
    return rows
