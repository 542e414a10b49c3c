"""Every released flag of every command either has an effect, or draws a warning."""

import json
import os
import re
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolocl as library
from tests.support.cfg_text import weights_bytes
from tests.support.conformance import REPOSITORY
from tests.support.devices import device_for
from tests.support.models import picture, write_model
from tests.support.toys import coco_annotations
from tests.support.videos import write_video
from yolocl.cli import options
from yolocl.runtime import tuning
from yolocl.tools import tune

RELEASED = json.loads((REPOSITORY / "tests/released/surface-0.1.0.json").read_text())["commands"]

# How each command is run, before the flag under test is added.
BASES = {
    "detect": "detect red.png",
    "webcam": "webcam red.avi --frames 1",
    "classify": "classify red.png",
    "eval": "eval list.txt",
    "bench": "bench --iterations 1 --device cpu",
    "tune": "tune --candidates 1 --device cpu",
    "verify": "verify --device cpu",
    "compile": "compile --out made --device cpu",
    "info": "info",
    "export": "export --onnx",
    "quantize": "quantize red.png --out made.json",
}
DETECTING, NAMING = "detect webcam", "detect webcam classify eval"
RUNNING, ON_A_DEVICE = f"{NAMING} bench", "bench tune verify compile"
LOADING = f"{NAMING} {ON_A_DEVICE}"
WITH_A_MODEL = " ".join(BASES)
BOARD = "NO_MODEL --board DE5-Net --device fpga"

