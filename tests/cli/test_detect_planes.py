import platform

import pytest

from tests.support.videos import noise, write_video
from yolocl.media.video_reader import DecodedFrame


@pytest.mark.parametrize("options", ["", "--batch 4 --txt", "--tile 32", "--resize opencv"])
def test_a_gpu_finds_the_same_whether_or_not_the_host_converts_the_frames(yolocl, options, monkeypatch):
    write_video("clip.mp4", 9, frame=noise)
    command, converted = f"detect --weights toy.weights clip.mp4 --json - --device cpu --backend gpu {options}", []
    with_copy, pixels = yolocl(command).records, DecodedFrame.pixels
    monkeypatch.setattr(DecodedFrame, "pixels", lambda frame: converted.append(frame.position) or pixels(frame))
    assert yolocl(f"{command} --no-save").records == with_copy and with_copy[8]["detections"]
    in_planes = platform.machine().lower() in ("x86_64", "amd64") and options in ("", "--batch 4 --txt")
    assert {position.number for position in converted} == set(range(1 if in_planes else 9))
