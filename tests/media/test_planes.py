"""A video's frames, converted by a GPU's kernels instead of FFmpeg."""

import platform

import numpy as np
import pytest

from tests.support.devices import BACKENDS, model_of
from tests.support.models import case_of, conv, picture
from tests.support.videos import yuv_noise
from yolocl.engine.interface import PlacedFrame
from yolocl.graph.resize import letterbox_placement
from yolocl.media.containers import pyav
from yolocl.media.planes import PlaneReader
from yolocl.media.video_reader import DecodedFrame, Orientation

ON_X86 = platform.machine().lower() in ("x86_64", "amd64")


def decoded(form="yuv420p", width=70, height=40, turned=False, **tags):
    frame = pyav().VideoFrame(width, height, form)
    for name, value in tags.items():
        setattr(frame, name, value)
    for index, plane in enumerate(frame.planes):
        plane.update(np.random.default_rng(index).bytes(plane.buffer_size))
    return DecodedFrame(None, frame, Orientation(transposed=turned))


def test_planes_give_the_pixels_that_ffmpeg_gives_however_the_frames_change():
    reader = PlaneReader()
    kinds = [{}, {"colorspace": 1}, {"colorspace": 1, "color_range": 2}, {"colorspace": 9}, {"form": "yuvj420p"}]
    for kind in [*kinds, {"width": 33}, {"width": 1280, "height": 720}, {}]:
        frame = decoded(**kind)
        planes = reader.read(frame)
        assert planes or not ON_X86, kind
        assert not planes or np.array_equal(np.asarray(planes), frame.pixels()), kind


@pytest.mark.parametrize(
    "kind", [{"form": "yuv444p"}, {"form": "yuv420p10le"}, {"turned": True}, {"height": 41}, {"colorspace": 7}], ids=str
)
def test_other_frames_are_left_to_ffmpeg(kind):
    assert PlaneReader().read(decoded(**kind)) is None


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_kernels_read_planes_as_their_pixels_among_other_frames(backend, tmp_path):
    network, weights, _ = case_of(tmp_path, conv(4, 1), width=24, height=16)
    engine = model_of(network, weights, backend, batch=4).runner.engine()
    frames = [yuv_noise(50, 30), picture(), yuv_noise(7, 9, padding=0), yuv_noise(1, 1)]
    placements = [letterbox_placement(frame.shape[1], frame.shape[0], 24, 16) for frame in frames]
    got, want = (engine.forward(list(map(PlacedFrame, them, placements))) for them in (frames, map(np.asarray, frames)))
    np.testing.assert_array_equal(got, want)
