"""Tuning results: for each device, backend and precision, the best kernel settings of each stage.

The user's file overrides the one that ships. tuning_format.py describes their contents.
"""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from yolocl.errors import YoloclWarning
from yolocl.runtime.tuning_format import (
    KernelConfig,
    TuningKey,
    TuningTable,
    batches_in,
    look_up,
    table_from_json,
    table_to_json,
)
from yolocl.util.files import write_whole
from yolocl.util.paths import data_folder, home

VERSION = 2


class Tuning:
    def __init__(self, device: str, family: str, kernels: str) -> None:
        """`family` names the devices that share shipped results, and `kernels` the backend and precision."""
        self.path = home() / "tuning" / file_name(device, kernels)
        self.searching = False  # whether a setting is on trial
        self._family = family
        self._shipped = _shipped_table(family, kernels)
        self._own = read_table(self.path)

    def borrow_shipped(self, kernels: str) -> None:
        """For stages that have no shipped result, use that of these other kernels."""
        self._shipped = _shipped_table(self._family, kernels) | self._shipped

    def get(self, key: TuningKey) -> KernelConfig | None:
        own = look_up(self._own, key)
        return look_up(self._shipped, key) if own is None else own

    def own_batches(self) -> set[int]:
        """The batch sizes for which the user has stored results. There are none once a bundle's table is pinned."""
        return batches_in(self._own)

    @property
    def known(self) -> TuningTable:
        """One table that gives the same answers as `get`."""
        overridden = {key for key in self._shipped if isinstance(key, TuningKey) and key.version_1_label in self._own}
        return {key: config for key, config in self._shipped.items() if key not in overridden} | self._own

    def pin(self, table: TuningTable) -> None:
        """Use this table alone, whatever the files hold."""
        self._shipped, self._own = table, {}

    @contextmanager
    def trying(self, key: TuningKey, config: KernelConfig) -> Iterator[None]:
        kept, self._own, self.searching = self._own, self._own | {key: config}, True
        try:
            yield
        finally:
            self._own, self.searching = kept, False

    def store(self, key: TuningKey, config: KernelConfig) -> None:
        self._own = read_table(self.path) | {key: config}
        write_table(self.path, self._own)


def _shipped_table(family: str, kernels: str) -> TuningTable:
    return read_table(data_folder("kernels") / "tuning" / file_name(family, kernels))


def has_shipped_tuning(family: str) -> bool:
    stem = file_name(family).removesuffix(".json")
    return any((data_folder("kernels") / "tuning").glob(f"{stem}-*.json"))


def file_name(*words: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower()).strip("-") + ".json"


def write_table(path: Path, table: TuningTable) -> None:
    """With a line for each stage."""
    stages, choices = table_to_json(table)
    rows = ",\n".join(map(json.dumps, stages))
    write_whole(path, f'{{"version": {VERSION}, "stages": [\n{rows}\n], "choices": {json.dumps(choices)}}}\n'.encode())


def read_table(path: Path) -> TuningTable:
    """An empty table if the file is missing or, with a warning, unusable."""
    try:
        content = json.loads(path.read_bytes())
        if content["version"] not in (1, VERSION):
            raise ValueError(f"its format is version {content['version']}")
        return table_from_json([] if content["version"] == 1 else content["stages"], content["choices"])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        warnings.warn(f"{path} is ignored ({error}). Run `yolocl tune` to replace it.", YoloclWarning, stacklevel=2)
        return {}
