"""What binding the kernels for depthwise layers, grouped layers and large pools has in common."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from yolocl.backends.gpu.tiling import VECTOR
from yolocl.engine.workspace import TENSOR, Workspace
from yolocl.errors import YoloclWarning
from yolocl.graph.network import Floats
from yolocl.plan.activations import FUSED_ACTIVATIONS
from yolocl.plan.stages import Conv, Depthwise, Tensor
from yolocl.runtime.context import BuildError
from yolocl.runtime.launch import GroupTooLarge, Launch
from yolocl.runtime.sources import Macros
from yolocl.runtime.structs import Fields, Struct

RUNS = (4, 2, 1)  # see kernels/gpu/layer.cl
ITEMS_TO_FILL_A_UNIT = 512  # so many that their loads hide each other's latency

_MOST_UNROLLED_TAPS = 49
_MOST_LANES = 16
_MOST_GROUPS_PER_UNIT = 8
_STRIPS = Struct("gpu/strips.cl", "Strips")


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

    def fitted(self, bind: Callable[[LayerKernels], list[Launch]]) -> list[Launch]:
        """What `bind` gives for the largest groups that its kernels can run in, which only the built ones can tell."""
        try:
            return bind(self)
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
        most = -(
            -_MOST_GROUPS_PER_UNIT * self.workspace.context.compute_units // (self.workspace.batch * strips * copies)
        )
        passes = -(-turns // (rows * most))
        return Strips(lanes, rows, strips, -(-turns // (rows * passes)))

    def launch(self, name: str, groups: int, *arguments: Any, macros: Macros | None = None) -> Launch:
        """The kernel of kernels/gpu/NAME.cl, whose first argument is the arena, with `groups` for each image."""
        workspace = self.workspace
        settings = {"VEC": VECTOR, **workspace.precision.macros, "GROUP_SIZE": self.group_size, **(macros or {})}
        if self.specialised and isinstance(sizes := arguments[-1], Sizes) and sizes.taps <= _MOST_UNROLLED_TAPS:
            settings["SIZES"] = sizes.struct.initializer(sizes.fields)
        kernel = workspace.context.kernel(
            f"gpu/{name}.cl", name, settings, workspace.arena, *map(self._pack, arguments)
        )
        kernel.require_group(self.group_size, workspace.context.device)
        return Launch(kernel, lambda images: (groups, images), (self.group_size, 1))

    def optional(self, tensor: Tensor | None) -> bytes:
        return self.workspace.tensor(tensor) if tensor else bytes(TENSOR.size)

    def _pack(self, value: Any) -> Any:
        match value:
            case Tensor():
                return self.workspace.tensor(value)
            case Strips():
                return _STRIPS.pack(value._asdict())
            case Sizes():
                return value.struct.pack(value.fields)
            case np.ndarray():
                return self.workspace.context.upload(value)
        return value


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
