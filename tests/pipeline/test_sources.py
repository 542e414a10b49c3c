import logging
import shutil
from pathlib import Path

import pytest

from tests.support.server import serving
from tests.support.videos import encode_video, posix_only
from yolocl.errors import InputError
from yolocl.pipeline import sources
from yolocl.pipeline.sources import find_sources

FILES = ("p/b.JPG", "p/a.png", "p/sub/a.png", "p/a.txt", "p/._a.png", "p/.cache/c.png", "p/out/a.png", "é [1].jpg")


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in FILES:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()


def find(*arguments):
    errors = []
    found = find_sources(arguments, errors.append, skip=Path("p/out"))
    return [(Path(source.label).as_posix(), source.relative.as_posix()) for source in found], list(map(str, errors))


@pytest.mark.parametrize("argument", ["p", "p/", "p/*", "p/**"])
def test_folders_and_globs_keep_their_structure(argument):
    assert find(argument) == ([("p/a.png", "a.png"), ("p/b.JPG", "b.JPG"), ("p/sub/a.png", "sub/a.png")], [])


@pytest.mark.parametrize("argument", ["p/out", "p/out/*.png", "p/out/a.png"])
def test_the_output_folder_can_be_asked_for_by_name(argument):
    assert find(argument) == ([("p/out/a.png", "a.png")], [])


def test_results_never_leave_the_output_folder():
    assert find("p/s*/../../*.jpg")[0] == [("p/sub/../../é [1].jpg", "sub/é [1].jpg")]
    assert find("http://127.0.0.1/..%2F..%2Fa.jpg", "http://127.0.0.1/..")[0] == [
        ("http:/127.0.0.1/..%2F..%2Fa.jpg", "_.._a.jpg"),
        ("http:/127.0.0.1/..", "image"),
    ]


def test_a_file_with_brackets_is_no_glob():
    assert find("é [1].jpg") == ([("é [1].jpg", "é [1].jpg")], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lists_as_people_save_them(encoding):
    Path("p/list.txt").write_bytes("é [1].jpg\t\r\n\r\n  sub/a.png\r\ngone.jpg".encode(encoding))
    assert [label for label, _ in find("p/list.txt")[0]] == ["é [1].jpg", "p/sub/a.png", "gone.jpg"]


def test_each_fruitless_argument_is_reported():
    Path("empty").mkdir()
    found, errors = find("empty", "*.gif", "gone.jpg", "p/a.txt", "x" * 5000, "p/a.png")
    assert len(found) == 1
    assert errors[:3] == ["empty: no images found", "*.gif: no images found", "gone.jpg: no such file or folder"]
    assert len(errors) == 5


def test_a_download_has_a_limit_and_only_web_addresses_work(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sources, "MAX_URL_BYTES", 1000)
    with serving() as server:
        server.routes["/big.jpg"] = b"\xff\xd8\xff" + bytes(2000)
        big, local = find_sources([f"{server.url}/big.jpg", Path("p/a.png").absolute().as_uri()], pytest.fail)
        with pytest.raises(InputError, match="over the limit"):
            big.read()
    with pytest.raises(InputError, match="must start with http"):
        local.read()


def test_a_list_from_windows():
    Path("p/list.txt").write_text("p\\sub\\a.png\r\n.\\b.JPG\r\nsub\\gone.png")
    assert [label for label, _ in find("p/list.txt")[0]][:2] == ["p/sub/a.png", "p/b.JPG"]


def test_doubtful_suffixes_go_by_content_and_the_rest_is_counted(caplog):
    Path("v").mkdir()
    for name, codec in (("a.ts", "libx264"), ("b.h264", "libx264"), ("c.vob", "mpeg2video"), ("d.asf", "wmv2")):
        encode_video(f"v/{name}", 2, codec=codec)
    Path("v/e.ts").write_bytes(Path("v/a.ts").read_bytes()[100:])  # a recording that starts within a packet
    for name in ("app.ts", "module.mts", "notes.txt"):
        Path("v", name).write_text("G" * 2000)
    with caplog.at_level(logging.INFO, "yolocl"):
        found = find_sources(["v"], pytest.fail, videos=True)
    assert [(source.relative.stem, source.is_video) for source in found] == [(stem, True) for stem in "abcde"]
    assert caplog.messages == ["left out 3 files that are no image or video (.ts, .mts, .txt)"]


@posix_only
def test_linked_folders_are_searched_once():
    shutil.copytree("p/sub", "elsewhere")
    links = {"p/far": "elsewhere", "p/far-again": "elsewhere", "p/again": "p/sub", "p/sub/loop": "p", "p/up": "."}
    for link, target in (links | {"elsewhere/back": "p", "elsewhere/self": "elsewhere", "p/results": "p/out"}).items():
        Path(link).symlink_to(Path(target).absolute())
    assert [relative for _, relative in find("p")[0]] == ["a.png", "b.JPG", "far/a.png", "sub/a.png"]
