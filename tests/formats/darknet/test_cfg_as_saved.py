"""cfg files as people save and edit them are read as meant, or as Darknet reads them."""

import pytest

from tests.support.cfg_text import cfg_text, read_layers, read_text
from yolocl.errors import YoloclWarning
from yolocl.formats.darknet.sections import MAX_WARNINGS

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = cfg_text("""
    [convolutional] filters=16 size=3 pad=1 activation=leaky
    [convolutional] filters=7 activation=linear
    [route] layers=-1,-2
    [convolutional] filters=12 activation=linear
    [yolo] classes=1 num=3 mask=1,2 anchors=1,2,3,4,5,6
""")

SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "converted twice": CLEAN.replace("\n", "\r\r\n").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "tabs and spaces": CLEAN.replace("=", "\t= ").replace("\n", " \n\t").encode(),
    "no final newline": CLEAN.rstrip().encode(),
    "dos end mark": CLEAN.encode() + b"\x1a",
    "cp1252 comment": ("# r\xe9seau\n" + CLEAN.replace("size=3", "size=3 # \xe9t\xe9")).encode("cp1252"),
    "gbk comment": ("; \u7f51\u7edc\n" + CLEAN).encode("gbk"),
    "unicode line separator in a comment": ("# a\u2028b\x85c\x0cd\n" + CLEAN).encode(),
    "comma ends a list": CLEAN.replace("-2", "-2,")
    .replace("mask=1,2", "mask=1,2, # two")
    .replace("5,6", "5,6,")
    .encode(),
    "whole number with a point": CLEAN.replace("size=3", "size=3.0").encode(),
    "training keys": (CLEAN.replace("[net]", "[net]\nbatch=64\nmomentum=.9") + "jitter=.3\nrandom=1\n").encode(),
    "a key repeated with its value": CLEAN.replace("size=3", "size=3\nsize=3").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_form_is_read_silently_as_the_clean_file(form, tmp_path):
    assert read_text(tmp_path, SAVED[form]).network == read_text(tmp_path, CLEAN).network


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("[route]", "[Route]", r"line 13: '\[Route\]' is read as \[route\]"),
        ("[net]", "[NET]", r"line 1: .* read as \[net\]"),
        ("[route]", "[route] # join", r"line 13: .* is read as \[route\]"),
        ("filters=16", "Filters=16", "line 6: 'Filters=16' is read as filters"),
        ("filters=16", "filters\xa0=\u202f16\u200b", "line 6: no-break spaces"),
        ("leaky", "leaky\xa0", "line 9: no-break spaces"),
        ("-1,-2", "\u22121,\u20132", "line 14: .* typographic dashes"),
        ("filters=16", "filters=16\nfilters=32", "line 7: 'filters=32' is ignored.*'filters=16' on line 6"),
        ("filters=16", "Filters=32\nfilters=16", "line 6: 'Filters=32' means nothing"),
        ("size=3", "size=\nsize=3", "line 7: 'size=' has no value"),
        ("size=3", "size=3px", "line 7: .*'3px' is read as 3"),
        ("size=3", "size=3.9", "line 7: .*'3.9' is read as 3"),
        ("size=3", "size=3\nstride 2", "line 8: 'stride 2' is not `key=value`"),
        ("size=3", "size=3\nstrides=2", "line 8: 'strides=2' means nothing .* did you mean stride"),
        ("size=3", "size=3\nbatch_normalize=true", "line 8: .*'true' is read as 0"),
        ("[net]", "[net]\nletterbox=1", "line 2: .*did you mean letter_box"),
        ("num=3", "num=3\nscale_x_y=1,05", "'1,05' is read as 1"),
        ("num=3", "num=3\nnms_kind=DIoU", "unknown nms_kind 'DIoU' is read as default"),
        ("num=3", "num=3\nnms_kind=diounms # note", "is read as default.*hank-ai's .* write nms_kind=diounms"),
        ("num=3", "num=2", "num=2 is read as 3"),
        ("-1,-2", "-1,-2 # was -1, 0", "line 14: the comment is ignored"),
        ("-1,-2", "-1,-2;0", "line 14: .*'-2;0' is read as -2"),
    ],
)
def test_slip_with_one_meaning_gives_the_clean_network_and_one_warning(old, new, warning, tmp_path):
    with pytest.warns(YoloclWarning, match=f"model.cfg, .*{warning}") as caught:
        network = read_text(tmp_path, CLEAN.replace(old, new)).network
    assert len(caught) == 1
    assert network == read_text(tmp_path, CLEAN).network


@pytest.mark.parametrize(
    ("value", "slip"),
    [
        ("leaky # note", "hank-ai's Darknet strips the comment and reads leaky: write activation=leaky,"),
        ("mish#", "hank-ai's .* reads mish: write activation=mish,"),
        ("leaky ; note", "it; write activation=leaky, with the comment on a line of its own"),
        ("Leaky", "write leaky, in lower case"),
        ("leeky", "did you mean leaky"),
        ("silu", "PyTorch code and OpenCV run silu as swish.*write activation=swish"),
        ("SiLU # note", "write activation=swish"),
        ("xyzzy", "write relu"),
    ],
)
def test_unknown_activation_is_relu_as_darknet_trained_it(value, slip, tmp_path):
    with pytest.warns(YoloclWarning, match=f"line 9: unknown activation .* runs as relu.*{slip}"):
        network = read_text(tmp_path, CLEAN.replace("leaky", value)).network
    assert network.layers[0].activation == "relu"


def test_missing_anchors_are_a_half_as_in_darknet(tmp_path):
    with pytest.warns(YoloclWarning, match="needs 6 numbers in anchors, but has 5"):
        network = read_text(tmp_path, CLEAN.replace("5,6", "5")).network
    assert network.heads[0].anchors == ((3, 4), (5, 0.5))


def test_warnings_about_one_file_are_few(tmp_path):
    with pytest.warns(YoloclWarning) as caught:
        read_layers(tmp_path, "[Conv] " * 100)
    assert len(caught) == MAX_WARNINGS
    assert "further warnings" in str(caught[-1].message)


def test_letter_box_and_a_size_that_is_not_square(tmp_path):
    cfg = read_text(tmp_path, CLEAN.replace("[net]", "[net]\nletter_box=1"), size=(40, 24))
    assert cfg.network.letterbox
    assert cfg.network.input_shape == (3, 24, 40)
    assert cfg.written_size == (16, 12)


def test_xnor_overrides_groups_and_bin_output_the_activation(tmp_path):
    network = read_layers(tmp_path, "[conv] filters=3 groups=3 xnor=1 bin_output=1 [conv] bin_output=1 cbn=1").network
    first, second = network.layers
    assert (first.groups, first.activation, first.batch_norm) == (1, "linear", False)
    assert (second.activation, second.batch_norm) == ("logistic", True)
