"""Worker processes, for a long job on many cores. Pictures pass between them and the job in shared memory.

A thread waits for Python's lock about 8 times to decode a picture, and 20 times to save its copy. With 16 cores those
waits take as long as the work. A call to a worker costs three, and carries several pictures.

`multiprocessing` would leave its workers and its shared memory behind when the job is killed. These end once their
connection does, and their memory has no name.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np

from yolocl.errors import YoloclError
from yolocl.media.headers import find_format
from yolocl.media.images import Pixels, decode_image, decode_jpeg_into, read_image_file
from yolocl.util.python import python_command

if TYPE_CHECKING:  # a worker has no use for OpenCL
    from yolocl.runtime.pins import Pins

Answer = TypeVar("Answer")

PICTURES_IN_A_CALL = 4
CALLS_FOR_EACH = 2  # worker. With the next one waiting, it need not idle until a thread here has got Python's lock

_SLOT_BYTES = 8 << 20  # larger pictures come slowly enough for threads
_SLOTS_FOR_EACH = 48  # worker. Only those that are written take memory
_CLOSE_ON_EXEC = 1
_PROGRAM = "from yolocl.pipeline.processes import serve; serve()"
_SETTINGS = {
    **dict.fromkeys(["OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1"),
    **dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(4 * _SLOT_BYTES)),  # so it reuses pages
}

_memory: mmap.mmap  # in a worker


class Place(NamedTuple):
    """Of a picture in the shared memory."""

    offset: int
    shape: tuple[int, ...]

    def in_worker(self) -> Pixels:
        return np.ndarray(self.shape, np.uint8, _memory, self.offset)


class _Slot:
    """The base of a picture's array. It is free again once no array refers to it."""

    def __init__(self, memory: mmap.mmap, place: Place, free: list[int], pins: Pins | None) -> None:
        self.place, self._free, self.pins = place, free, pins
        self._pixels: Pixels = np.ndarray(place.shape, np.uint8, memory, place.offset)
        self.__array_interface__ = self._pixels.__array_interface__

    def __del__(self) -> None:
        self._free.append(self.place.offset)


def place_of(pixels: Pixels) -> Place | None:
    """None unless a worker decoded it."""
    return pixels.base.place if isinstance(pixels.base, _Slot) else None


class _Worker(NamedTuple):
    process: subprocess.Popen[bytes]
    connections: list[Connection]  # those that no call is using
    free: list[int]  # slots of its own, whose pages it has mapped already


class _Line(NamedTuple):
    """A connection to a worker."""

    worker: _Worker
    connection: Connection

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        try:
            self.connection.send((function, arguments))
            answer, warned = self.connection.recv()
        except (EOFError, OSError) as error:
            raise YoloclError(
                f"a worker process ended, with status {self.worker.process.wait()}; try --resume"
            ) from error
        for message in warned:
            warnings.warn(message, stacklevel=1)
        return answer  # type: ignore[no-any-return]


