"""`detect`, `detector test` and `classifier predict`, and the arguments of every command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from tests.support.conformance import REPOSITORY
from yolocl.outputs.replacing import lock_for_writing

PROMPT = "Enter Image Path: "
HEAD = " Detection layer: 2 - type = 28 \n"
BOX = "\t(left_x:   20   top_y:   10   width:   40   height:   20)"


def predicted(name):
    return f"{name}: Predicted in T milli-seconds.\n"


def test_one_image_without_a_screen(darknet):
    status, out, err = darknet("detector test TOY red.png")
    assert (status, out) == (0, f"{HEAD}{predicted('red.png')}red: 98%\n")
    assert "nothing is shown" in err or sys.platform != "linux"
    picture = cv2.imread("predictions.jpg")
    assert picture.shape == (40, 80, 3) and picture.std(axis=(0, 1)).max() > 10


def test_flags_go_anywhere_and_a_box_lists_all_its_classes(darknet):
    outcome = darknet("-i 0 detector test -thresh .1 TOY -ext_output grey.png -dont_show -save_labels -out o.json\r")
    assert outcome == (0, f"{HEAD}{predicted('grey.png')}red: 12%{BOX}\nblue: 12%{BOX}\n", "")
    assert Path("grey.txt").read_text() == "0 0.5000 0.5000 0.5000 0.5000\n"
    assert [found["name"] for found in json.loads(Path("o.json").read_text())[0]["objects"]] == ["red", "blue"]


def test_detect_reads_cfg_coco_data(darknet):
    assert darknet("detect toy.cfg toy.weights blue.png -dont_show").out.endswith("\n1: 98%\n")
    Path("cfg").mkdir()
    shutil.copy("toy.data", "cfg/coco.data")
    assert darknet("detect toy.cfg toy.weights blue.png -dont_show").out.endswith("\nblue: 98%\n")


def test_letterbox(darknet):
    tall = "(left_x:   20   top_y:    0   width:   40   height:   40)"
    assert tall in darknet("detector test TOY red.png -ext_output -dont_show -letter_box").out
    assert tall in darknet("detect toy.cfg toy.weights red.png -ext_output -dont_show --letterbox").out
    _, out, err = darknet("detect toy.cfg toy.weights red.png -ext_output -dont_show -letter_box")
    assert BOX in out and "-letter_box has no effect on `detect`, as in Darknet; use --letterbox" in err


def test_a_bad_image_on_stdin_costs_only_itself(darknet):
    status, out, err = darknet("detector test TOY -dont_show -out o.json", "\ufeffred.png\r\n\ntoy.cfg\nblue.png")
    red, blue = (f"{HEAD}{predicted(f'{name}.png')}{name}: 98%\n" for name in ("red", "blue"))
    assert (status, out) == (1, PROMPT + red + 3 * PROMPT + blue + PROMPT)
    assert err.startswith("error: toy.cfg: ")
    frames = json.loads(Path("o.json").read_text())
    assert [(frame["frame_id"], frame["filename"]) for frame in frames] == [(1, "red.png"), (3, "blue.png")]


def test_each_answer_comes_before_the_next_question(darknet):
    command = [sys.executable, "-m", "yolocl", "darknet", "detect", "toy.cfg", "toy.weights", "-dont_show"]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY), "PYTHONUNBUFFERED": ""}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as child:
        for name, answer in (("red.png", "0: 98%\n"), ("blue.png", "1: 98%\n")):
            assert child.stdout.read(len(PROMPT)) == PROMPT
            print(name, file=child.stdin, flush=True)
            assert [child.stdout.readline() for _ in range(3)][2] == answer
        assert child.communicate()[0] == PROMPT
    assert child.returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="a file's name cannot hold these letters")
def test_users_text_is_escaped(darknet):
    name, file = 'a "red"\\ \x1b\N{SNOWMAN}', 'a"\\.png'
    Path("toy.names").write_text(f"{name}\nblue\n", encoding="utf-8")
    shutil.copy("red.png", file)
    assert "\x1b" not in darknet("detector test TOY -dont_show -out o.json", file).out
    (frame,) = json.loads(Path("o.json").read_text(encoding="utf-8"))
    assert (frame["filename"], frame["objects"][0]["name"]) == (file, name)


def test_hidden_classes_and_empty_results(darknet):
    Path("toy.names").write_text("dont_show red\nblue\n")
    assert darknet("detector test TOY grey.png -dont_show -thresh 0.1").out.endswith("seconds.\nblue: 12%\n")
    assert darknet("detector test TOY red.png -dont_show -out o.json").out.endswith("seconds.\n")
    assert Path("o.json").read_text() == '[\n{\n "frame_id":1, \n "filename":"red.png", \n "objects": [ \n\n ] \n}\n]'
    darknet("detector test TOY -dont_show -out o.json")
    assert json.loads(Path("o.json").read_text()) == []


@pytest.mark.parametrize("target", ["toy.weights", "toy.names", "./toy.cfg", "list.txt"])
def test_out_never_overwrites_an_input(darknet, target):
    before = Path(target).read_bytes()
    with Path("list.txt").open() as names:
        status, _, err = darknet(f"detector test TOY -dont_show -out {target}", names)
    assert (status, Path(target).read_bytes()) == (1, before) and "not overwritten" in err


@pytest.mark.parametrize("flag", ["-out", "-log"])
@pytest.mark.parametrize("content", [b'{"images": []}', b'[{"image_id": 1}]', b"my notes", b"\x89PNG\r\n"])
def test_a_file_of_another_kind_is_not_replaced(darknet, flag, content):
    Path("mine").write_bytes(content)
    status, _, err = darknet(f"detector test TOY red.png -dont_show {flag} mine")
    assert (status, Path("mine").read_bytes()) == (1, content) and f"{flag} would overwrite mine" in err


@pytest.mark.parametrize("content", ["", "\n", "[]", "[\n", json.dumps([{"frame_id": 1, "objects": []}], indent=2)])
def test_earlier_results_are_replaced_as_in_darknet(darknet, content):
    Path("o.json").write_text(content)
    for name in ("red.png", "blue.png"):
        assert darknet(f"detector test TOY {name} -dont_show -out o.json -log log").status == 0
        assert [frame["filename"] for frame in json.loads(Path("o.json").read_text())] == [name]
        assert Path("log").read_text().count("Predicted") == 1


def test_two_runs_do_not_write_one_file(darknet):
    with lock_for_writing(Path("o.json")):
        assert "another run is writing o.json" in darknet("detector test TOY red.png -dont_show -out o.json").err


def test_pictures_and_labels_never_overwrite_an_input(darknet):
    shutil.copy("red.png", "predictions.jpg")
    shutil.copy("red.png", "list.png")
    Path("list.txt").write_text("predictions.jpg\nlist.png\n")
    with Path("list.txt").open() as names:
        status, _, err = darknet("detector test TOY -dont_show -save_labels", names)
    assert status == 1 and "predictions.jpg is an input" in err and "list.txt is an input" in err
    assert Path("predictions.jpg").read_bytes() == Path("red.png").read_bytes()
    assert Path("list.txt").read_text() == "predictions.jpg\nlist.png\n"


def test_classifier_predict(darknet):
    start = " classes = 2, output in cfg = 2 \n"
    assert darknet("classifier predict SORTER blue.png") == (
        0,
        f"{start}8 8\n{predicted('blue.png')}blue: 0.999994\n",
        "",
    )
    status, out, _ = darknet("classifier predict SORTER -t 5", "missing.png\nred.png\n")
    assert (status, out) == (
        1,
        f"{start}{2 * PROMPT}8 8\n{predicted('red.png')}red: 0.999994\nblue: 0.000006\n{PROMPT}",
    )


def test_a_classifier_with_a_tree_names_the_parents(darknet):
    Path("toy.tree").write_text("red -1\nblue 0\n")
    Path("sorter.cfg").write_text(Path("sorter.cfg").read_text() + "tree=toy.tree\n")
    Path("toy.data").write_text("labels=toy.names\ntop=2\n")
    lines = "0, red: 1.000000, parent: Root \n1, blue: 1.000000, parent: red \n"
    assert darknet("classifier predict SORTER red.png").out.endswith(lines)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "a command is needed"),
        ("detector train TOY -map -clear -gpus 0,1", 2, "training is not supported"),
        ("detector calc_anchors toy.data -num_of_clusters 9", 2, "`detector calc_anchors` is not supported"),
        ("partial a b c 1", 2, "`partial` is not supported"),
        ("detector demo TOY -http_post_host example.org", 2, "-http_post_host is not supported; use -json_port"),
        ("detector demo TOY -json_port 70000", 2, "-json_port: must be a whole number"),
        ("detector demo TOY -w 640", 2, "both -w and -h"),
        ("detector test TOY -skipclasses 5-2", 2, "as in 2,5-8"),
        ("yolo test toy.cfg toy.weights", 2, "`detector test` also runs YOLOv1"),
        ("detector test TOY -benchmark_layers", 2, "-benchmark_layers is not supported"),
        ("detector test TOY -unheard_of", 2, "-unheard_of"),
        ("detector test toy.cfg toy.weights", 2, "takes DATA CFG WEIGHTS [IMAGE]"),
        ("detector test TOY -thresh 25", 2, "from 0 to 1"),
        ("detector map TOY -points 1", 2, "at least 2"),
        ("detector map TOY --letterbox", 2, "letter_box=1"),
        ("detector demo TOY -out_filename out.gif", 2, "must end in"),
        ("detector test toy.cfg toy.weights red.png", 1, "not a .data file"),
        ("detector test SORTER red.png", 1, "use `classifier predict`"),
        ("classifier predict TOY red.png", 1, "use `detector test`"),
        ("detector test TOY red.png -dont_show -hier 0.3", 0, "-hier has no effect"),
    ],
)
def test_what_cannot_be_done_is_said(darknet, command, status, message):
    outcome = darknet(command)
    assert outcome.status == status and message in outcome.err
