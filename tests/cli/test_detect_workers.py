"""A long job on many cores decodes and saves in worker processes, which must change nothing but its speed."""

import io
import os
import select
import shutil
import signal
import subprocess
import sys
import warnings
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.support.conformance import REPOSITORY
from tests.support.videos import noise, reddish, write_video
from yolocl.errors import InputError, YoloclError, YoloclWarning
from yolocl.media.headers import find_format
from yolocl.media.images import as_frame, decode_jpeg_into
from yolocl.pipeline import jobs, processes
from yolocl.pipeline.processes import Workers, place_of
from yolocl.pipeline.sources import Source

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has worker processes")

JOB = "detect --weights toy.weights in --json log --txt --crops --batch 3"


@pytest.fixture
def with_workers(monkeypatch):
    """Returns the list of the functions that they have run."""

    def use():
        called, call = [], processes._Line.call
        monkeypatch.setattr("yolocl.cli.commands.detect.open_workers", lambda *_: closing(Workers(2)))
        monkeypatch.setattr(processes._Line, "call", lambda *all_: called.append(all_[1].__name__) or call(*all_))
        return called

    return use


def photographs(count, folder=Path("in")):
    folder.mkdir()
    for number in range(count):
        cv2.imwrite(str(folder / f"{number:02}.png"), reddish(number))
    return sorted(map(str, folder.iterdir()))


def take_results():
    contents = {path: path.read_bytes() for path in (Path("log"), *Path("predictions").rglob("*")) if path.is_file()}
    shutil.rmtree("predictions")
    return contents


def test_the_results_are_those_of_threads(yolocl, with_workers):
    photographs(14)
    Path("in/03.jpg").write_bytes(b"\xff\xd8\xff damaged")
    cv2.imwrite("in/06-large.jpg", np.zeros((1700, 1700, 3), np.uint8))
    write_video("in/09-clip.mp4", 3)
    want = yolocl(JOB), take_results()
    called = with_workers()
    assert (yolocl(JOB), take_results()) == want
    assert want[0].status == 1 and "03.jpg" in want[0].err
    assert set(called) == {"_decode_files", "save_in_worker"}


def test_a_copy_that_cannot_be_saved_ends_the_job_after_those_before_it(yolocl, with_workers):
    photographs(1)
    photographs(4, Path("in/more"))
    Path("predictions").mkdir()
    Path("predictions/more").touch()
    want = yolocl("detect --weights toy.weights in --json - --batch 3")
    with_workers()
    assert yolocl("detect --weights toy.weights in --json - --batch 3") == want
    assert want.status == 1 and len(want.records) == 1 and "cannot save" in want.err


def test_a_worker_that_can_start_no_thread_names_the_limit(yolocl, with_workers, monkeypatch):
    photographs(2)
    refusal = "import threading; threading.Thread.start = lambda _: exec('raise RuntimeError'); "
    monkeypatch.setattr(processes, "_PROGRAM", refusal + processes._PROGRAM)
    with_workers()
    ended = yolocl("detect --weights toy.weights in --json -")
    assert ended.status == 1 and not ended.records and "raise the limit on processes" in ended.err