class Workers:
    """For Linux. Any thread may call on them. They must be closed."""

    def __init__(self, count: int, pins: Pins | None = None) -> None:
        self.count, self._pins = count, pins
        self._workers: list[_Worker] = []
        self._lines, self._choosing = threading.Semaphore(CALLS_FOR_EACH * count), threading.Lock()
        share = _SLOTS_FOR_EACH * _SLOT_BYTES
        _fill_closed_streams()
        with open(_nameless_file(), "r+b") as file, ExitStack() as on_failure:
            on_failure.callback(self._reap)  # at once, since threads now need what has run out
            on_failure.callback(self._kill)
            file.truncate(count * share)
            self._memory: mmap.mmap | None = mmap.mmap(file.fileno(), 0)
            for start in range(0, count * share, share):
                self._start(file.fileno(), list(range(start, start + share, _SLOT_BYTES)))
            on_failure.pop_all()

    def call(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        """In the worker that has least to do. The function must return its errors, rather than raise them."""
        with self._borrowed() as line:
            return line.call(function, *arguments)

    def decode(self, paths: Sequence[str]) -> list[Pixels | None]:
        """Image files, in colour. None stands for one that is left to the caller, such as a large or a damaged one."""
        with self._borrowed() as line:
            offsets: list[int] = []
            free = line.worker.free
            with suppress(IndexError):
                offsets.extend(free.pop() for _ in paths)
            shapes = line.call(_decode_files, list(zip(paths, offsets, strict=False)))
        pictures: list[Pixels | None] = [None] * len(paths)
        for index, (offset, shape) in enumerate(zip(offsets, shapes, strict=True)):
            if shape and (memory := self._memory):
                pictures[index] = np.asarray(_Slot(memory, Place(offset, shape), free, self._pins))
            else:
                free.append(offset)
        return pictures

    def close(self) -> None:
        """It does not wait. The last worker to end frees the shared memory, which takes a twentieth of a short job."""
        self._kill()
        threading.Thread(target=self._reap, daemon=True).start()

    def _kill(self) -> None:
        if self._pins:
            self._pins.release()
        self._memory = None
        for worker in self._workers:
            worker.process.kill()

    def _reap(self) -> None:
        for worker in self._workers:
            worker.process.wait()
            for connection in worker.connections:
                connection.close()

    def _start(self, memory: int, slots: list[int]) -> None:
        ours, theirs = zip(*(Pipe() for _ in range(CALLS_FOR_EACH)), strict=True)
        files = memory, *(connection.fileno() for connection in theirs)
        command = python_command(_PROGRAM, *map(str, files))
        streams: dict[str, Any] = dict.fromkeys(["stdin", "stdout"], subprocess.DEVNULL)
        if sys.__stderr__ is None:  # it was closed, and libjpeg would write to the next file that the worker opens
            streams["stderr"] = subprocess.DEVNULL
        # It inherits the mask, and so finishes its pictures when Ctrl-C stops the job.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        try:
            process = subprocess.Popen(command, pass_fds=files, env=os.environ | _SETTINGS, **streams)
            self._workers.append(_Worker(process, list(ours), slots))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            for connection in theirs:
                connection.close()

    @contextmanager
    def _borrowed(self) -> Iterator[_Line]:
        with self._lines:
            with self._choosing:  # of equals, the one that was chosen longest ago, and so will be done first
                worker = max(self._workers, key=lambda worker: len(worker.connections))
                self._workers = [*(other for other in self._workers if other is not worker), worker]
                line = _Line(worker, worker.connections.pop())
            try:
                yield line
            finally:
                worker.connections.append(line.connection)


def _fill_closed_streams() -> None:
    """A file that took the number of one would be replaced by the worker's own stream."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def _nameless_file() -> int:
    """In memory, and beyond Docker's small limit on /dev/shm. Conda's Python lacks `os.memfd_create`."""
    if (descriptor := int(ctypes.CDLL(None, use_errno=True).memfd_create(b"pictures", _CLOSE_ON_EXEC))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def serve() -> None:
    """A worker's program."""
    global _memory
    os.nice(5)  # the job's own threads come first, since they feed all workers
    memory, *files = map(int, sys.argv[1:])
    _memory, connections = mmap.mmap(memory, 0), [Connection(file) for file in files]
    with suppress(EOFError, ConnectionError), warnings.catch_warnings(record=True) as caught:
        while True:
            for connection in cast("list[Connection]", wait(connections)):
                function, arguments = connection.recv()
                connection.send((function(*arguments), [warning.message for warning in caught]))
                caught.clear()


def _decode_files(files: list[tuple[str, int]]) -> list[tuple[int, ...] | None]:
    """Each picture's shape, if it is now at its offset."""
    shapes: list[tuple[int, ...] | None] = [None] * len(files)
    for index, file in enumerate(files):
        with suppress(Exception):  # the caller meets the same, and reports it
            shapes[index] = _decode_file(*file)
    return shapes


def _decode_file(path: str, offset: int) -> tuple[int, ...] | None:
    data = read_image_file(Path(path)) if Path(path).is_file() else b""  # a pipe can be read only once
    if not (format_ := find_format(data)):
        return None
    header = format_.read_header(data)
    if not 0 < 3 * header.width * header.height <= _SLOT_BYTES:
        return None
    if decode_jpeg_into(pixels := Place(offset, (header.height, header.width, 3)).in_worker(), path, header):
        return pixels.shape
    if (pixels := decode_image(data, path, 3)).nbytes > _SLOT_BYTES:
        return None
    Place(offset, pixels.shape).in_worker()[...] = pixels
    return pixels.shape
