"""Names, data and tree files."""

import pytest

from tests.support.cfg_text import cfg_text, read_layers
from yolocl.errors import ModelError, YoloclWarning
from yolocl.formats.darknet.data import read_data
from yolocl.formats.darknet.names import read_names
from yolocl.formats.darknet.tree import read_tree

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["traffic light", "\u72ac", 'a "b", c', "#1", "\u043a\u043e\u0442"]

FORMS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines at the end": lambda text: (text + "\n \n\t\n").encode(),
    "spaces around": lambda text: (" " + text.replace("\n", "\xa0\t\n ")).encode(),
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms(form, tmp_path):
    save = FORMS[form]
    names = write(tmp_path / "my \u72ac.names", save("\n".join(NAMES) + "\n"))
    assert read_names(names) == NAMES

    data = read_data(write(tmp_path / "my.data", save(f"classes\t= 5\n# note\nnames = {names.name}\neval=coco\n")))
    assert (data.classes, data.top, data.names, data.text("eval", "voc")) == (5, 1, names, "coco")

    tree = read_tree(write(tmp_path / "my.tree", save("animal -1\nsea lion\t0\n")))
    assert (tree.names, tree.parents) == (("animal", "sea lion"), (-1, 0))


def test_blank_line_between_names_counts(tmp_path):
    with pytest.warns(YoloclWarning, match="line 2: a blank line counts as a class"):
        assert read_names(write(tmp_path / "n", "cat\n\ndog\n")) == ["cat", "", "dog"]


def test_names_in_a_legacy_encoding_keep_their_places(tmp_path):
    with pytest.warns(YoloclWarning, match="line 2: .* save the file as UTF-8"):
        assert read_names(write(tmp_path / "n", b"chat\nv\xe9lo\nchien\n")) == ["chat", "v\ufffdlo", "chien"]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_names, " \n\n", "no class names"),
        (read_names, cfg_text("[conv]"), "is a cfg file"),
        (read_names, "classes = 2\nnames = obj.names\n", "is a .data file"),
        (read_names, "path: coco\nnc: 2\nnames: [cat, dog]\n", "is a YAML"),
        (read_names, "names:\n  0: cat\n  1: dog\n", "is a YAML"),
        (read_data, cfg_text("[conv]"), "is a cfg file"),
        (read_data, "cat\ndog\n", "no `key=value` line"),
        (read_data, "classes=0\n", "line 1: 'classes=0' must be"),
        (read_tree, "\n", "no classes"),
        (read_tree, "a -1\nb\n", "line 2: expected a name and its parent's index"),
        (read_tree, "a -1\nb 1\n", "line 2: parent 1 must be an earlier class"),
    ],
)
def test_mistakes(read, content, message, tmp_path):
    with pytest.raises(ModelError, match=f"wrong.*{message}"):
        read(write(tmp_path / "wrong", content))


@pytest.mark.parametrize(
    ("value", "place"),
    [
        ("data/obj.names", "work/data/obj.names"),
        ("data/obj.names", "project/cfg/data/obj.names"),
        ("data/obj.names", "project/data/obj.names"),
        ("data\\obj.names", "project/data/obj.names"),
        ("/content/drive/obj.names", "project/cfg/obj.names"),
        ("C:\\darknet\\obj.names", "project/cfg/obj.names"),
        ('"obj 2.names"  # mine', "project/cfg/obj 2.names"),
        ("obj .names", "project/cfg/obj.names"),
    ],
)
def test_data_finds_its_files(value, place, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    names = write(tmp_path / place, "cat\n")
    assert read_data(write(tmp_path / "project/cfg/obj.data", f"names = {value}\n")).names.samefile(names)


def test_data_prefers_the_working_directory_as_darknet_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    here, _ = write(tmp_path / "obj.names", "cat\n"), write(tmp_path / "cfg/obj.names", "dog\n")
    assert read_data(write(tmp_path / "cfg/obj.data", "labels=obj.names\n")).names.samefile(here)


def test_data_complains_of_a_missing_file_only_when_it_is_needed(tmp_path):
    data = read_data(write(tmp_path / "obj.data", "top=5\nvalid=absent.txt\n"))
    assert (data.classes, data.top, data.names) == (None, 5, None)
    with pytest.raises(ModelError, match=r"obj.data, line 2: the valid file 'absent.txt'"):
        data.file("valid")


def test_first_of_two_data_keys_wins(tmp_path):
    with pytest.warns(YoloclWarning, match="line 2: 'classes=3' is ignored"):
        assert read_data(write(tmp_path / "obj.data", "classes=2\nclasses=3\n")).classes == 2


def test_tree_of_a_cfg(tmp_path):
    layers = "[connected] output=2 [softmax] tree=data/pets.tree"
    with pytest.raises(ModelError, match=r"line 8: .* needs 'data/pets.tree'; put it beside the cfg"):
        read_layers(tmp_path, layers)
    write(tmp_path / "pets.tree", "pet -1\ncat 0\n")
    assert read_layers(tmp_path, layers).network.layers[1].tree.parents == (-1, 0)
    with pytest.raises(ModelError, match=r"has 3 classes, but 'data/pets.tree' has 2"):
        read_layers(tmp_path, layers.replace("=2", "=3"))
