"""`detector demo`."""

from __future__ import annotations

import itertools
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from yolocl.compat._program.boxes import Box, extent, group, survivors, visible, without_classes
from yolocl.compat._program.frame_log import FrameLog, frame_json
from yolocl.compat._program.job import DarknetJob
from yolocl.compat._program.streams import JSON, MJPEG, Broadcast, mjpeg_part
from yolocl.compat._screen import has_screen
from yolocl.errors import InputError
from yolocl.live.feed import Feed
from yolocl.live.loop import LiveLoop
from yolocl.media.cameras import Camera, Mode
from yolocl.media.drawing import draw_detections
from yolocl.media.images import Pixels, encode_image
from yolocl.media.video_writer import VideoWriter
from yolocl.media.window import Windows
from yolocl.pipeline.detector import Detector
from yolocl.pipeline.options import DetectOptions
from yolocl.pipeline.runner import Runner
from yolocl.results.detections import Detections
from yolocl.util.files import write_whole

_QUIT_KEYS = ("\x1b", "q")
_POLL_SECONDS = 0.05
_FRAMES_IN_FPS = 10

_Results = Generator[tuple[Pixels, Detections], None, None]


def run(job: DarknetJob) -> None:
    request, console, head = job.request, job.console, job.head
    camera = Camera(
        request.source or str(request.c), Mode((request.w, request.h) if request.w else None, request.fps or None)
    )
    video_path = request.out_filename and job.output(request.out_filename)
    log_path = request.json_file_output and job.output(request.json_file_output)
    console.write("Demo\n" + (f"video file: {camera.label}\n" if request.source else f"Webcam index: {request.c}\n"))
    with ExitStack() as stack:
        json_stream, mjpeg_stream = (
            stack.enter_context(closing(Broadcast(form, request.host, port))) if port else None
            for form, port in ((JSON, request.json_port), (MJPEG, request.mjpeg_port))
        )
        runner = stack.enter_context(job.load("darknet" if job.letterbox else "opencv"))
        stack.enter_context(closing(camera)).open()
        log = log_path and stack.enter_context(closing(FrameLog(job, "-json_file_output", log_path)))
        video = video_path and stack.enter_context(closing(VideoWriter(video_path, camera.rate, live=not camera.ends)))
        in_window = not (request.dont_show or request.benchmark or request.prefix) and has_screen()
        windows = stack.enter_context(closing(Windows())) if in_window else None
        results = stack.enter_context(closing(_results(job, runner, camera)))
        with_boxes = not (request.benchmark or request.dontdraw_bbox)
        started = time.perf_counter()
        recent = deque([started], _FRAMES_IN_FPS + 1)
        for frame_id, (frame, found) in enumerate(results, 1):
            found = without_classes(found, request.skipclasses)
            shown = visible(found, survivors(found, head, request.nms))
            boxes, now = group(found, shown), time.perf_counter()
            recent.append(now)
            lines = _lines(boxes, found.image_size if request.ext_output else None) if with_boxes else ""
            rates = f"FPS:{(len(recent) - 1) / (now - recent[0]):.1f} \t AVG_FPS:{frame_id / (now - started):.1f}"
            console.clear()
            sent = " JSON-stream sent. \n" if json_stream else ""
            console.write(f"Objects:\n\n{sent}{lines}\n{rates}\n")
            if json_stream:
                json_stream.send(frame_json(frame_id, None, boxes))
            if log:
                log.add(frame_id, None, boxes)
            watched = mjpeg_stream and mjpeg_stream.has_clients
            if with_boxes and (request.prefix or video or windows or watched):
                frame = draw_detections(frame, found[shown])
            if request.prefix:
                write_whole(job.output(Path(f"{request.prefix}_{frame_id:08d}.jpg")), encode_image(frame, ".jpg"))
            if mjpeg_stream:
                if watched:
                    mjpeg_stream.send(mjpeg_part(frame))
                console.write(" MJPEG-stream sent. \n")
            if video:
                video.write(frame)
                console.write("\n cvWriteFrame \n")
            if windows:
                windows.show("Demo", frame)
            if (windows and windows.key(1) in _QUIT_KEYS) or 0 < request.time_limit_sec < now - started:
                break
    console.write("input video stream closed. \n" + ("output_video_writer closed. \n" if video else ""))


def _results(job: DarknetJob, runner: Runner, camera: Camera) -> _Results:
    settings = DetectOptions(job.request.thresh, nms=0, letterbox=job.letterbox)
    frames = camera.frames(lambda seconds: False)  # a recording is read as fast as it can be
    if job.request.benchmark:
        if (first := next(frames, None)) is None:
            raise InputError(f"{camera.label}: it gives no pictures")
        return _every_frame(runner, settings, itertools.repeat(first))
    return _every_frame(runner, settings, frames) if camera.ends else _newest_frames(runner, settings, camera)


def _every_frame(runner: Runner, settings: DetectOptions, frames: Iterable[Pixels]) -> _Results:
    waiting: deque[Pixels] = deque()

    def remembered() -> Iterator[Pixels]:
        for frame in frames:
            waiting.append(frame)
            yield frame

    for found in Detector([runner], settings).stream(remembered()):
        yield waiting.popleft(), found


def _newest_frames(runner: Runner, settings: DetectOptions, camera: Camera) -> _Results:
    """Skips the frames that come while the model is busy, and ends when the stream does."""
    camera.close()  # the loop opens it
    feed, number = Feed(camera), -1
    with LiveLoop([feed], Detector([runner], settings), lambda *_: None, None) as loop:
        while not loop.stopped.is_set() and (number < 0 or feed.connected):
            if result := feed.result_after(number, _POLL_SECONDS):
                number = result.captured.number
                yield result.captured.pixels, result.found


def _lines(boxes: list[Box], image_size: tuple[int, int] | None) -> str:
    lines = []
    for box in boxes:
        place = ""
        if image_size:  # unlike those of `test`, these numbers are kept within the picture
            x, y, width, height = np.minimum(np.nan_to_num(box[:4], nan=0.5, posinf=0.5), 1) * (2 * image_size)
            place = extent([max(0, int(x - width / 2)), max(0, int(y - height / 2)), width, height])
        lines.append(", ".join(f"{score.name}: {100 * score.confidence:.0f}% " for score in box.scores) + f"{place}\n")
    return "".join(lines)
