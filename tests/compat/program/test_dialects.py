"""The command lines of pjreddie's and hank-ai's Darknets."""

import shutil
from pathlib import Path

import cv2
import pytest

from tests.compat import original_names
from tests.support.cfg_text import cfg_text, weights_bytes
from yolocl.compat._program import detector_demo
from yolocl.errors import InputError


@pytest.mark.parametrize("origin", original_names.FLAGS)
def test_each_flag_is_taken_with_its_value_or_refused_with_a_reason(darknet, origin):
    working, refused = original_names.split(original_names.FLAGS[origin])
    for flag in working:  # before the image, which a flag that took the wrong number of values would displace
        status, out, err = darknet(f"detector test TOY {flag.replace('=', ' ')} red.png -dont_show")
        printed = Path("log.txt").read_text() if flag.startswith("-log") else out
        assert (status, "\nred: " in printed) == (0, True), (flag, err)
    for flag in refused:
        status, _, err = darknet(f"detector test TOY {flag.replace('=', ' ')} red.png")
        assert status == 2 and " is not supported; " in err, flag


@pytest.mark.parametrize(
    "words",
    [
        "detector test TOY grey.png -dontshow -extoutput -threshold 0.1 -letterbox",
        "detector test TOY grey.png --dont-show --EXT_OUTPUT --thresh=0.1 --letter-box -nocolour",
        "noshow detector extoutput test thresh 0.1 TOY letterbox grey.png",
        "detector test toy.cfg grey.png toy.weights toy.data -dont_show -ext_output -thresh 0.1 -letter_box",
    ],
)
def test_hank_ais_spellings_and_order(darknet, words):
    want = darknet("detector test TOY grey.png -dont_show -ext_output -thresh 0.1 -letter_box")
    assert darknet(words) == want and "height:   40" in want.out


def test_files_and_values_are_not_taken_for_flags(darknet):
    shutil.copy("red.png", "random")
    assert darknet("detector test TOY random -dontshow -out show").out.endswith("red: 98%\n")
    assert Path("show").read_text().startswith("[")


def test_an_unknown_flag_is_not_taken_for_a_shorter_one(darknet):
    assert [darknet(f"detector test TOY red.png {flag}").status for flag in ("-save_img", "-cpu", "-wide")] == [2] * 3


def test_averaging_is_not_said_to_be_idle_in_darknet(darknet):
    assert "-avgframes has no effect: each frame" in darknet("detector test TOY red.png -dont_show -avgframes 3").err


def test_skipped_classes(darknet):
    assert darknet("detector test TOY grey.png -dontshow -thresh .1 -skip-classes=0,5-8").out.endswith(".\nblue: 12%\n")
    assert darknet("detector test TOY grey.png -dontshow -thresh .1 -skipclasses 0-1").out.endswith("seconds.\n")


def test_nms(darknet):
    Path("two.cfg").write_text(cfg_text("[avgpool] [conv] filters=12 activation=linear [yolo] classes=1 num=2", 8, 8))
    Path("two.cfg").write_text(Path("two.cfg").read_text() + "anchors=4,4,4,3\n")  # their overlap is 0.75
    Path("two.weights").write_bytes(weights_bytes([0, 0, 0, 0, 9, 9, 0, 0, 0, 0, 9, 0] + [0] * 36))
    lines = [darknet(f"detect two.cfg two.weights red.png -dontshow {flag}").out for flag in ("", "-nms .7", "-nms .8")]
    assert [out.count("%") for out in lines] == [1, 1, 2]


def test_log_takes_all_but_the_prompt_and_spares_inputs(darknet):
    assert darknet("detector test TOY -dontshow -log logs/run.log", "red.png\n") == (0, "Enter Image Path: " * 2, "")
    assert Path("logs/run.log").read_text().endswith("red: 98%\n")
    status, _, err = darknet("detector test TOY red.png -dontshow -log toy.names")
    assert status == 1 and "is an input" in err and Path("toy.names").read_text() == "red\nblue\n"


def test_pjreddies_out_names_the_picture(darknet):
    assert darknet("detect toy.cfg toy.weights red.png -out shots/v1.2").err == ""
    assert cv2.imread("shots/v1.2.jpg").shape == (40, 80, 3)
    assert darknet("detect toy.cfg toy.weights blue.png -out shots/v1.2").err == ""
    assert Path("shots/v1.2.jpg").read_bytes() == Path("predictions.jpg").read_bytes()
    assert "-out has no effect" in darknet("detect toy.cfg toy.weights red.png -out o.json -dont_show").err


def test_pjreddies_out_spares_a_photograph(darknet):
    cv2.imwrite("photo.jpg", cv2.imread("blue.png"))
    before = Path("photo.jpg").read_bytes()
    status, _, err = darknet("detect toy.cfg toy.weights red.png -out photo")
    assert status == 0 and "photo.jpg exists" in err
    assert Path("photo.jpg").read_bytes() == before and Path("predictions.jpg").exists()


def test_pjreddies_camera_mode(darknet, monkeypatch):
    def camera(address, mode):
        raise InputError(f"{address} {mode.resolution} {mode.fps}")

    monkeypatch.setattr(detector_demo, "Camera", camera)
    assert darknet("detector demo TOY -c 1 -w 1280 -h 720 -fps 30").err == "error: 1 (1280, 720) 30\n"
    assert "usage:" in darknet("-h").out


def test_classify(darknet):
    Path("cfg").mkdir()
    shutil.copy("toy.data", "cfg/imagenet1k.data")
    assert darknet("classify sorter.cfg sorter.weights blue.png").out.endswith("blue: 0.999994\nred: 0.000006\n")
