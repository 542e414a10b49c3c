"""The JSON of `-out`, `-json_file_output` and `-json_port`, in Darknet's layout."""

from __future__ import annotations

import json
import math
from contextlib import ExitStack, closing
from pathlib import Path

from yolocl.compat._program.boxes import Box, Score
from yolocl.compat._program.job import DarknetJob
from yolocl.outputs.logs import Log
from yolocl.outputs.replacing import starting_with

# In any layout, since scripts write it again, and however early it was cut off.
_DARKNET_JSON = starting_with("Darknet's JSON", rb'\s*(\[\s*(\]\s*\Z|\Z|\{\s*"(frame_id|filename)")|\Z)')


class FrameLog:
    """An array that grows by a whole frame at a time. `close` ends it."""

    def __init__(self, job: DarknetJob, flag: str, path: Path) -> None:
        self._separator = b""
        with ExitStack() as stack:
            stack.enter_context(job.reserve(flag, path, _DARKNET_JSON))
            self._log = stack.enter_context(closing(Log(path)))
            self._log.append(b"[\n")
            self._open = stack.pop_all()

    def add(self, frame_id: int, filename: str | None, boxes: list[Box]) -> None:
        self._log.append(self._separator + frame_json(frame_id, filename, boxes))
        self._separator = b", \n"

    def close(self) -> None:
        with self._open:
            self._log.append(b"\n]")


def frame_json(frame_id: int, filename: str | None, boxes: list[Box]) -> bytes:
    source = "" if filename is None else f' "filename":{_text(filename)}, \n'
    objects = ", \n".join(_object(box, score) for box in boxes for score in box.scores)
    frame = f'{{\n "frame_id":{frame_id}, \n{source} "objects": [ \n{objects}\n ] \n}}'
    return frame.encode(errors="backslashreplace")  # for a name that is not Unicode, a JSON escape


def _object(box: Box, score: Score) -> str:
    keys = "center_x", "center_y", "width", "height"
    place = ", ".join(f'"{key}":{_number(value)}' for key, value in zip(keys, box[:4], strict=True))
    what = f'"class_id":{score.class_id}, "name":{_text(score.name)}'
    return f'  {{{what}, "relative_coordinates":{{{place}}}, "confidence":{_number(score.confidence)}}}'


def _text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _number(value: float) -> str:
    return f"{value:f}" if math.isfinite(value) else "null"
