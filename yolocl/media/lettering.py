"""Text as a coverage mask. OpenCV draws ASCII; other scripts need Pillow and a font that has their letters."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from yolocl.util.opencv import opencv

Mask = NDArray[np.uint8]  # [height, width]; 255 is ink
Font = Callable[[str, int], Mask]  # from a text and the height of its line

# Pillow looks for these names in the system's font folders.
_COMMON_FONTS = (
    *("segoeui.ttf", "msyh.ttc", "YuGothR.ttc", "malgun.ttf", "Nirmala.ttf", "LeelawUI.ttf"),  # Windows
    *("Helvetica.ttc", "Arial Unicode.ttf"),  # macOS
    *("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc"),  # Linux without fontconfig
)
_IN_NO_FONT = "\U000efffd"
_BASELINE = 0.74  # as a fraction of the line's height
_STROKE_LINE = 84  # the height of a line of OpenCV 4's font at scale 2


@functools.lru_cache(maxsize=1024)
def font_for(text: str) -> Font | None:
    """A font that has every letter of the text, if there is one."""
    if text.isascii():
        return opencv_font
    return next((font for font in _unicode_fonts(text) if _has_letters(font, text)), None)


def _unicode_fonts(text: str) -> Iterator[Font]:
    for name in filter(None, (os.environ.get("YOLOCL_FONT"), _ask_fontconfig(text), *_COMMON_FONTS)):
        yield functools.partial(_pillow_font, name)
    if hasattr(opencv(), "FontFace"):  # OpenCV 5 has a font of its own, with several scripts
        yield opencv_font


def _has_letters(font: Font, text: str) -> bool:
    try:
        missing = font(_IN_NO_FONT, 24)
        return not any(np.array_equal(font(letter, 24), missing) for letter in set(text) if letter > "~")
    except (ImportError, OSError):
        return False


def _ask_fontconfig(text: str) -> str | None:
    if not shutil.which("fc-match"):
        return None
    pattern = "sans:charset=" + " ".join(f"{ord(letter):x}" for letter in set(text))
    try:
        answer = subprocess.run(["fc-match", "--format=%{file}", pattern], capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return os.fsdecode(answer.stdout)


def opencv_font(text: str, height: int) -> Mask:
    cv2 = opencv()
    mask = np.zeros((height, height * (len(text) + 1)), np.uint8)
    if hasattr(cv2, "FontFace"):
        cv2.putText(mask, text, (1, round(height * _BASELINE)), 255, cv2.FontFace("sans"), round(height * 0.68), 500)
    else:  # OpenCV 4's strokes are whole pixels wide, so small letters are drawn large and scaled down
        large = np.zeros((_STROKE_LINE, _STROKE_LINE * (len(text) + 1)), np.uint8)
        cv2.putText(large, text, (8, round(_STROKE_LINE * _BASELINE)), cv2.FONT_HERSHEY_SIMPLEX, 2, 255, 4, cv2.LINE_AA)
        mask = cv2.resize(large, mask.shape[::-1], interpolation=cv2.INTER_AREA)
    return _without_side_margins(mask)


def _pillow_font(font_name: str, text: str, height: int) -> Mask:
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.truetype(font_name, round(height * 0.7))
    picture = Image.new("L", (int(font.getlength(text)) + 2 * height, height))
    ImageDraw.Draw(picture).text((height, round(height * _BASELINE)), text, fill=255, font=font, anchor="ls")
    return _without_side_margins(np.asarray(picture))


def _without_side_margins(mask: Mask) -> Mask:
    inked = np.flatnonzero(mask.any(axis=0))
    return mask[:, inked[0] : inked[-1] + 1].copy() if len(inked) else mask[:, :0]
