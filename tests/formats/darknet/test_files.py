"""Every reader says what a file of the wrong kind really is."""

import gzip
import io
import os
import zipfile

import pytest

from tests.support.cfg_text import cfg_text, read_layers, weights_bytes
from yolocl.errors import ModelError
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.formats.darknet.data import read_data
from yolocl.formats.darknet.names import read_names
from yolocl.formats.darknet.tree import read_tree
from yolocl.formats.darknet.weights import read_weights


def zipped(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member, "x")
    return buffer.getvalue()


FOREIGN = {
    "an HTML page": b"\n\n<!DOCTYPE html>\n<html lang='en'>",
    "an XML document": b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>',
    "a web server's error": b"404: Not Found",
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 24251276\n",
    "is a PyTorch checkpoint": zipped("best/data.pkl"),
    r"PyTorch checkpoint \(.pt\)": b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.",
    "an ONNX model": b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:",
    "a Keras model": b"\x89HDF\r\n\x1a\n",
    "a TensorFlow Lite model": b"\x1c\0\0\0TFL3",
    "a safetensors file": b'\x40\x01\0\0\0\0\0\0{"conv.weight"',
    "a zip archive": zipped("yolov4.weights"),
    "a compressed archive": gzip.compress(b"x"),
    "a word processor's document": b"{\\rtf1\\ansi [net]",
    "an image": b"\xff\xd8\xff\xe0\0\x10JFIF",
    "is empty": b"",
}


@pytest.fixture(params=["cfg", "weights", "names", "data", "tree"])
def read(request, tmp_path):
    if request.param == "weights":
        return lambda path: read_weights(path, read_layers(tmp_path, "[conv]"))
    return {"cfg": read_cfg, "names": read_names, "data": read_data, "tree": read_tree}[request.param]


def test_foreign_files_are_named(read, tmp_path):
    path = tmp_path / "download"
    for kind, content in FOREIGN.items():
        path.write_bytes(content)
        with pytest.raises(ModelError, match=f"download .*{kind}"):
            read(path)


def test_paths_that_are_no_files(read, tmp_path):
    for name in ("absent", "nul\0byte"):
        with pytest.raises(ModelError, match=r"no such \w+ file"):
            read(tmp_path / name)
    with pytest.raises(ModelError, match="is a folder"):
        read(tmp_path)
    with pytest.raises(ModelError, match=r"cannot read|no such"):
        read(tmp_path / ("long" * 100))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes on this system")
def test_a_pipe_does_not_hang(read, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ModelError, match="is a pipe"):
        read(tmp_path / "pipe")


def test_cfg_and_weights_swapped(tmp_path):
    cfg = read_layers(tmp_path, "[conv]")
    (tmp_path / "model.weights").write_bytes(weights_bytes([1, 2, 3, 4]))
    with pytest.raises(ModelError, match=r"is a Darknet weights file, not a cfg file.*swapped"):
        read_cfg(tmp_path / "model.weights")
    with pytest.raises(ModelError, match=r"is a cfg file, not a weights file.*swapped"):
        read_weights(cfg.path, cfg)


def test_other_binary_data_is_no_text(tmp_path):
    (tmp_path / "blob").write_bytes(b"\x7fELF" + bytes(range(256)))
    with pytest.raises(ModelError, match="binary data"):
        read_cfg(tmp_path / "blob")


def test_paths_in_any_script(tmp_path):
    path = tmp_path / "\u6a21\u578b, l'\xe9t\xe9.cfg"
    path.write_text(cfg_text("[conv]"), encoding="utf-8")
    assert read_cfg(str(path)).path == path
