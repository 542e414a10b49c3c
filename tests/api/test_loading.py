"""`load`: its arguments, its limits, and the memory that a model takes and gives back."""

import gc
import linecache
import sys
import weakref

import numpy as np
import pytest

import yolocl
from tests.support.cfg_text import cfg_text
from tests.support.devices import BACKENDS, device_for, load_open, model_of
from tests.support.models import assert_as_reference, assert_identical, case_of, conv, picture, write_model
from tests.support.processes import run_python
from tests.support.tilings import frugal_backend

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"batch": 0}, "batch must be"),
        ({"batch": 1025}, "1 to 1024"),
        ({"batch": True}, "batch must be"),
        ({"size": (16, 12, 3)}, r"\(width, height\)"),
        ({"size": "416"}, r"\(width, height\)"),
        ({"size": 10**6}, "1 to 32768"),
        ({"resize": "cubic"}, "darknet, opencv"),
        ({"threads": 0}, "threads must be"),
        ({"precision": "fp64"}, "offers fp32"),
        ({"precision": None}, "offers fp32"),
        ({"backend": "cuda"}, "Choose from cpu, gpu"),
        ({"device": "abacus"}, "This machine has 0: "),
        ({"device": 99}, "This machine has 0: "),
        ({"device": -1}, "index must be"),
        ({"device": ["gpu"]}, "index must be"),
        ({"device": "reference", "precision": "fp16"}, "runs in fp32"),
    ],
    ids=str,
)
def test_a_wrong_argument_is_named(arguments, message, tmp_path):
    with pytest.raises(yolocl.YoloclError, match=message):
        yolocl.load(*write_model(tmp_path), **arguments)


def test_a_cfg_needs_its_weights(tmp_path):
    with pytest.raises(yolocl.YoloclError, match="weights"):
        yolocl.load(write_model(tmp_path)[0])


def test_size_is_width_then_height(tmp_path):
    model = yolocl.load(*write_model(tmp_path), size=(20, 8))
    assert model.size == (20, 8)
    assert model.forward(np.zeros((1, 3, 8, 20), np.float32))[0].shape == (1, 16, 4, 10)


def test_the_environment_can_choose_the_device(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOCL_DEVICE", "reference")
    files, device = write_model(tmp_path), device_for("gpu")
    assert yolocl.load(*files).device == "reference"
    for request in (device.index, device.kind, device.name[1:].upper()):
        assert yolocl.load(*files, device=request).device == device.name


def test_fewer_threads_give_the_same_boxes(tmp_path):
    files, device = write_model(tmp_path), device_for("cpu").index
    limited, usual = (load_open(*files, device=device, threads=threads) for threads in (1, None))
    gc.collect()
    assert limited.runner.backend.context.compute_units == 1
    np.testing.assert_allclose(limited.detect(picture()).xyxy, usual.detect(picture()).xyxy, atol=1e-3)


@pytest.mark.parametrize(("text", "want"), [("a\nb\n", ["a", "b", "2"]), ("a\nb\nc\nd\n", ["a", "b", "c"])])
def test_a_wrong_number_of_names_is_a_warning(text, want, tmp_path):
    (tmp_path / "my.names").write_text(text)
    with pytest.warns(yolocl.YoloclWarning, match="has 3 classes") as caught:
        assert yolocl.load(*write_model(tmp_path), tmp_path / "my.names", device="reference").names == want
    assert caught[0].filename == __file__


def test_weights_too_large_for_half_precision_are_refused(tmp_path):
    network, weights, x = case_of(tmp_path, conv(8))
    weights[0].kernel[0, 0, 0, 0] = 70_000
    with pytest.raises(yolocl.YoloclError, match="too large for fp16"):
        model_of(network, weights, frugal_backend("gpu", "fp16")).forward(x)
    assert_as_reference(model_of(network, weights, frugal_backend("gpu")), network, weights, x)


@pytest.mark.parametrize("backend", BACKENDS)
def test_two_thousand_layers(backend, tmp_path):
    block = conv(8, 1) + conv(8) + "[shortcut] from=-3 activation=linear [route] layers=-1,-2" + conv(8, 1)
    network, weights, x = case_of(tmp_path, conv(8) + block * 400, width=5, height=4)
    assert len(network.layers) > 2000
    assert_as_reference(model_of(network, weights, frugal_backend(backend)), network, weights, x)


@linux_only
def test_what_is_too_big_is_refused_before_it_is_allocated(tmp_path):
    code = """
        import sys
        from pathlib import Path
        from yolocl import YoloclError
        from yolocl.pipeline.loading import open_runner
        from yolocl.zoo.locating import locate

        for cfg in sys.argv[1:]:
            try:
                open_runner(locate(cfg, need_weights=False), batch=1024)
            except YoloclError as error:
                print(error)
        print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    """
    texts = {
        "tensors": cfg_text(conv(64), width=4000, height=4000),
        "tensors and weights": cfg_text(conv(8000) + conv(8000), width=300, height=300),
        "groups that only merge into one": cfg_text(conv(600_002, more="groups=300001"), 1, 1, 600_002),
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.cfg").write_text(text)
    device_for("gpu")  # so that the test kernel is compiled already
    *messages, peak_kib = run_python(code, *sorted(tmp_path.glob("*.cfg"))).splitlines()
    assert len(messages) == len(texts)
    assert all("needs at least" in message and "MiB" in message for message in messages)
    assert int(peak_kib) < 500_000


@pytest.mark.parametrize("backend", BACKENDS)
def test_close_frees_everything_without_the_collector(backend, tmp_path):
    network, weights, x = case_of(tmp_path, conv(8) + conv(16, 1, "linear") + "[yolo] classes=3 num=2 anchors=3,4,3,4")
    model = model_of(network, weights, frugal_backend(backend))
    gc.disable()
    try:
        assert_identical(model.detect(picture()), next(model.detect_stream([picture()] * 3)))
        model.forward(x, [0])
        engines = [model.runner.engine(), model.runner.engine([0])]
        held = [weakref.ref(part) for part in (weights[0], *engines, *(engine.workspace for engine in engines))]
        del weights, engines
        model.close()
        assert [reference() for reference in held] == [None] * 5
    finally:
        gc.enable()


def test_kernels_leave_no_generated_code_behind(tmp_path):
    files = write_model(tmp_path)
    yolocl.load(*files)
    before = {name for name in linecache.cache if name.startswith("<")}
    yolocl.load(*files)
    assert {name for name in linecache.cache if name.startswith("<")} == before


@linux_only
@pytest.mark.parametrize(("work", "rounds", "allowed_kib"), [("call", 5000, 250), ("load", 60, 300)])
def test_memory_is_flat(work, rounds, allowed_kib, tmp_path):
    """The allowance is 50 bytes a call, and 5 KiB a load."""
    code = """
        import gc, sys, yolocl
        from pathlib import Path
        from tests.support.models import picture

        model, pictures = yolocl.load(*sys.argv[3:]), [picture(0), picture(1, 30, 9)]

        def call(round):
            model.detect(pictures[round % 2], 0.4)

        def load(round):
            with yolocl.load(*sys.argv[3:]) as other:
                other.detect(pictures[0])

        def memory_after(rounds):
            for round in range(rounds):
                globals()[sys.argv[1]](round)
            gc.collect()
            return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0])

        # A leak shows in every stretch, and an allocator that is settling does not.
        readings = [memory_after(int(sys.argv[2]) // part) for part in (5, 1, 1)]
        print(min(readings[1] - readings[0], readings[2] - readings[1]))
    """
    assert int(run_python(code, work, rounds, *write_model(tmp_path))) < allowed_kib