# Commands, the flags that both runs have, the flag under test, and a pattern that only the second run shows.
# That run must succeed, unless the pattern is an error.
EFFECTS = [
    (WITH_A_MODEL, "", "--cfg other.cfg", r'"other"|other\.onnx'),
    ("detect webcam eval bench info export quantize", "NO_MODEL", "--model codes --size 32", '"codes"'),
    ("classify tune verify compile", "NO_MODEL", "--model yolov4-tinny", "error: .*did you mean yolov4-tiny"),
    (DETECTING, "--cfg pair.cfg", "--weights pair.weights", '"confidence": 0.952'),
    (WITH_A_MODEL, "", "--weights short.weights", r"error: .*short\.weights"),
    (NAMING, "", "--names other.names", '"name": "rouge"'),
    (NAMING, "", "--data other.data", '"name": "rouge"'),
    ("export", "", "--names other.names", "rouge"),
    ("export", "", "--data other.data", "rouge"),
    (f"{LOADING} info", "", "--size 16x12", r'"size": \[16, 12\]'),
    ("export", "", "--size 16x12", r"3, 12, 16\]"),
    ("quantize", "", "--device absent", "error: .*absent"),
    ("quantize", "", "--all-int8", '"all_int8": true'),
    ("quantize", "", "--size 99999", "error: .*99,?999"),
    (NAMING, "", "--device cpu", '"backend": "cpu"'),
    (ON_A_DEVICE, "", "--device absent", "error: .*absent"),
    (LOADING, "--device cpu", "--backend gpu", '"backend": "gpu"'),
    (LOADING, "--device cpu --backend gpu", "--precision fp16", '"precision": "fp16"'),
    ("info", "", "--precision fp16", '"precision": "fp16"'),
    ("export", "", "--precision fp16", "error: .*written in fp32"),
    (f"detect classify eval info {ON_A_DEVICE}", "", "--batch 3", '"batch": 3'),
    ("webcam", "--tile 32", "--batch 3", '"batch": 3'),
    (RUNNING, "", "--resize opencv", "OpenCV resized .* to (8|16)x8"),
    (LOADING, "--device cpu", "--threads 1", '"cores": 1,'),
    (f"{RUNNING} verify", "--device cpu", "--bundle bundle", '"compiles": false'),
    (NAMING, "--precision int8", "--calibration ranges.json", '"precision": "int8"'),
    (ON_A_DEVICE, "--precision int8", "--calibration absent.json", r"error: absent\.json"),
    (DETECTING, "", "--thresh 0.99", r'"detections": \[\]'),
    (DETECTING, "", "--classes 1", r'"detections": \[\]'),
    (DETECTING, "", "--letterbox", r'"xyxy": \[20.0, 0.0, 60.0, 40.0\]'),
    (DETECTING, "--cfg boxed.cfg", "--no-letterbox", r'"xyxy": \[20.0, 10.0, 60.0, 30.0\]'),
    (DETECTING, "", "--tile 32", '"xyxy".*"xyxy"'),
    (DETECTING, "--cfg pair.cfg --weights pair.weights", "--nms 0.9", '"xyxy".*"xyxy"'),
    (DETECTING, "--cfg pair.cfg --weights pair.weights", "--nms-kind diounms", '"xyxy".*"xyxy"'),
    ("detect eval", "", "--out there", "wrote there/"),
    ("detect eval", "", "--no-save", "wrote nothing"),
    ("detect", "", "--txt", "wrote predictions/labels/red.txt"),
    ("detect", "", "--crops", "wrote predictions/crops/0/"),
    ("detect", "", "--csv rows.csv", "wrote rows.csv"),
    ("detect", "blue.jpg", "--resume", "2 of 2 are done"),
    ("webcam", "", "--record kept.avi", "wrote kept.avi"),
    ("webcam", "", "--frames 2", '"source".*\n.*"source"'),
    ("webcam", "", "--serve 0", r"watch at http://127\.0\.0\.1:"),
    ("webcam", "--serve 0", "--host localhost", "watch at http://localhost:"),
    ("classify", "", "--top 1", r'"classes": \[{[^}]*}\]'),
    ("eval", "", "--iou 0.9", '"map": 0.0,'),
    ("eval", "", "--thresh 0.99", '"total": [^}]*"tp": 0'),
    ("eval", "", "--points 3", '"ap": 0.666667'),
    ("eval", "COCO", "--images .", '"map": 1.0'),
    ("bench", "", "--iterations 2", '"iterations": 2'),
    ("bench", "", "--image red.png", "OpenCV resized 80x40 to 1280x720"),
    ("bench", "", "--profile", '"gflops"'),
    ("tune", "--backend gpu", "--candidates 2", "2 settings raced"),
    ("export", "", "--onnx named.onnx", "wrote named.onnx"),
    ("export", "", "--decode", '"boxes"'),
    ("info", "", "--board DE5-Net", '"board"'),
    ("info", "--board DE5-Net", "--vec-size 2", '"vec_size": 2,'),
    ("info", "--board DE5-Net", "--lane-num 3", '"lane_num": 3,'),
    ("info", "--board DE5-Net", "--explore", '"explored"'),
    ("info", "--board DE5-Net", "--plot designs.svg", "wrote designs.svg"),
    ("compile", "NO_MODEL --device fpga", "--board DE5-Net", "wrote made/pipeline.cl"),
    ("compile", BOARD, "--vec-size 2", "VEC_SIZE 2"),
    ("compile", BOARD, "--lane-num 3", "LANE_NUM 3"),
    ("compile quantize", "", "--out there", "wrote there"),
    ("download", "--list", "--model codes", r"\A[^\n]*codes[^\n]*\n\n"),
    ("download", "codes", "--all", "error: cannot download yolov4"),
    ("download", "codes", "--list", r"\A(?!.*codes\.weights\n)model"),
]
DEMO, TEST = "detector demo TOY red.avi -dont_show", "detector test TOY red.png -dont_show"
EFFECTS += [
    ("darknet", TEST, "-thresh 0.0001", "blue: 0%"),
    ("darknet", "detector test TOY red.png", "-dont_show", r"\A(?!(?s:.*)nothing is shown)"),
    ("darknet", TEST, "-ext_output", "left_x"),
    ("darknet", f"{TEST} -ext_output", "-letter_box", "height:   40"),
    ("darknet", f"{TEST} -ext_output", "--letterbox", "height:   40"),
    ("darknet", "detector test TOY blue.jpg -dont_show", "-save_labels", "wrote blue.txt"),
    ("darknet", TEST, "-out found.json", "wrote found.json"),
    ("darknet", TEST, "--device absent", "error: .*absent"),
    ("darknet", TEST, "--precision fp16", "error: The reference runs in fp32"),
    ("darknet", "detector map TOY", "-iou_thresh 0.9", "IoU threshold = 90"),
    ("darknet", "detector map TOY", "-points 11", "11 Recall-points"),
    ("darknet", "detector demo TOY -dont_show", "-c 99", "error: .*99"),
    ("darknet", DEMO, "-out_filename kept.avi", "wrote kept.avi"),
    ("darknet", DEMO, "-json_file_output found.json", "wrote found.json"),
    ("darknet", DEMO, "-prefix shot", "wrote shot_00000001.jpg"),
    ("darknet", DEMO, "-dontdraw_bbox", r"\A(?!(?s:.*)red: 98%)"),
    ("darknet", "classifier predict toy.data sorter.cfg sorter.weights red.png", "-t 2", "blue: 0"),
    ("darknet", DEMO, "-http_post_host 1", "error: .*not supported"),
    ("darknet", DEMO, "-benchmark_layers", "error: .*not supported"),
]

