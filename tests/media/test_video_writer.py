import pytest

from tests.support.videos import read_video, reddish
from yolocl.media import video_writer


@pytest.mark.parametrize("suffix", video_writer.SUFFIXES)
def test_odd_sides_and_a_size_that_changes(tmp_path, suffix):
    writer = video_writer.VideoWriter(tmp_path / f"new/a{suffix}", 12.5, live=True)
    for frame in (reddish(0, 81, 47), reddish(1, 81, 47), reddish(2, 200, 100)):
        writer.write(frame)
    writer.close()
    frames, rate = read_video(tmp_path / f"new/a{suffix}")
    assert ([frame.shape for frame in frames], rate) == ([(48, 82, 3)] * 3, 12.5)