def test_a_picture_keeps_its_memory_while_any_view_of_it_lasts(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_SLOTS_FOR_EACH", 2)
    paths = photographs(3, tmp_path / "in")
    cv2.imwrite(paths[0], first := noise(0))
    with closing(Workers(1)) as workers:
        pictures = workers.decode(paths)
        assert [pixels is not None and bool(place_of(pixels)) for pixels in pictures] == [True, True, False]
        view = pictures[0][1:]
        del pictures
        assert [pixels is None for pixels in workers.decode(paths[1:])] == [False, True]
        np.testing.assert_array_equal(view, first[1:])


def test_a_jpeg_is_decoded_as_in_a_thread(tmp_path):
    """Most go straight into the shared memory, which holds an earlier picture."""
    files = {
        "grey": cv2.imencode(".jpg", noise(1)[..., 0])[1],
        "progressive": cv2.imencode(".jpg", noise(2), [cv2.IMWRITE_JPEG_PROGRESSIVE, 1])[1],
    }
    for turn in range(1, 9):
        for width in (48, 80):
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = turn
            Image.fromarray(noise(turn)[:, :width]).save(stored := io.BytesIO(), "JPEG", exif=exif)
            files[f"turn {turn} of {width}"] = stored.getvalue()
    files["größe"] = whole = files["turn 1 of 80"]
    files["cut short"] = whole[: len(whole) // 2] + b"\xff\xd9"
    files["13 bits"] = whole.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc0\0\x11\x0d")
    with closing(Workers(1)) as workers:
        for name, data in files.items():
            (path := tmp_path / name).write_bytes(data)
            try:
                want = as_frame(path, 3)
            except InputError:
                want = None
            np.testing.assert_array_equal(workers.decode([str(path)])[0], want, name)
    assert want is None


@pytest.mark.parametrize(("version", "is_used"), [((4, 10), False), ((4, 11), True), ((5, 0), True)])
def test_an_opencv_that_would_leave_a_photograph_on_its_side_does_not_decode_in_place(version, is_used, monkeypatch):
    monkeypatch.setattr(cv2, "getVersionMajor", lambda: version[0])
    monkeypatch.setattr(cv2, "getVersionMinor", lambda: version[1])
    monkeypatch.setattr(cv2, "imread", lambda path, pixels, flags: pixels.fill(0) or pixels)
    data = cv2.imencode(".jpg", noise(0))[1].tobytes()
    assert decode_jpeg_into(noise(1), "a.jpg", find_format(data).read_header(data)) == is_used


def test_a_workers_warnings_and_its_end_are_reported():
    with closing(Workers(1)) as workers:
        with pytest.warns(YoloclWarning, match="from afar"):
            workers.call(warnings.warn, "from afar", YoloclWarning)
        workers.call(signal.raise_signal, signal.SIGINT)
        for _ in range(2):
            with pytest.raises(YoloclError, match="a worker process ended, with status 7"):
                workers.call(os._exit, 7)


def test_a_call_goes_to_the_worker_that_has_least_to_do():
    with closing(Workers(2)) as workers, workers._borrowed() as first:
        (other,) = {workers.call(os.getpid) for _ in range(3)}
        with workers._borrowed() as second:
            assert first.worker.process.pid != second.worker.process.pid == other
            assert {workers.call(os.getpid) for _ in range(2)} == {first.worker.process.pid, other}


def test_workers_end_when_the_job_is_killed():
    script = (
        "import os; from yolocl.pipeline.processes import *; w = Workers(2); w.call(abs, 1); os.kill(os.getpid(), 9)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, cwd=REPOSITORY) as job:
        assert job.wait() == -signal.SIGKILL
        assert select.select([job.stderr], [], [], 60)[0] and job.stderr.read() == b""  # the workers held it too


@pytest.mark.parametrize("closed", ["<&-", "2>&-"])
def test_a_closed_standard_stream_is_not_taken_for_the_shared_memory(closed):
    script = (
        "import os; from yolocl.pipeline.processes import *; w = Workers(1)\n"
        "print(*(w.call(os.readlink, f'/proc/self/fd/{number}') for number in range(3)))"
    )
    command = ["sh", "-c", f'exec "$@" 2>/dev/null {closed}', "sh", sys.executable, "-c", script]
    assert subprocess.check_output(command, text=True, cwd=REPOSITORY).split() == [os.devnull] * 3


def test_a_failed_start_leaves_no_process_and_needs_no_thread(monkeypatch):
    """At the limit of processes, which threads count towards too."""
    started, popen = [], subprocess.Popen

    def only_one(*arguments, **options):
        if started:
            raise BlockingIOError
        started.append(popen(*arguments, **options))
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", only_one)
    monkeypatch.setattr(processes.threading, "Thread", None)
    with pytest.raises(BlockingIOError):
        Workers(2)
    assert started[0].returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    ("images", "cores", "kind", "channels", "count"),
    [
        (1000, 8, "gpu", 3, 7),
        (999, 8, "gpu", 3, 0),
        (1000, 7, "gpu", 3, 0),
        (1000, 8, "cpu", 3, 0),
        (1000, 8, "gpu", 1, 0),
    ],
)
def test_only_a_long_job_on_many_cores_and_a_gpu_starts_them(images, cores, kind, channels, count, monkeypatch):
    monkeypatch.setattr(jobs, "usable_cores", lambda: cores)
    monkeypatch.setattr(jobs, "memory_limit", lambda: None)
    monkeypatch.setattr(jobs, "Workers", lambda count, pins: SimpleNamespace(count=count, close=lambda: None))
    backend = SimpleNamespace(device=SimpleNamespace(kind=kind))
    detector = SimpleNamespace(runner=SimpleNamespace(backend=backend, image_channels=lambda: channels))
    with jobs.open_workers([Source("a.jpg", None, "a.jpg")] * images, detector) as workers:
        assert (workers.count if workers else 0) == count


@pytest.mark.parametrize(("limit", "location"), [(1 << 30, None), (None, "http://127.0.0.1/a.jpg")])
def test_a_small_container_and_a_list_of_addresses_get_none(limit, location, monkeypatch):
    monkeypatch.setattr(jobs, "usable_cores", lambda: 16)
    monkeypatch.setattr(jobs, "memory_limit", lambda: limit)
    runner = SimpleNamespace(backend=SimpleNamespace(device=SimpleNamespace(kind="gpu")), image_channels=lambda: 3)
    with jobs.open_workers([Source("a.jpg", location, "a.jpg")] * 1000, SimpleNamespace(runner=runner)) as workers:
        assert workers is None
