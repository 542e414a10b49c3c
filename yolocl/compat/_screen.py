"""Darknet's windows, which a machine without a screen does without."""

from contextlib import closing

from yolocl.formats.darknet.files import warn
from yolocl.media.images import Pixels
from yolocl.media.window import Windows, why_no_window

_KEY_POLL_MS = 50


def has_screen(silencer: str = "-dont_show") -> bool:
    if reason := why_no_window():
        warn(f"{reason}, so nothing is shown; {silencer} silences this")
    return not reason


def show_until_key(title: str, picture: Pixels) -> None:
    with closing(Windows()) as windows:
        windows.show(title, picture)
        while not windows.key(_KEY_POLL_MS):
            pass
