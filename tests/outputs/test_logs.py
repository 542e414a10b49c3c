import errno
import io
import zlib
from pathlib import Path

import pytest

from yolocl.outputs.logs import Log


def test_a_full_disk_leaves_whole_lines(tmp_path, monkeypatch):
    class SmallDisk(io.FileIO):
        def write(self, data):
            if self.tell() >= 8:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[: 8 - self.tell()])

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda path, *_, **__: SmallDisk(path, "w"))
        log = Log(tmp_path / "log")
    log.append(b"first\n")
    with pytest.raises(OSError, match=r"No space.*log"):
        log.append(b"second\n")
    log.close()
    assert ((tmp_path / "log").read_bytes(), log.end) == (b"first\n", (6, zlib.crc32(b"first\n")))
