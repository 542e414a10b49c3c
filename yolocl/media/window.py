"""Windows on the screen, through OpenCV. Only the main thread may use them."""

from __future__ import annotations

import os
import subprocess
import sys

from yolocl.media.images import Pixels
from yolocl.util.opencv import opencv

_LARGEST = (1280, 800)  # at first; the user may resize a window


def why_no_window() -> str | None:
    if sys.platform not in ("win32", "darwin") and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return "there is no display"
    # Tried in another process, since Qt aborts the one in which it cannot reach the display.
    command = [sys.executable, "-c", "import sys; sys.path.pop(0); import cv2; cv2.namedWindow('yolocl')"]
    trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if b"not implemented" in trial.stderr:
        return "this OpenCV is the headless build, which has no windows"
    return "the display cannot be opened" if trial.returncode else None


class Windows:
    def __init__(self) -> None:
        self._cv2 = opencv()
        self._titles: set[str] = set()
        if not os.path.isdir(os.environ.get("QT_QPA_FONTDIR", "")):  # noqa: PTH112
            os.environ.pop("QT_QPA_FONTDIR", None)  # OpenCV names a folder that it lacks, and Qt then complains

    def show(self, title: str, picture: Pixels) -> None:
        cv2, title = self._cv2, title.encode("ascii", "replace").decode()
        if title not in self._titles:
            self._titles.add(title)
            height, width = picture.shape[:2]
            scale = min(1, _LARGEST[0] / width, _LARGEST[1] / height)
            cv2.namedWindow(title, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
            cv2.resizeWindow(title, round(width * scale), round(height * scale))
        cv2.imshow(title, picture)

    def key(self, milliseconds: int) -> str:
        """Repaints, and waits for a key. Closing a window counts as q."""
        cv2 = self._cv2
        code = cv2.waitKey(milliseconds)
        try:
            if any(cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) == 0 for title in self._titles):
                return "q"
        except cv2.error:  # the last one has gone
            return "q"
        return chr(code & 0xFF).lower() if code >= 0 else ""

    def close(self) -> None:
        self._cv2.destroyAllWindows()
