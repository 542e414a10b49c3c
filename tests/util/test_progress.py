import io
import sys
import threading

from yolocl.util import progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.drawn = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        if "Compiling" in text:
            self.drawn.set()
        return super().write(text)


def test_the_bar_appears_during_a_blocking_call(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.01)
    with progress.ticking_bar("Compiling", 3, "stage"):
        assert terminal.drawn.wait(60)
