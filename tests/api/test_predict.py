"""What the command does, from Python."""

import gc
import io
import itertools
import json
import pickle
import threading
import weakref
from pathlib import Path

import cv2
import numpy as np
import pandas
import pytest
from PIL import Image

import yolocl
from tests.support.models import assert_identical, picture, write_model
from tests.support.server import serving
from tests.support.videos import encode_video, noise, send_mjpeg, wait_until
from yolocl.cli.main import main


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("in").mkdir()
    for seed in range(3):
        cv2.imwrite(f"in/{seed}.png", picture(seed, 90, 70))
    encode_video("in/clip.mp4", 12, rate=10, frame=noise)
    with yolocl.load(*write_model(tmp_path), device="reference", batch=2) as loaded:
        yield loaded


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--stride 3 --start 0:00.2 --end 1", {"stride": 3, "start": "0:00.2", "end": 1}),
        ("--classes 0,2 --agnostic --thresh 0.2", {"classes": ["0", 2], "agnostic": True, "thresh": 0.2}),
        ("--tile 64 --classes 1 --end 0.2", {"tile": 64, "classes": 1, "end": 0.2}),
    ],
)
def test_predict_gives_the_commands_lines(model, capsys, flags, options):
    assert main(f"detect in --weights model.weights --device reference --no-save --json - {flags}".split()) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [found.to_dict() for found in model.predict("in", **options)] == lines
    assert any(line["detections"] for line in lines)


def test_results_carry_their_place_and_picture(model):
    *images, frame = itertools.islice(model.predict([Path("in/1.png"), picture(5), "in/clip.mp4"], start=0.5), 3)
    assert [(found.source, found.time) for found in images] == [(str(Path("in/1.png")), None), (None, None)]
    assert (frame.source, frame.frame, frame.time) == ("in/clip.mp4", 5, 0.5)
    for found in (*images, frame):
        assert_identical(found, model.detect(found.image))
    assert (frame[:2].frame, frame.clip().image is frame.image) == (5, True)


def test_predict_is_lazy_and_leaves_no_thread(model):
    before, taken = set(threading.enumerate()), itertools.count()
    for _ in model.predict(picture(seed) for seed in taken):
        break
    for _ in model.predict(["in/clip.mp4"] * 10_000):
        break
    assert next(taken) == 2 * model.batch
    assert wait_until(lambda: set(threading.enumerate()) <= before)


def test_a_bad_source_is_raised_in_its_place_or_handed_over(model):
    Path("in/1.png").write_bytes(b"")
    results = model.predict("in/*.png")
    assert next(results).source.endswith("0.png")
    with pytest.raises(yolocl.InputError, match=r"1\.png: the file is empty"):
        next(results)
    errors = []
    assert len(list(model.predict(["gone", "in/*.png"], on_error=errors.append))) == len(errors) == 2


def test_a_stream_gives_its_newest_frames_and_then_says_that_it_dropped(model):
    results = []
    with serving() as server, pytest.raises(yolocl.InputError, match="no more pictures"):
        server.routes["/live"] = lambda handler: send_mjpeg(handler, 40, noise)
        results.extend(model.predict(f"{server.url}/live", stride=2))
    numbers = [found.frame for found in results]
    assert numbers == sorted(set(numbers)) and numbers[-1] == 38 and not any(number % 2 for number in numbers)
    assert_identical(results[0], model.detect(results[0].image))


@pytest.mark.parametrize("camera", [99, "99"])
def test_a_number_is_a_camera(model, camera):
    with pytest.raises(yolocl.InputError, match="camera 99"):
        next(model.predict(camera))


def test_detect_takes_every_kind_of_image(model):
    want, data = model.detect("in/0.png"), Path("in/0.png").read_bytes()
    for image in (data, io.BytesIO(data), Image.open("in/0.png"), cv2.imread("in/0.png")):
        found = model.detect(image)
        assert_identical(found, want)
        assert np.array_equal(found.draw(), want.draw())
    assert_identical(model.detect_batch([data, "in/0.png"] * 10)[-2], want)


def test_a_long_list_gives_the_results_before_a_bad_image(model):
    pictures = [picture(seed) for seed in range(21)]
    stream = model.detect_stream([*pictures, None, picture()])
    for pixels in pictures:
        assert_identical(next(stream), model.detect(pixels))
    with pytest.raises(yolocl.InputError, match="NoneType"):
        next(stream)


