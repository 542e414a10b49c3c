"""The window of `test` and `demo`, which a machine without a screen does without."""

from yolocl.formats.darknet.files import warn
from yolocl.media.window import why_no_window


def has_screen() -> bool:
    if reason := why_no_window():
        warn(f"{reason}, so nothing is shown; -dont_show silences this")
    return not reason
