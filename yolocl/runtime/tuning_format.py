"""What a tuning result is stored under, and the JSON of a table of results, in a tuning file or a device bundle.

Version 1 has "choices": {LABEL: SETTING}. A label leaves out the input's size, the padding and the dilation, so it
cannot be turned into a key. Version 2 therefore keeps "choices" as it found them, and adds "stages": a list of objects
with the fields of a TuningKey and "setting".
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from yolocl.plan.stages import Conv

KernelConfig = tuple[int, ...]


class TuningKey(NamedTuple):
    """All that decides which kernel settings can run a convolution, and how fast. The names are those in the file."""

    batch: int
    input: tuple[int, ...]  # channels, height, width
    output: tuple[int, ...]
    window: tuple[int, ...]  # height, width
    stride: tuple[int, ...]
    padding: tuple[int, ...]  # top, left
    dilation: int
    groups: int
    residual: bool
    pooled: bool
    upsampled: bool

    @classmethod
    def of(cls, conv: Conv, batch: int) -> TuningKey:
        return cls(
            batch=batch,
            input=tuple(conv.source.shape),
            output=tuple(conv.shape),
            window=conv.window.size,
            stride=conv.window.stride,
            padding=conv.window.before,
            dilation=conv.window.dilation,
            groups=conv.groups,
            residual=conv.residual is not None,
            pooled=conv.pooled is not None,
            upsampled=conv.upsampled is not None,
        )

    @property
    def version_1_label(self) -> str:
        """What version 1 stored this stage under, and what `tune` reports. Its spelling must never change."""
        window = "x".join(map(str, self.window)) + (f"/{max(self.stride)}" if max(self.stride) > 1 else "")
        fused = " +add" * self.residual + " +pool" * self.pooled + " +upsample" * self.upsampled
        groups = f" groups {self.groups}" if self.groups > 1 else ""
        return f"conv {window} {self.input[0]} > {'x'.join(map(str, self.output))}{fused}{groups} batch {self.batch}"


TuningTable = dict[TuningKey | str, KernelConfig]  # a string is a label of version 1


def look_up(table: TuningTable, key: TuningKey) -> KernelConfig | None:
    return table.get(key, table.get(key.version_1_label))


def batches_in(table: TuningTable) -> set[int]:
    labelled = {key.rpartition(" batch ")[2] for key in table if isinstance(key, str)}
    batches = {key.batch for key in table if isinstance(key, TuningKey)}
    return {batch for batch in batches | {int(number) for number in labelled if number.isdecimal()} if batch > 0}


def table_to_json(table: TuningTable) -> tuple[list[dict[str, Any]], dict[str, KernelConfig]]:
    """The "stages" and the "choices"."""
    keys = sorted(key for key in table if isinstance(key, TuningKey))
    labels = sorted(key for key in table if isinstance(key, str))
    return [key._asdict() | {"setting": table[key]} for key in keys], {label: table[label] for label in labels}


def table_from_json(stages: list[Mapping[str, Any]], choices: Mapping[str, Any]) -> TuningTable:
    """Raises KeyError, TypeError, ValueError, AttributeError or OverflowError if a field is missing or mistyped."""
    table: TuningTable = {label: _integers(setting) for label, setting in choices.items()}
    for stage in stages:
        key = TuningKey(
            batch=int(stage["batch"]),
            input=_integers(stage["input"], 3),
            output=_integers(stage["output"], 3),
            window=_integers(stage["window"], 2),
            stride=_integers(stage["stride"], 2),
            padding=_integers(stage["padding"], 2),
            dilation=int(stage["dilation"]),
            groups=int(stage["groups"]),
            residual=bool(stage["residual"]),
            pooled=bool(stage["pooled"]),
            upsampled=bool(stage["upsampled"]),
        )
        table[key] = _integers(stage["setting"])
    return table


def _integers(values: list[Any], count: int | None = None) -> tuple[int, ...]:
    if count not in (None, len(values)):
        raise ValueError(f"{values} is not {count} numbers")
    return tuple(map(int, values))
