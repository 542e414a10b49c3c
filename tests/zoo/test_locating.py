import dataclasses
import hashlib

import pytest

from tests.support.server import serving
from yolocl.errors import InputError, ModelError
from yolocl.formats.model import ModelFiles
from yolocl.zoo.locating import locate
from yolocl.zoo.manifest import zoo_models

OFFICIAL = b"the official weights"


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """The default model's weights are OFFICIAL, and a local mirror has them."""
    checksum = f"sha256:{hashlib.sha256(OFFICIAL).hexdigest()}"
    toy = dataclasses.replace(zoo_models()["yolov4-tiny"], size=len(OFFICIAL), checksum=checksum)
    monkeypatch.setitem(zoo_models(), "yolov4-tiny", toy)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("YOLOCL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as server:
        server.routes["/yolov4-tiny.weights"] = OFFICIAL
        monkeypatch.setenv("YOLOCL_MIRROR", server.url)
        yield server


def touch(folder, *names):
    for name in names:
        (folder / name).touch()
    return [folder / name for name in names]


def test_the_default_is_downloaded_only_when_needed(mirror):
    assert locate(need_weights=False).weights is None
    assert not mirror.requests
    files = locate()
    assert (files.name, files.cfg.name, files.names.name) == ("yolov4-tiny", "yolov4-tiny.cfg", "coco.names")
    assert files.weights.read_bytes() == OFFICIAL
    assert locate("yolov4-tiny", need_weights=False) == files


def test_a_zoo_model_with_other_weights_and_names(tmp_path, mirror):
    weights, names = touch(tmp_path, "mine.weights", "mine.names")
    files = locate("yolo-fastest-1.1", weights, names)
    assert (files.cfg.name, files.weights, files.names) == ("yolo-fastest-1.1.cfg", weights, names)
    assert not mirror.requests


def test_a_cfg_needs_weights(tmp_path):
    cfg, weights, _ = touch(tmp_path, "my.cfg", "my.weights", "my.names")
    assert locate(cfg, weights) == ModelFiles("my", cfg, weights, None)
    assert locate(str(cfg), need_weights=False) == ModelFiles("my", cfg, None, None)
    with pytest.raises(ModelError, match="needs its weights"):
        locate("my.cfg")


@pytest.mark.parametrize("ending", ["", "_best", "_final", "_last", "_1000", "_120000"])
def test_weights_find_their_cfg_and_names(tmp_path, caplog, ending):
    cfg, weights, names = touch(tmp_path, "my.v2.cfg", f"my.v2{ending}.weights", "my.v2.names")
    with caplog.at_level("INFO", "yolocl"):
        assert locate(weights=weights) == locate(weights) == ModelFiles("my.v2", cfg, weights, names)
    assert f"using {cfg} and {names}" in caplog.text


def test_the_exact_stem_comes_first(tmp_path):
    cfg, _, weights = touch(tmp_path, "my_416.cfg", "my.cfg", "my_416.weights")
    assert locate(weights=weights) == ModelFiles("my_416", cfg, weights, None)


def test_only_the_official_weights_get_the_zoos_cfg(tmp_path):
    weights = tmp_path / "yolov4-tiny.weights"
    weights.write_bytes(OFFICIAL)
    assert locate(weights=weights).names.name == "coco.names"
    weights.write_bytes(OFFICIAL[::-1])
    with pytest.raises(ModelError, match=r"no yolov4-tiny\.cfg beside it"):
        locate(weights=weights)


def test_names_from_a_data_file(tmp_path):
    cfg, weights, names = touch(tmp_path, "my.cfg", "my.weights", "obj.names")
    (tmp_path / "obj.data").write_text("classes = 1\nnames = obj.names\n")
    assert locate(cfg, weights, data="obj.data").names.resolve() == names
    (tmp_path / "obj.data").write_text("classes = 1\n")
    with pytest.raises(ModelError, match="no `names=` line"):
        locate(cfg, weights, data="obj.data")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"model": "yolov9"}, ModelError, "no model called 'yolov9'"),
        ({"model": ""}, ModelError, "no model called ''"),
        ({"model": "best.pt"}, ModelError, r"\.pt file"),
        ({"weights": "best.pt"}, ModelError, r"\.pt file"),
        ({"weights": "gone.weights"}, ModelError, "no such weights file"),
        ({"model": 4}, InputError, "must be a path"),
        ({"names": "a", "data": "b"}, InputError, "not both"),
    ],
)
def test_mistakes(tmp_path, arguments, error, message):
    touch(tmp_path, "best.pt")
    with pytest.raises(error, match=message):
        locate(**arguments)
