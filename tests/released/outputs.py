"""What the commands and the live page give, on toy models: exit statuses, files, JSON keys and the CSV header."""

import contextlib
import http.client
import io
import json
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import cv2

from tests.support.toys import coco_annotations, write_toys
from tests.support.videos import wait_until, write_video

_TOY = "--weights toy.weights"
_DARKNET = "toy.data toy.cfg toy.weights"
_RUNS = (
    f"detect red.png {_TOY} --txt --crops --json log.json --csv log.csv",
    f"detect short.mp4 {_TOY} --json log.json",
    f"detect missing.png {_TOY}",
    f"detect red.png {_TOY} --thresh 2",
    f"webcam short.mp4 {_TOY} --frames 1 --json log.json",
    "classify red.png --weights sorter.weights --json log.json",
    f"quantize red.png blue.jpg {_TOY} --out calibration --json log.json",
    f"eval list.txt {_TOY} --precision int8 --calibration calibration --json log.json",
    f"eval annotations.json {_TOY} --no-save --json log.json",
    f"bench {_TOY} --device cpu --iterations 2 --profile --json log.json",
    f"tune {_TOY} --device cpu --candidates 1 --json log.json",
    f"verify {_TOY} --device cpu --json log.json",
    "devices --json log.json",
    f"info {_TOY} --board DE5-Net --explore --plot designs.svg --json log.json",
    f"export {_TOY} --onnx --json log.json",
    f"export {_TOY} --onnx decoded.onnx --decode --json log.json",
    "compile --board DE5-Net --out .board --json log.json",
    f"compile {_TOY} --device cpu --out .device --json log.json",
    "download --list --json log.json",
    "download codes --json log.json",
    f"darknet detector test {_DARKNET} red.png -dont_show -out log.json",
    f"darknet detector demo {_DARKNET} short.mp4 -dont_show -json_file_output log.json",
    f"darknet detector valid {_DARKNET}",
)
_ROUTES = ("/", "/page.js", "/status.json", "/cameras/0.jpg", "/cameras/0.jpg?after=0", "/cameras/1.jpg")
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def write_inputs():
    """In the working folder."""
    write_toys()
    write_video("short.mp4", 3)
    write_video("long.mp4", 3000)
    cv2.imwrite("1.png", cv2.imread("red.png"))
    Path("1.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    Path("list.txt").write_text("1.png\n")
    Path("toy.data").write_text("classes=2\nnames=toy.names\nvalid=list.txt\neval=coco\n")
    Path("annotations.json").write_text(json.dumps(coco_annotations("1.png")))


def describe_runs(main):
    return {f"yolocl {command}": _run(main, command) for command in _RUNS}


def describe_routes():
    command = [sys.executable, "-m", "yolocl", "webcam", "long.mp4", *_TOY.split(), "--serve", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            addresses = (re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in process.stderr)
            port = int(next(filter(None, addresses))[1])
            wait_until(lambda: _get(port, "/cameras/0.jpg?after=0")["status"] == 200)
            return {f"GET {route}": _get(port, route) for route in _ROUTES}
        finally:
            process.kill()


def json_keys(value, path=""):
    """From the path of each key, such as `detections[].name`, to its type. A value that is null has no type."""
    keys = {path: {"type": _JSON_TYPES[type(value)]} if value is not None else {}} if path else {}
    if isinstance(value, dict):
        children = [(f"{path}.{key}".lstrip("."), item) for key, item in value.items()]
    else:
        children = [(f"{path}[]", item) for item in value] if isinstance(value, list) else []
    for child_path, child in children:
        for key, described in json_keys(child, child_path).items():
            keys[key] = keys.get(key, {}) | described
    return keys


def _run(main, command):
    before = _visible_files()
    with mock.patch.object(sys, "argv", ["yolocl", *command.split()]), contextlib.redirect_stdout(io.StringIO()):
        try:
            status = main()
        except SystemExit as stop:
            status = stop.code
    written = sorted(_visible_files() - before)
    described = {"status": status, "files": [path.as_posix() for path in written]}
    for path in written:
        if path.suffix == ".json":
            text = path.read_text(encoding="utf-8")
            records = json.loads(text) if text.startswith("[") else [json.loads(line) for line in text.splitlines()]
            described["keys"] = json_keys(records)
        elif path.suffix == ".csv":
            described["header"] = path.read_text(encoding="utf-8").splitlines()[0]
        if path.stem == "log":
            path.unlink()
    return described


def _visible_files():
    return {path for path in Path().rglob("*") if path.is_file() and not any(p.startswith(".") for p in path.parts)}


def _get(port, route):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", route)
        response = connection.getresponse()
        body = response.read()
    if response.status != 200:
        return {"status": response.status}
    described = {"status": 200, "type": response.headers.get_content_type()}
    if "X-Frame" in response.headers:
        described["headers"] = ["X-Frame"]
    if described["type"] == "application/json":
        described["keys"] = json_keys(json.loads(body))
    return described
