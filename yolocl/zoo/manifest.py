"""The zoo's models, as `weights/zoo.json` lists them."""

from __future__ import annotations

import difflib
import functools
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from yolocl.errors import ModelError
from yolocl.util.paths import data_folder, home

DEFAULT_MODEL = "yolov4-tiny"


@dataclass(frozen=True)
class ZooModel:
    name: str
    classes: str  # the stem of a names file in cfg/
    sources: tuple[str, ...]  # base addresses, in the order to try them; none if the weights come with yolocl
    size: int  # of the weights, in bytes
    checksum: str  # ALGORITHM:HEX
    confirmed: bool  # whether size and checksum were checked against the file itself

    @property
    def cfg(self) -> Path:
        return data_folder("cfg") / f"{self.name}.cfg"

    @property
    def names(self) -> Path:
        return data_folder("cfg") / f"{self.classes}.names"

    @property
    def bundled(self) -> bool:
        return not self.sources

    @property
    def weights(self) -> Path:
        """Where the weights are kept, or will be once they are downloaded."""
        return (data_folder("weights") if self.bundled else home() / "models") / f"{self.name}.weights"

    @property
    def urls(self) -> list[str]:
        mirror = os.environ.get("YOLOCL_MIRROR")
        return [f"{base.rstrip('/')}/{self.name}.weights" for base in ([mirror] if mirror else self.sources)]

    def matches(self, path: Path) -> bool:
        """Whether `path` can be read and has the size and checksum of this model's weights."""
        algorithm, expected = self.checksum.split(":")
        digest = hashlib.new(algorithm)
        try:
            if path.stat().st_size != self.size:
                return False
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        except OSError:
            return False
        return digest.hexdigest() == expected


@functools.cache
def zoo_models() -> Mapping[str, ZooModel]:
    manifest = json.loads((data_folder("weights") / "zoo.json").read_text(encoding="utf-8"))
    return {
        name: ZooModel(
            name=name,
            classes=row["classes"],
            sources=tuple(manifest["sources"][key] for key in row["sources"]),
            size=row["bytes"],
            checksum=row["checksum"],
            confirmed=row["confirmed"],
        )
        for name, row in manifest["models"].items()
    }


def zoo_model(name: str) -> ZooModel:
    models = zoo_models()
    if name in models:
        return models[name]
    guesses = difflib.get_close_matches(name.lower(), models, n=1, cutoff=0.75)
    guess = f" (did you mean {guesses[0]}?)" if guesses else ""
    raise ModelError(f"there is no model called {name!r}{guess}\nThe zoo has {', '.join(models)}.")