# Commands, the other flags, and the flags that are then ignored. One that is given its default is ignored too.
IGNORED = [
    ("export info", "", "--device cpu, --backend=gpu, --threads 1"),
    ("export", "", "--batch 1, --bundle absent, --calibration absent"),
    ("export info tune verify compile", "", "--resize darknet"),
    ("bench info quantize tune verify compile", "", "--names other.names, --data other.data"),
    (NAMING, "", "--threads 1"),
    (DETECTING, "--device reference,reference", "--threads 1"),
    (DETECTING, "--nms 0", "--nms-kind diounms"),
    ("detect eval", "--no-save", "--out there"),
    ("webcam", "--serve 0", "--out there"),
    ("webcam", "", "--batch 4"),
    ("compile", BOARD, "--batch 2, --threads 1, --size 64"),
    ("compile", f"{BOARD} --cfg toy.cfg", "--weights toy.weights"),
    ("download", "--all --list", "--model codes"),
    ("darknet", f"{TEST} --device reference", "-i 0, -nogpu"),
    ("darknet", DEMO, "-c 0, -s 1"),
    ("darknet", TEST, "-clear, -map, -show, -show_imgs, -topk, -cuda_debug_sync, -hier 1, -avgframes 1, -gpus 0"),
    ("darknet", TEST, "-chart a, -mAP_epochs 1, -num_of_clusters 1, -width 1, -height 1"),
]

PAIR = "mask=0,1\nnum=2\nanchors=8,8,8,8"
EVERY_COMMAND = {"-h", "--help", "--debug", "--json"}  # `main` has these
# They need a window, a camera or a clock: see test_webcam*.py and tests/compat/program.
ELSEWHERE = {
    *(("webcam", flag) for flag in ("--resolution", "--fps", "--mjpg")),
    *(("darknet", flag) for flag in ("-benchmark", "-time_limit_sec", "-json_port", "-mjpeg_port")),
}

EFFECT_CASES = [(command, *rest) for commands, *rest in EFFECTS for command in commands.split()]
IGNORED_CASES = [
    (command, others, flag)
    for commands, others, flags in IGNORED
    for command in commands.split()
    for flag in flags.split(", ")
]


def name_of(flag):
    return re.split("[ =]", flag)[0]


def stem_for(command):
    return "sorter" if command == "classify" else "toy"


def words_for(command, others, flag=""):
    stem = stem_for(command)
    model = f"--cfg {stem}.cfg --weights {stem}.weights" if command in BASES and "NO_MODEL" not in others else ""
    log = "" if command == "darknet" or flag == "--list" else "--json -"
    words = f"{BASES.get(command, command)} {model} {others} {flag} {log}"
    words = words.replace("list.txt", "far/away/coco.json").replace("COCO", "") if "COCO" in words else words
    return words.replace("NO_MODEL", "").replace("TOY", "toy.data toy.cfg toy.weights")


@pytest.fixture
def folder(yolocl, monkeypatch):
    """More inputs. `pair` finds two boxes that overlap by just over the default of --nms."""
    toy = Path("toy.cfg").read_text()
    Path("boxed.cfg").write_text(toy.replace("[net]", "[net]\nletter_box=1"))
    Path("pair.cfg").write_text(toy.replace("filters=7", "filters=14").replace("mask=0\nnum=1\nanchors=4,4", PAIR))
    biases = [-0.75, 0, 0, 0, 9, 3, -9, 0.75, 0, 0, 0, 9, 2, -9]
    Path("pair.weights").write_bytes(weights_bytes(biases + [0] * 42))
    Path("short.weights").write_bytes(Path("toy.weights").read_bytes()[:24])
    Path("other.names").write_text("rouge\nbleu\n")
    Path("other.data").write_text("names=other.names\n")
    Path("toy.data").write_text("names=toy.names\nvalid=list.txt\n")
    Path("list.txt").write_text("red.png\n")
    Path("red.txt").write_text("0 0.5 0.5 0.5 0.4\n0 0.1 0.1 0.1 0.1\n")
    Path("far/away").mkdir(parents=True)
    Path("far/away/coco.json").write_text(json.dumps(coco_annotations("red.png")))
    write_video("red.avi", 3, frame=lambda _: cv2.imread("red.png"))
    monkeypatch.setattr(tuning, "home", lambda: Path(".home").absolute())
    monkeypatch.setenv("PATH", os.defpath)  # no aoc, which would compile for hours


