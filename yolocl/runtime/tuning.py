"""Tuning results: for each device, backend and precision, the best kernel settings of each stage.

A file is JSON: {"version": 1, "choices": {STAGE: [SETTING, ...]}}. The user's file overrides the one that ships.
"""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from yolocl.errors import YoloclWarning
from yolocl.util.files import write_whole
from yolocl.util.paths import data_folder, home

VERSION = 1

KernelConfig = tuple[int, ...]


class Tuning:
    def __init__(self, device: str, family: str, kernels: str) -> None:
        """`family` names the devices that share shipped results, and `kernels` the backend and precision."""
        self.path = home() / "tuning" / _file_name(device, kernels)
        self._shipped = _read(data_folder("kernels") / "tuning" / _file_name(family, kernels))
        self._own = _read(self.path)

    def get(self, stage: str) -> KernelConfig | None:
        return self._own.get(stage, self._shipped.get(stage))

    @property
    def known(self) -> dict[str, KernelConfig]:
        return self._shipped | self._own

    def pin(self, choices: dict[str, KernelConfig]) -> None:
        """Use these alone, whatever the files hold."""
        self._shipped, self._own = {}, choices

    @contextmanager
    def trying(self, stage: str, choice: KernelConfig) -> Iterator[None]:
        kept, self._own = self._own, self._own | {stage: choice}
        try:
            yield
        finally:
            self._own = kept

    def store(self, choices: dict[str, KernelConfig]) -> None:
        self._own = _read(self.path) | choices
        rows = ",\n".join(f"{json.dumps(stage)}: {json.dumps(choice)}" for stage, choice in sorted(self._own.items()))
        write_whole(self.path, f'{{"version": {VERSION}, "choices": {{\n{rows}\n}}}}\n'.encode())


def _file_name(*words: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower()).strip("-") + ".json"


def _read(path: Path) -> dict[str, KernelConfig]:
    try:
        content = json.loads(path.read_bytes())
        if content["version"] != VERSION:
            raise ValueError(f"its format is version {content['version']}")
        return {stage: tuple(int(value) for value in choice) for stage, choice in content["choices"].items()}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        warnings.warn(f"{path} is ignored ({error}). Run `yolocl tune` to replace it.", YoloclWarning, stacklevel=2)
        return {}
