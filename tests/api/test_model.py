"""The Python interface, as a caller sees it."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import yolocl
from tests.support.models import (
    CLASSIFIER,
    DETECTOR,
    assert_identical,
    assert_same_boxes,
    conv,
    picture,
    write_model,
)
from yolocl.errors import InputError
from yolocl.graph.resize import resize

X = np.random.default_rng(0).random((5, 3, 12, 16), np.float32)
PICTURES = [picture(seed, *size) for seed, size in enumerate([(20, 15), (1, 1), (7, 90), (64, 3), (16, 12)])]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("detector"))


@pytest.fixture(scope="module")
def model(files):
    with yolocl.load(*files, batch=2) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def reference(files):
    return yolocl.load(*files, device="reference")


def test_the_public_names():
    assert {"Classification", "Detections", "Model", "YoloclError", "YoloclWarning", "load"} <= set(dir(yolocl))
    assert all(getattr(yolocl, name) for name in dir(yolocl))
    assert not hasattr(yolocl, "Runner")


def test_it_describes_itself(model):
    assert (model.size, model.batch, model.precision, model.names) == ((16, 12), 2, "fp32", ["0", "1", "2"])
    assert all(word in repr(model) for word in ("16x12", model.device, model.backend))


def test_rows_fall_in_confidence_and_are_not_clipped(model):
    found = model.detect(picture())
    assert (found.xyxy.shape, found.image_size) == ((len(found), 4), (20, 15))
    assert (found.xyxy.dtype, found.confidence.dtype, found.class_id.dtype) == (np.float32, np.float32, np.int32)
    assert found.names == [str(index) for index in found.class_id]
    assert (np.diff(found.confidence) <= 0).all() and found.confidence.min() > 0.25
    assert found.xyxy.min() < 0


def test_nothing_found(model):
    found = model.detect(picture(), thresh=1, letterbox=True)
    assert (found.xyxy.shape, found.confidence.shape, found.names) == ((0, 4), (0,), [])


@pytest.mark.parametrize("letterbox", [False, True])
@pytest.mark.parametrize("method", ["darknet", "opencv"])
@pytest.mark.parametrize("channels", [3, 1])
def test_any_mix_of_sizes_gives_the_references_boxes(channels, method, letterbox, tmp_path):
    files = write_model(tmp_path, channels=channels)
    models = [yolocl.load(*files, batch=2, resize=method, device=device) for device in (None, "reference")]
    for got, want in zip(*(m.detect_batch(PICTURES, nms=0, letterbox=letterbox) for m in models), strict=True):
        assert len(got) > 0
        assert_same_boxes(got, want, 0.25)


def test_opencvs_resize_is_opencvs(files, model):
    got = yolocl.load(*files, resize="opencv").detect(picture(), nms=0)
    want = model.detect(cv2.resize(picture(), model.size), nms=0)
    assert_same_boxes(got, want, 0.25)
    assert got.image_size == (20, 15)


def test_nms_and_letterbox_follow_the_cfg(model, tmp_path):
    cfg, weights = write_model(tmp_path, "letter_box=1" + DETECTOR + "nms_kind=diounms beta_nms=0.1")
    chosen = yolocl.load(cfg, weights, batch=2)
    plain = model.detect(picture(), nms=0.05, letterbox=True)
    assert_identical(chosen.detect(picture(), nms=0.05, nms_kind="default"), plain)
    assert len(plain) < len(chosen.detect(picture(), nms=0.05)) <= len(chosen.detect(picture(), nms=0))
    assert_identical(chosen.detect(picture(), nms=0, letterbox=False), model.detect(picture(), nms=0))


def test_files_and_arrays_of_any_layout_agree(model, tmp_path):
    pixels, frozen = picture(), picture()
    frozen.flags.writeable = False
    cv2.imwrite(str(tmp_path / "a.png"), pixels)
    forms = [tmp_path / "a.png", str(tmp_path / "a.png"), frozen, np.asfortranarray(pixels), pixels[::-1].copy()[::-1]]
    forms += [pixels.repeat(2, axis=1)[:, ::2], np.dstack([pixels, pixels[..., 0]])]
    for form in forms:
        assert_identical(model.detect(form), model.detect(pixels))
    assert_identical(model.detect(pixels[..., 0]), model.detect(pixels[..., [0, 0, 0]]))


def test_a_tensor_gives_its_images_boxes(model):
    x = resize(picture().transpose(2, 0, 1)[::-1] / np.float32(255), *model.size)
    assert_same_boxes(model.detect_tensor(x, (20, 15), nms=0), model.detect(picture(), nms=0), 0.25)
    assert model.detect_tensor(x).image_size == model.size


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_a_batch_takes_any_count(model, count):
    found = model.detect_batch(PICTURES[:count])
    for got, pixels in zip(found, PICTURES[:count], strict=True):
        assert_identical(got, model.detect(pixels))


def test_a_batch_can_be_one_array(model):
    assert_identical(model.detect_batch(np.stack([picture(0), picture(1)]))[1], model.detect(picture(1)))


def test_a_stream_is_lazy(model):
    taken = itertools.count()
    stream = model.detect_stream(picture(seed) for seed in taken)
    assert next(taken) == 0
    assert_identical(next(stream), model.detect(picture(1)))
    assert next(taken) == 1 + 2 * model.batch
    stream.close()
    assert len(model.detect(picture())) > 0


def test_a_stream_may_refill_one_array(model):
    def camera(frame):
        for seed in range(5):
            frame[:] = picture(seed)
            yield frame

    for seed, found in enumerate(model.detect_stream(camera(picture()))):
        assert_identical(found, model.detect(picture(seed)))


def test_large_frames_are_sent_before_the_batch_is_full(model, monkeypatch):
    monkeypatch.setattr("yolocl.pipeline.batching.BATCH_BYTES", picture().nbytes)
    taken = itertools.count()
    next(model.detect_stream(picture(seed) for seed in taken))
    assert next(taken) == 2


@pytest.mark.parametrize("good", range(5))
def test_images_before_a_bad_one_get_their_results(model, good):
    stream = model.detect_stream([*PICTURES[:good], "absent.jpg", picture()])
    assert [found.image_size[::-1] for found in itertools.islice(stream, good)] == [
        p.shape[:2] for p in PICTURES[:good]
    ]
    with pytest.raises(InputError, match=r"absent\.jpg"):
        next(stream)


@pytest.mark.parametrize("layers", [None, [], [0], [4, 1, 1, -2], range(5)], ids=str)
@pytest.mark.parametrize("count", [0, 5])
def test_forward(model, reference, layers, count):
    got, want = (m.forward(X[:count], layers) for m in (model, reference))
    assert len(got) == (1 if layers is None else len(layers))
    for output, expected in zip(got, want, strict=True):
        assert (output.dtype, len(output)) == (np.float32, count)
        np.testing.assert_allclose(output, expected, 1e-4, 1e-5)


def test_forward_takes_any_float_array(model):
    (want,) = model.forward(X)
    for x in (X.astype(np.float64), X.astype(">f4"), np.asfortranarray(X), np.broadcast_to(X, X.shape)):
        np.testing.assert_array_equal(model.forward(x)[0], want)


@pytest.mark.parametrize("device", [None, "reference"])
def test_results_belong_to_the_caller(files, device):
    with yolocl.load(*files, device=device) as model:
        calls = [lambda seed, t=t: model.detect(picture(seed), thresh=t, nms=0) for t in (0.3, 0)]
        for call in calls:
            kept = call(0)
            call(1)
            assert_identical(kept, call(0))
            kept.xyxy[:], kept.confidence[:], kept.class_id[:] = 0, 0, 0
            assert call(0).confidence.all()
        (kept,) = model.forward(X[:1])
        before = kept.copy()
        model.forward(X[1:2])
        model.names.clear()
        assert len(model.names) == 3
    np.testing.assert_array_equal(kept, before)


def test_eight_threads_get_the_single_threaded_results(files, model):
    def work(shared, seed):
        pictures = [picture(seed + n, 9 + 31 * seed % 200, 15) for n in range(3)]
        thresh = seed % 4 / 10  # at 0, the list of candidates has to grow
        found = [shared.detect(pictures[0], thresh), *shared.detect_stream(pictures, thresh)]
        return found, shared.forward(X[seed % 5 :], [seed % 3] if seed % 16 == 0 else None)[0]

    with yolocl.load(*files, batch=2) as shared, ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, itertools.repeat(shared), range(96)))
    for seed, (found, tensor) in enumerate(results):
        want_found, want_tensor = work(model, seed)
        np.testing.assert_array_equal(tensor, want_tensor)
        for got, want in zip(found, want_found, strict=True):
            assert_identical(got, want)


def test_threads_can_each_load_and_run_a_model(files, model):
    def work(seed):
        with yolocl.load(*files, batch=2) as own:
            return [own.detect(picture(seed)) for _ in range(20)]

    with ThreadPoolExecutor(8) as pool:
        for seed, results in enumerate(pool.map(work, range(8))):
            for found in results:
                assert_identical(found, model.detect(picture(seed)))


def test_a_closed_model_says_so(files):
    with yolocl.load(*files) as model:
        stream = model.detect_stream([picture()] * 5)
        want = next(stream)
    model.close()
    assert_identical(next(stream), want)  # it was under way
    for call in (lambda: next(stream), lambda: model.detect(picture()), lambda: model.forward(X)):
        with pytest.raises(InputError, match="closed"):
            call()


MISTAKES = {
    "thresh must be": [lambda m, v=v: m.detect(picture(), v) for v in (-0.1, 25, "0.5", None, np.nan, True, 10**400)],
    "nms must be": [lambda m, v=v: m.detect(picture(), nms=v) for v in (-1, 2, None, [0.4])],
    "default, greedynms, diounms": [lambda m, v=v: m.detect(picture(), nms_kind=v) for v in ("soft", 1, ["default"])],
    "letterbox must be": [lambda m, v=v: m.detect(picture(), letterbox=v) for v in ("no", 2, 0.5)],
    "path or a uint8": [lambda m, v=v: m.detect(v) for v in (None, 3, [picture()])],
    "must be uint8": [lambda m, v=v: m.detect(picture().astype(v)) for v in (np.float32, np.uint16, bool)],
    "1, 3 or 4 channels": [lambda m, v=v: m.detect(np.zeros(v, np.uint8)) for v in ((3, 9, 9), (1, 9, 9, 3), 9, ())],
    "no pixels": [lambda m: m.detect(np.zeros((0, 9, 3), np.uint8))],
    "over the limit": [lambda m: m.detect(np.broadcast_to(np.uint8(0), (10**5, 10**5, 3)))],
    "list of images": [lambda m, v=v: m.detect_stream(v) for v in ("a.jpg", picture(), None, np.array(None))],
    "float32 array": [lambda m, v=v: m.forward(v) for v in (X.astype(np.uint8), X.tolist(), None)],
    r"shape \[N, 3, 12, 16\]": [lambda m, v=v: m.forward(v) for v in (X[0], X[:, :2], X.transpose(0, 1, 3, 2))],
    r"shape \[3, 12, 16\]": [lambda m: m.detect_tensor(X)],
    "image_size": [lambda m, v=v: m.detect_tensor(X[0], v) for v in ((0, 9), (9,), (9, 9, 3), "99", (9.5, 9))],
    "from -5 to 4": [lambda m, v=v: m.forward(X, v) for v in ([5], [-6], [1.0], "1")],
    "list of layer numbers": [lambda m, v=v: m.forward(X, v) for v in (1, np.array(1))],
    "is a detector": [lambda m: m.classify(picture())],
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_wrong_argument_is_named(model, message):
    for call in MISTAKES[message]:
        with pytest.raises(InputError, match=message):
            call(model)


def test_a_model_says_which_call_suits_it(tmp_path):
    plain = yolocl.load(*write_model(tmp_path, conv(2)))
    with pytest.raises(InputError, match="no detection head"):
        plain.detect(picture())
    with pytest.raises(InputError, match="Use forward"):
        plain.classify(picture())
    with pytest.raises(InputError, match="Use detect_tensor"):
        yolocl.load(*write_model(tmp_path, channels=5)).detect(picture())


def test_classify_sees_the_centre(tmp_path):
    model = yolocl.load(*write_model(tmp_path, CLASSIFIER, width=12, height=12))
    pixels = picture(0, 30, 12)
    scores = model.forward((pixels[:, 9:21].transpose(2, 0, 1)[::-1] / 255)[None])[0].ravel()
    found = model.classify(pixels)
    assert [(best.class_id, best.name) for best in found] == [(i, str(i)) for i in np.argsort(-scores)[:5]]
    assert [best.confidence for best in found] == pytest.approx(sorted(scores)[:3:-1], rel=1e-4)
    assert sum(best.confidence for best in model.classify(pixels, top=99)) == pytest.approx(1)
    with pytest.raises(InputError, match="top must be"):
        model.classify(pixels, top=0)


@pytest.mark.parametrize("device", [None, "reference"])
def test_classify_takes_a_long_and_thin_image(device, tmp_path):
    files, line = write_model(tmp_path, CLASSIFIER, width=32, height=32), np.full((1, 10**6, 3), 99, np.uint8)
    model = yolocl.load(*files, device=device)
    got, want = (model.classify(pixels, top=1)[0] for pixels in (line, line[:, :1]))
    assert got == want._replace(confidence=pytest.approx(want.confidence, rel=1e-4))
    with pytest.raises(InputError, match="too long and thin"):
        yolocl.load(*files, device=device, resize="opencv").classify(line)


def test_classify_multiplies_along_a_tree(tmp_path):
    (tmp_path / "a.tree").write_text("".join(f"n{i} {p}\n" for i, p in enumerate([-1, -1, 0, 0, 0, 1, 1, 2, 2])))
    model = yolocl.load(*write_model(tmp_path, CLASSIFIER + " tree=a.tree"))
    score = {best.class_id: best.confidence for best in model.classify(picture(), top=9)}
    sums = [sum(score[i] for i in children) for children in ((0, 1), (2, 3, 4), (5, 6), (7, 8))]
    assert sums == pytest.approx([1, score[0], score[1], score[2]], rel=1e-5)
