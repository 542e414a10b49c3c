"""Text as a coverage mask. Pillow's own font draws ASCII, and other text takes a font file that has its letters."""

from __future__ import annotations

import functools
import os
import subprocess
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolocl.errors import YoloclWarning

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

Mask = NDArray[np.uint8]  # [height, width]; 255 is ink

# Pillow looks for these names in the system's font folders.
_COMMON_FONTS = (
    *("segoeui.ttf", "msyh.ttc", "YuGothR.ttc", "malgun.ttf", "Nirmala.ttf", "LeelawUI.ttf"),  # Windows
    *("Helvetica.ttc", "Arial Unicode.ttf"),  # macOS
    "NotoSansCJK-Regular.ttc",  # Linux without fontconfig
)
_IN_NO_FONT = "\U000efffd"
_SIZE, _BASELINE, _THICKENING = 0.72, 0.75, 0.012  # as fractions of the line's height
_TRIAL_HEIGHT = 24


class Font(NamedTuple):
    file: str | None  # None is Pillow's own

    def __call__(self, text: str, height: int) -> Mask:
        """One line of that height, with no margin at either side. The mask is read-only."""
        return _draw(self.file, text if self.file else text.replace(" ", "  "), height)  # Pillow's spaces are narrow


ASCII_FONT = Font(None)


@functools.lru_cache(maxsize=1024)
def font_for(text: str) -> Font | None:
    """A font that has every letter of the text, if there is one."""
    if text.isascii():
        return ASCII_FONT
    for name in _font_names(text):
        try:
            font = Font(str(_open(name, _TRIAL_HEIGHT).path))
        except OSError:
            if name == os.environ.get("YOLOCL_FONT"):
                warnings.warn(f"YOLOCL_FONT is passed over: {name} is not a font file", YoloclWarning, stacklevel=2)
            continue
        missing = font(_IN_NO_FONT, _TRIAL_HEIGHT)
        if not any(np.array_equal(font(letter, _TRIAL_HEIGHT), missing) for letter in set(text) if letter > "~"):
            return font
    return None


def _font_names(text: str) -> Iterator[str]:
    yield from filter(None, (os.environ.get("YOLOCL_FONT"), _ask_fontconfig(text), *_COMMON_FONTS))
    import matplotlib  # its font serves a system that has none, as in a container

    yield str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))


def _ask_fontconfig(text: str) -> str | None:
    pattern = "sans:charset=" + " ".join(f"{ord(letter):x}" for letter in set(text))
    try:
        answer = subprocess.run(["fc-match", "--format=%{file}", pattern], capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return os.fsdecode(answer.stdout)


@functools.lru_cache(maxsize=32)
def _open(name: str | None, height: int) -> FreeTypeFont:
    from PIL import ImageFont

    size = round(height * _SIZE)
    font = ImageFont.load_default(size) if name is None else ImageFont.truetype(name, size)
    assert isinstance(font, ImageFont.FreeTypeFont), "this Pillow was built without FreeType"
    return font


@functools.lru_cache(maxsize=512)  # a video repeats a few names and a hundred scores
def _draw(file: str | None, text: str, height: int) -> Mask:
    from PIL import Image, ImageDraw

    font = _open(file, height)
    picture = Image.new("L", (int(font.getlength(text)) + 2 * height, height))
    start = height, round(height * _BASELINE)
    ImageDraw.Draw(picture).text(start, text, fill=255, font=font, anchor="ls", stroke_width=height * _THICKENING)
    left, _, right, _ = picture.getbbox() or (0, 0, 0, 0)
    return np.asarray(picture)[:, left:right]