def test_agnostic_nms_leaves_no_overlap_between_classes(model):
    def overlaps(found):
        a, b = found.xyxy[:, None], found.xyxy[None]
        shared = (np.minimum(a, b)[..., 2:] - np.maximum(a, b)[..., :2]).clip(0).prod(axis=2)
        areas = found.xywh[:, 2:].prod(axis=1)
        return np.triu(shared / (areas[:, None] + areas - shared), 1).max()

    assert overlaps(model.detect(picture(), agnostic=True)) <= 0.45 < overlaps(model.detect(picture()))


def test_xywh_crops_and_a_data_frame(model):
    pixels = picture(0, 90, 70)
    found = yolocl.Detections(
        np.float32([[10, 20, 30.5, 60], [-9, -9, -1, -1]]), np.float32([1, 1]), np.int32([0, 0]), ["a", "a"], (90, 70)
    )
    assert found.xywh[0].tolist() == [20.25, 40, 20.5, 40]
    inside, outside = found.crops(pixels)
    assert np.array_equal(inside, pixels[20:60, 10:31]) and not np.shares_memory(inside, pixels) and not outside.size
    assert pandas.DataFrame(found).loc[0].to_dict() == found[0]._asdict()


def test_save_writes_the_drawing_and_spares_the_image(model):
    for found in (model.detect("in/0.png"), next(model.predict("in"))):
        assert np.array_equal(cv2.imread(str(found.save("new/out.png"))), found.draw("in/0.png"))
        for path, message in (("in/../in/0.png", "the image itself"), ("out.txt", r"must end in \.png")):
            with pytest.raises(yolocl.InputError, match=message):
                found.save(path)


def test_detect_keeps_no_array_alive(model):
    pixels = picture()
    found, alive = model.detect(pixels), weakref.ref(pixels)
    assert len(found.crops()) == len(found)
    assert_identical(pickle.loads(pickle.dumps(found)), found)
    del pixels
    gc.collect()
    assert alive() is None
    with pytest.raises(yolocl.InputError, match="Give it as `image`"):
        found.crops()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *((lambda m, v=v: m.detect(v), "predict") for v in ("in", "in/clip.mp4", "in/*.png", "http://127.0.0.1/a", 0)),
        *((lambda m, v=v: m.detect(v), "detect_batch") for v in ([picture()], np.stack([picture()] * 2))),
        (lambda m: m.detect(picture() for _ in range(2)), "detect_stream"),
        (lambda m: m.detect_batch(Image.open("in/0.png")), "use detect"),
        (lambda m: m.detect_stream("in/clip.mp4"), "predict"),
        (lambda m: m.predict(None), "source must be"),
        (lambda m: m.predict("in", stride=0), "stride must be"),
        (lambda m: m.predict("in", start="soon"), "start must be"),
        (lambda m: m.predict("in", classes="dog"), "no class 'dog'"),
        (lambda m: m.detect(picture(), classes=[0.5]), "names or numbers"),
        (lambda m: m.detect(picture(), tile=8), "at least 32"),
    ],
)
def test_a_wrong_input_names_the_way_out(model, call, message):
    with pytest.raises(yolocl.InputError, match=message):
        call(model)


def test_a_missing_file_or_a_bad_picture_waits_for_its_turn(model):
    for good, bad in (("in/0.png", "gone.png"), (picture(), b"no image")):
        results, errors = model.predict([good, bad, good]), []
        assert_identical(next(results), model.detect(good))
        with pytest.raises(yolocl.InputError):
            next(results)
        assert (len(list(model.predict([good, bad, good], on_error=errors.append))), len(errors)) == (2, 1)


def test_a_buffer_may_be_refilled_after_detect(model):
    buffer = bytearray(Path("in/0.png").read_bytes())
    found = model.detect(buffer)
    buffer.clear()
    assert np.array_equal(found.draw(), model.detect("in/0.png").draw())


def test_threads_may_share_a_pil_image_that_is_not_read_yet(model):
    cv2.imwrite("large.jpg", picture(0, 900, 700))
    for found in model.detect_batch([Image.open("large.jpg")] * 8 * model.batch)[:2]:
        assert_identical(found, model.detect(Image.open("large.jpg")))


def test_save_spares_the_file_of_a_pil_image_or_an_open_file(model):
    with Path("in/0.png").open("rb") as file:
        for image in (file, Image.open("in/0.png")):
            with pytest.raises(yolocl.InputError, match="the image itself"):
                model.detect(image).save("in/0.png")
