"""Writes generated pictures as a Darknet data set: python -m scripts.codes.generate FOLDER"""

from __future__ import annotations

import argparse
from pathlib import Path

import cv2
import numpy as np

from .scenes import scene

_SAMPLES = Path(__file__).resolve().parents[2] / "samples"


def write_dataset(folder: Path, count: int, seed: int) -> None:
    """The photographs behind the codes are two that training never sees."""
    photographs = [np.asarray(cv2.imread(str(_SAMPLES / name))) for name in ("astronaut.jpg", "coffee.jpg")]
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        pixels, labels = scene(seed, index, photographs)
        (folder / f"{index:05}.png").write_bytes(bytes(cv2.imencode(".png", pixels)[1]))
        np.savetxt(folder / f"{index:05}.txt", labels, "%d %.6f %.6f %.6f %.6f")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="default: 1000")
    parser.add_argument("--seed", type=int, default=1, help="default: 1; training uses 0")
    write_dataset(**vars(parser.parse_args()))
