"""Portable kernels as stages of a persistent launch. See kernels/nvidia/guests.cl."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from yolocl.backends.gpu.depthwise import bind_depthwise
from yolocl.backends.gpu.large_pool import is_large
from yolocl.backends.gpu.layer_kernels import MOST_UNROLLED_TAPS, STRIPS, LayerKernels, Sizes, Strips
from yolocl.backends.gpu.tiling import VECTOR
from yolocl.backends.nvidia.stage_table import guest_row
from yolocl.engine.calls import Call, Scratch, pack_argument
from yolocl.graph.layers import Window
from yolocl.plan.stages import Add, Copy, Depthwise, Gather, Multiply, Reduce, Stage, Tensor
from yolocl.plan.target import round_up

# A guest has few work-items to hide its loads' latency, so heavier work is quicker in a launch of its own.
_MOST_VALUES_PER_UNIT = 16 << 10
_MOST_GROUPS_PER_JOB = 8

_LINE = 128  # bytes


class Guest(NamedTuple):
    """A block of stages, or one stage."""

    stages: list[Stage]
    calls: list[Call]


def is_light(stages: Sequence[Stage], kernels: LayerKernels) -> bool:
    workspace = kernels.workspace
    values = workspace.batch * sum(tensor.shape.size for stage in stages for tensor in stage.writes)
    return values <= _MOST_VALUES_PER_UNIT * workspace.context.compute_units


def bind_stage(stage: Stage, kernels: LayerKernels) -> list[Call]:
    """Nothing, for a kind of stage that is never a guest."""
    match stage:
        case Depthwise():
            return bind_depthwise(stage, kernels)
        case Add() | Copy() | Gather() | Multiply():
            return [kernels.common.call(stage)]
        case Reduce(kind="max") if not is_large(stage, kernels.workspace):
            return [kernels.common.call(stage)]
    return []


def can_host(call: Call) -> bool:
    """Whether guests.cl has this variant of the kernel."""
    sizes = call.arguments[-1]
    plain = "ACTIVATION" not in call.macros and call.macros.get("VEC", VECTOR) == VECTOR
    unrolls = not isinstance(sizes, Sizes) or sizes.taps <= MOST_UNROLLED_TAPS
    return plain and unrolls


class GuestTable:
    """Collects what the guests of one launch need: their calls as source, and their memory."""

    def __init__(self, kernels: LayerKernels) -> None:
        self._kernels = kernels
        self._numbers: dict[str, int] = {}
        self._room = 1
        self.memory = bytearray(_LINE)

    @property
    def macros(self) -> dict[str, int | str]:
        calls = " ".join(f"GUEST({number}, {text})" for text, number in self._numbers.items())
        return {"GUESTS": calls, "ROOM": self._room} if calls else {}

    def jobs_per_image(self, call: Call) -> int:
        groups = self._groups(call)
        return max(min(groups, self._kernels.groups_per_image), -(-groups // _MOST_GROUPS_PER_JOB))

    def rows(self, guest: Guest, awaited: int) -> list[bytes]:
        """A Stage for each call. `awaited` is the count that the first one waits for."""
        rows = []
        scratches: dict[Scratch, int] = {}  # each guest has its own, since images go through the stages at any pace
        for call in guest.calls:
            terms, arguments = ["GRID"], b""
            for value in call.arguments:
                term, data = self._argument(value, len(arguments) // 4, scratches)
                terms.append(term)
                arguments += data
            number = self._numbers.setdefault(f"{call.name}({', '.join(terms)})", len(self._numbers) + 1)
            self._room = max(self._room, int(call.macros.get("LOCAL_VECTORS", 2 * self._kernels.group_size)))
            rows.append(guest_row(number, arguments, self._groups(call), self.jobs_per_image(call), awaited))
            awaited = self.jobs_per_image(call)
        return rows

    def _groups(self, call: Call) -> int:
        return -(-call.items // self._kernels.group_size)

    def _argument(self, value: Any, word: int, scratches: dict[Scratch, int]) -> tuple[str, bytes]:
        """Its source in the call, and its bytes in the Stage, which start at `word`."""
        match value:
            case None:
                return "0", b""
            case Sizes():
                return f"(({value.struct.name}){value.struct.initializer(value.fields)})", b""
            case Strips():
                return f"VALUE(Strips, {word})", STRIPS.pack(value._asdict())
            case Tensor() | Window():
                return f"VALUE({type(value).__name__}, {word})", pack_argument(value, self._kernels.workspace)
            case Scratch():
                if value not in scratches:
                    scratches[value] = self._store(bytes(value.size))
                return f"ARRAY({word})", struct.pack("I", scratches[value])
            case np.ndarray():
                return f"ARRAY({word})", struct.pack("I", self._store(value.tobytes()))
        kind = type(value).__name__
        return f"VALUE({kind}, {word})", struct.pack({"int": "i", "float": "f"}[kind], value)

    def _store(self, data: bytes) -> int:
        start = len(self.memory)
        self.memory += data.ljust(round_up(len(data), _LINE), b"\0")
        return start
