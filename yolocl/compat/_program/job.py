"""What every command starts from: the request, the model, and the files that must not be overwritten."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TextIO

from yolocl.compat._devices import numbered_gpu
from yolocl.errors import InputError, YoloclError
from yolocl.formats.darknet.data import read_data
from yolocl.formats.model import ModelFiles, read_model
from yolocl.graph.layers import Head, Region, Yolo
from yolocl.graph.network import Network
from yolocl.outputs.replacing import FileKind, check_replaceable, lock_for_writing, starting_with
from yolocl.pipeline.loading import open_runner
from yolocl.pipeline.runner import Runner
from yolocl.util.files import file_identity
from yolocl.util.limits import IMAGE_CHANNELS
from yolocl.zoo.manifest import DEFAULT_MODEL, zoo_model

_COCO_CLASSES = 80
_REGION_TYPE, _YOLO_TYPE, _GAUSSIAN_TYPE = 27, 28, 29  # Darknet's numbers for these layers
_DARKNET_LOG = starting_with(
    "an earlier log", rb"Darknet V|Demo\s| Detection layer| detections_count| classes = |[^\n]*: Predicted in "
)


@dataclass(frozen=True)
class DarknetRequest:
    """The arguments. Flags have their Darknet names and defaults."""

    data: Path | None  # None for COCO's classes
    cfg: Path
    weights: Path
    source: str | None = None
    thresh: float = 0.25
    nms: float = 0.45
    skipclasses: tuple[range, ...] = ()
    dont_show: bool = False
    ext_output: bool = False
    save_labels: bool = False
    letter_box: bool = False
    out: str | None = None
    picture: Path | None = None  # a copy of predictions.jpg
    iou_thresh: float = 0.5
    points: int = 0
    c: int = 0
    w: int = 0
    h: int = 0
    fps: int = 0
    out_filename: Path | None = None
    json_file_output: Path | None = None
    json_port: int | None = None
    mjpeg_port: int | None = None
    host: str = ""  # loopback
    prefix: str | None = None
    time_limit_sec: int = 0
    benchmark: bool = False
    dontdraw_bbox: bool = False
    t: int = 0
    i: int | None = None
    device: str | None = None
    precision: str = "fp32"


class DarknetConsole(Protocol):
    def write(self, text: str) -> None:
        """To stdout or the log, at once."""

    def prompt(self, text: str) -> None:
        """Always to stdout."""

    def clear(self) -> None: ...

    def fail(self, error: YoloclError) -> None:
        """Reports an input that cannot be used. The command goes on."""


class DarknetJob:
    def __init__(self, request: DarknetRequest, console: DarknetConsole) -> None:
        self.request, self.console = request, console
        self.data = read_data(request.data) if request.data else None
        self.network = read_model(ModelFiles(request.cfg.stem, request.cfg, None, None)).network
        self._names = self.data.names if self.data else None
        if not self.data and self.network.heads and self.network.heads[-1].classes == _COCO_CLASSES:
            self._names = zoo_model(DEFAULT_MODEL).names
        self._inputs: set[int] = set()
        self.protect(filter(None, (request.data, request.cfg, request.weights, request.source, self._names)))
        with suppress(AttributeError, OSError, ValueError):  # stdin may be a list of images, or closed
            self.protect([sys.stdin.fileno()])

    @property
    def letterbox(self) -> bool:
        return self.request.letter_box or self.network.letterbox

    @property
    def head(self) -> Head:
        """The last, whose kind of NMS applies to all."""
        if not self.network.heads:
            raise InputError(f"{self.request.cfg} has no detection head; for a classifier, use `classifier predict`")
        return self.network.heads[-1]

    def load(self, resize: str = "darknet") -> Runner:
        request, channels = self.request, self.network.input_shape.channels
        if channels not in IMAGE_CHANNELS:
            raise InputError(f"{request.cfg} takes {channels} channels, and images have 1, 3 or 4; use it from Python")
        files = ModelFiles(request.cfg.stem, request.cfg, request.weights, self._names)
        device = request.device or numbered_gpu(request.i)
        return open_runner(files, device=device, precision=request.precision, resize=resize)

    def protect(self, inputs: Iterable[Path | str | int]) -> None:
        self._inputs.update(filter(None, map(_identity, inputs)))

    def protect_if_same(self, path: Path, image: str) -> None:
        """For the images of stdin, which may be too many to remember."""
        if _identity(path) == _identity(image):
            self.protect([path])

    def is_input(self, path: Path) -> bool:
        return _identity(path) in self._inputs

    def output(self, path: Path) -> Path:
        if self.is_input(path):
            raise InputError(f"{path} is an input, and is not overwritten; give the output another name")
        return path

    def reserve(self, flag: str, path: Path, kind: FileKind) -> ExitStack:
        """For an output whose name may be anything, and so be that of a file of another kind. Close it when done."""
        check_replaceable(flag, self.output(path), kind)
        if path.exists() and not path.is_file():  # a pipe or a device
            return ExitStack()
        path.parent.mkdir(parents=True, exist_ok=True)
        if (lock := lock_for_writing(path)) is None:
            raise InputError(f"another run is writing {path}; give {flag} another name")
        return lock

    @contextmanager
    def open_log(self, path: Path) -> Iterator[TextIO]:
        with (
            self.reserve("-log", path, _DARKNET_LOG),
            path.open("w", encoding="utf-8", errors="backslashreplace") as log,
        ):
            yield log


def head_lines(network: Network) -> str:
    def type_of(head: Head) -> int:
        return (_GAUSSIAN_TYPE if head.gaussian else _YOLO_TYPE) if isinstance(head, Yolo) else _REGION_TYPE

    heads = (head for head in network.heads if isinstance(head, Yolo | Region))
    return "".join(f" Detection layer: {head.index} - type = {type_of(head)} \n" for head in heads)


def _identity(file: Path | str | int) -> int | None:
    """Only a regular file can be lost."""
    return file_identity(file) if os.path.isfile(file) else None  # noqa: PTH113 (it takes descriptors and long names)
