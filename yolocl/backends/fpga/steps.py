"""The three kinds of step in which the FPGA backend runs a network."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from yolocl.graph.layers import Shape, Window
from yolocl.plan.stages import Stage, Tensor, describe, describe_window
from yolocl.quantization.roles import WeightedSum

POINT = Window((1, 1))


@dataclass(eq=False, kw_only=True)
class Pass(Stage):
    """One run of the pipeline: convolve, pool, repeat. Layers that only move values convolve with the identity."""

    source: Tensor
    output: Tensor
    sums: WeightedSum
    weighted: bool = True  # False for the identity
    stacked: bool = False  # the window's rows are equal runs of the source's channels: the inputs of a shortcut
    looks_up: bool = False  # the activation, in the lanes' tables
    pool: Window = POINT
    repeat: int = 1

    @property
    def channels(self) -> int:
        """Those that each tap reads."""
        return self.sums.shape.channels if self.stacked else self.source.shape.channels

    @property
    def pooled(self) -> Shape:
        channels, height, width = self.output.shape
        return Shape(channels, height // self.repeat, width // self.repeat)

    @property
    def flops(self) -> int:
        return 2 * self.sums.shape.size * self.sums.window.taps * self.channels // self.sums.groups * self.weighted

    @property
    def label(self) -> str:
        parts = {
            "shortcut" if self.stacked else f"conv {describe_window(self.sums.window)}": self.weighted,
            self.sums.activation: self.looks_up,
            f"pool {describe_window(self.pool)}": self.pool != POINT,
            "upsample": self.repeat > 1,
        }
        return f"{' + '.join(name for name, used in parts.items() if used) or 'copy'} {describe(self.output.shape)}"


@dataclass(eq=False, kw_only=True)
class GatherStep(Stage):
    source: Tensor
    output: Tensor
    arrange: Callable[[NDArray[Any]], NDArray[Any]]  # turns the source's [C, H, W] places into the output's; -1 is zero

    @property
    def label(self) -> str:
        return f"gather {describe(self.output.shape)}"


@dataclass(eq=False, kw_only=True)
class HostStep(Stage):
    """A layer that the circuit lacks, or only its activation, in NumPy. Its output is never a part of another map."""

    inputs: list[tuple[Tensor, str]]  # with their names in a calibration
    output: Tensor
    section: str
    activation: str | None = None  # None for the whole layer

    @property
    def reads(self) -> list[Tensor]:
        return [tensor for tensor, _ in self.inputs]

    @property
    def label(self) -> str:
        return f"{self.activation or self.section} on the host"


FpgaStep = Pass | GatherStep | HostStep
