"""The images of a command: a bad one is reported and counted, and the others go on."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from yolocl.cli.messages import report_error
from yolocl.errors import InputError, YoloclError
from yolocl.pipeline.sources import Source, find_sources


def add_sources_argument(parser: argparse.ArgumentParser, *, videos: bool = False) -> None:
    kinds = f"an image, {'video, ' if videos else ''}folder, glob, .txt list or URL"
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help=kinds)


class Inputs:
    def __init__(self, arguments: Sequence[str], skip: Path | None = None, *, videos: bool = False) -> None:
        self.failures = 0
        self.sources = find_sources(arguments, self._fail, skip, videos=videos)

    def __iter__(self) -> Iterator[Source]:
        """The sources, with a progress bar on a terminal."""
        return iter(tqdm(self.sources, unit="image", leave=False, disable=None if len(self.sources) > 1 else True))

    @property
    def exit_status(self) -> int:
        return 1 if self.failures else 0

    @contextmanager
    def attempt(self, source: Source) -> Iterator[None]:
        """Ends the block, but not the command, if this image cannot be used."""
        try:
            yield
        except InputError as error:
            self.report(source, error)

    def report(self, source: Source, error: InputError) -> None:
        self._fail(error if str(error).startswith(source.label) else InputError(f"{source.label}: {error}"))

    def _fail(self, error: YoloclError) -> None:
        self.failures += 1
        report_error(error)
