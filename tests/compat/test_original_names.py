"""Each public name of the originals is there, or is refused with a way out. Other tests check what each one does."""

import ctypes
import json
import os
import subprocess

import pytest

import yolocl
from tests.compat import original_names
from tests.support.models import write_model
from yolocl.compat import darknet, dnn

OPENCV4 = os.environ.get("YOLOCL_TEST_OPENCV4")


def assert_works_or_refuses(owner, names):
    working, refused = original_names.split(names)
    assert [name for name in working if not hasattr(owner, name)] == []
    for name in refused:
        assert not hasattr(owner, name)
        with pytest.raises(yolocl.YoloclError, match=rf"\.{name} is not supported by yolocl; \S+ \S+"):
            getattr(owner, name)


@pytest.mark.parametrize("origin", original_names.MODULES)
def test_darknet_py(origin):
    assert_works_or_refuses(darknet, original_names.MODULES[origin])
    starred = {}
    exec("from yolocl.compat.darknet import *", starred)
    assert set(original_names.split(original_names.MODULES[origin])[0]) <= starred.keys()


def test_only_the_originals_names_are_public():
    theirs = " ".join(original_names.MODULES.values()).split()
    assert set(dir(darknet)) - {*theirs, *dir(ctypes)} == set()


def test_lib_and_detections():
    assert_works_or_refuses(darknet.lib, original_names.LIB)
    assert_works_or_refuses(darknet.DETECTION(darknet.BOX(0, 0, 1, 1), 1, 0, [1], 1), original_names.DETECTION)


@pytest.mark.parametrize("name", original_names.OPENCV)
def test_opencv(name, tmp_path):
    net = dnn.readNet(*write_model(tmp_path))
    owner = net if name == "Net" else net.getLayer(1) if name == "Layer" else getattr(dnn, name)(net)
    assert_works_or_refuses(owner, original_names.OPENCV[name])


def test_a_name_that_no_original_has_is_a_plain_mistake(tmp_path):
    for owner in (darknet, dnn.readNet(*write_model(tmp_path))):
        with pytest.raises(AttributeError, match="no attribute 'detcet'") as caught:
            _ = owner.detcet
        assert not isinstance(caught.value, yolocl.YoloclError)


@pytest.mark.skipif(not OPENCV4, reason="set YOLOCL_TEST_OPENCV4 to a Python that has OpenCV 4")
def test_the_list_has_all_of_opencv_4():
    code = "import cv2, json, sys; print(json.dumps({name: dir(getattr(cv2.dnn, name)) for name in sys.argv[1:]}))"
    members = json.loads(subprocess.check_output([OPENCV4, "-c", code, *original_names.OPENCV]))
    for name, listed in original_names.OPENCV.items():
        assert {member for member in members[name] if not member.startswith("_")} <= set(listed.split()), name