@pytest.fixture
def observe(yolocl, folder, monkeypatch):
    """Runs a command, and tells in one text all that it printed, loaded, resized, timed and wrote."""
    seen = []

    def watch(owner, name, describe):
        function = getattr(owner, name)

        def watched(*arguments, **more):
            result = function(*arguments, **more)
            seen.append(describe(result, arguments))
            return result

        monkeypatch.setattr(owner, name, watched)

    def loaded(runner, _):
        context = getattr(runner.backend, "context", None)
        device = {"cores": context.compute_units, "compiles": context.compiles} if context else {}
        return json.dumps(device | options.model_fields(runner))

    watch(options, "load_runner", loaded)
    watch(cv2, "resize", lambda image, given: "OpenCV resized {}x{} to {}x{}".format(*given[0].shape[1::-1], *given[1]))
    watch(tune, "device_times", lambda times, _: f"{len(times)} settings raced")

    def files():
        paths = (path for path in Path().rglob("*") if path.is_file() and not path.name.startswith("."))
        return {path: path.stat().st_mtime_ns for path in paths}

    def run(words):
        seen.clear()
        before = files()
        _, out, err = yolocl(words)
        written = [path for path, time in files().items() if before.get(path) != time]
        seen.extend([f"wrote {path.as_posix()}" for path in written] or ["wrote nothing"])
        seen.extend(path.read_text(errors="replace") for path in written if path.suffix in (".cl", ".onnx"))
        return "\n".join([out, err, *seen])

    return run


@pytest.mark.parametrize(("command", "others", "flag", "pattern"), EFFECT_CASES)
def test_a_flag_has_its_effect(command, others, flag, pattern, yolocl, observe):
    stem = stem_for(command)
    Path("other.cfg").write_text(Path(f"{stem}.cfg").read_text())
    if name_of(flag) == "--threads" and device_for("cpu").compute_units < 2:
        pytest.skip("there is only one core")
    if name_of(flag) == "--bundle":
        yolocl(f"compile --weights {stem}.weights --device cpu --out bundle")
    if name_of(flag) == "--calibration":
        yolocl(f"quantize red.png --weights {stem}.weights --out ranges.json")
    without, with_it = observe(words_for(command, others)), observe(words_for(command, others, flag))
    assert not re.search(pattern, without), without
    assert re.search(pattern, with_it), with_it
    assert "no effect" not in with_it
    assert ("error:" in with_it) == pattern.startswith("error:"), with_it


@pytest.mark.parametrize(("command", "others", "flag"), IGNORED_CASES)
def test_an_ignored_flag_draws_a_warning(command, others, flag, yolocl, folder):
    status, _, err = yolocl(words_for(command, others, flag))
    assert (status, re.findall(r"warning: (\S+) has no effect", err)) == (0, [name_of(flag)]), err


def test_no_released_flag_is_left_out():
    tested = {(command, name_of(flag)) for command, _, flag, *_ in EFFECT_CASES + IGNORED_CASES}
    released = {(name.partition(" ")[2], flag) for name, command in RELEASED.items() for flag in command["options"]}
    untested = {(command, flag) for command, flag in released - tested if command and flag not in EVERY_COMMAND}
    assert untested == ELSEWHERE


def test_flags_with_one_reason_share_a_warning(yolocl):
    err = yolocl("info --cfg toy.cfg --device cpu --backend gpu --threads 1").err
    assert err == "warning: --device, --backend and --threads have no effect: this command uses no device\n"


@pytest.mark.parametrize("words", ["red.png --txt", "red.png --crops", "red.png --resume", ".", "**/*.png"])
def test_out_may_count_without_copies(words, yolocl):
    Path("there").mkdir()
    status, _, err = yolocl(f"detect {words} --weights toy.weights --no-save --out there")
    assert (status, "no effect" in err) == (0, False)


@pytest.mark.parametrize(
    ("flag", "loading", "detecting"),
    [("--resize opencv", {"resize": "opencv"}, {}), ("--nms-kind diounms", {}, {"nms_kind": "diounms"})],
)
def test_boxes_are_those_of_the_python_call(flag, loading, detecting, yolocl, tmp_path):
    files = write_model(tmp_path)
    cv2.imwrite("noise.png", picture(width=50, height=37))
    command = "detect noise.png --weights model.weights --no-save --json - --nms 0.2"
    usual, got = ([row["xyxy"] for row in yolocl(f"{command} {more}").records[0]["detections"]] for more in ("", flag))
    want = library.load(*files, **loading).detect("noise.png", nms=0.2, **detecting)
    np.testing.assert_allclose(got, want.xyxy, atol=1e-3)
    assert got != usual
