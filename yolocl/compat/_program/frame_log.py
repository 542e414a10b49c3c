"""The JSON of `-out` and `-json_file_output`, in Darknet's layout."""

from __future__ import annotations

import json
import math
import os
from pathlib import Path

from yolocl.compat._program.boxes import Box, Score
from yolocl.errors import InputError
from yolocl.media.headers import SIGNATURE_BYTES, find_format
from yolocl.outputs.logs import Log


class FrameLog:
    """An array that grows by a whole frame at a time. `close` ends it."""

    def __init__(self, path: Path) -> None:
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            with path.open("rb") as file:
                if find_format(file.read(SIGNATURE_BYTES)):  # stdin may yet name it
                    raise InputError(f"{path} is an image, and is not overwritten with JSON; give another name")
        self._log, self._separator = Log(path), ""
        self._log.append(b"[\n")

    def add(self, frame_id: int, filename: str | None, boxes: list[Box]) -> None:
        source = "" if filename is None else f' "filename":{_text(filename)}, \n'
        objects = ", \n".join(_object(box, score) for box in boxes for score in box.scores)
        frame = f'{self._separator}{{\n "frame_id":{frame_id}, \n{source} "objects": [ \n{objects}\n ] \n}}'
        self._log.append(frame.encode(errors="backslashreplace"))  # for a name that is not Unicode, a JSON escape
        self._separator = ", \n"

    def close(self) -> None:
        try:
            self._log.append(b"\n]")
        finally:
            self._log.close()


def _object(box: Box, score: Score) -> str:
    keys = "center_x", "center_y", "width", "height"
    place = ", ".join(f'"{key}":{_number(value)}' for key, value in zip(keys, box[:4], strict=True))
    what = f'"class_id":{score.class_id}, "name":{_text(score.name)}'
    return f'  {{{what}, "relative_coordinates":{{{place}}}, "confidence":{_number(score.confidence)}}}'


def _text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _number(value: float) -> str:
    return f"{value:f}" if math.isfinite(value) else "null"
