"""The options of `detect` that write a data set."""

from __future__ import annotations

import argparse
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from yolocl.errors import YoloclWarning
from yolocl.outputs.dataset import DatasetWriter, locked_for_dataset
from yolocl.outputs.dataset_formats import DATASET_FORMATS
from yolocl.pipeline.sources import Source


def add_dataset_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data set").add_argument
    add("--dataset", metavar="DIR", type=Path, help="add the pictures and their labels to a data set, for training")
    add("--format", choices=tuple(DATASET_FORMATS), default="darknet", help="of the data set (default: darknet)")


def check_dataset_options(arguments: argparse.Namespace) -> None:
    """Also turns on --agnostic, since a label gives an object one class."""
    if not arguments.dataset:
        return
    arguments.agnostic = True
    folder, out = arguments.dataset.resolve(), arguments.out.resolve()
    saves = not arguments.no_save or arguments.txt or arguments.crops
    if saves and (out == folder or any(map(out.is_relative_to, _subfolders(folder)))):
        raise argparse.ArgumentError(None, "--out would mix its files with those of --dataset; give another")
    held = [name for name, layout in DATASET_FORMATS.items() if os.path.isfile(folder / layout.ENTRY)]  # noqa: PTH113
    if held and arguments.format not in held:
        message = f"{arguments.dataset} holds a {held[0]} data set, and gets a {arguments.format} one beside it"
        warnings.warn(f"{message}; to add to the first, give --format {held[0]}", YoloclWarning, stacklevel=1)


def outside_dataset(sources: list[Source], arguments: argparse.Namespace) -> list[Source]:
    """A search that passes through the data set leaves its pictures out, unless it starts there."""
    if not arguments.dataset or not arguments.dataset.is_dir():
        return sources
    own = tuple(f"{folder}{os.sep}" for folder in _subfolders(arguments.dataset.resolve()))
    if any(f"{os.path.realpath(given)}{os.sep}".startswith(own) for given in arguments.sources):
        return sources
    return [source for source in sources if not os.path.realpath(source.label).startswith(own)] or sources


@contextmanager
def open_dataset(arguments: argparse.Namespace, names: Sequence[str]) -> Iterator[DatasetWriter | None]:
    if not arguments.dataset:
        yield None
        return
    with locked_for_dataset(arguments.dataset):
        yield DatasetWriter(DATASET_FORMATS[arguments.format](arguments.dataset, names))


def _subfolders(folder: Path) -> set[Path]:
    return {folder / name for layout in DATASET_FORMATS.values() for name in (layout.IMAGES, layout.LABELS)}
