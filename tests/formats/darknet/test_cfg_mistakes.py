"""A wrong cfg gets a short error with the file, the line, the cause and the way out."""

import time
import tracemalloc

import pytest

from tests.support.cfg_text import cfg_text, read_layers, read_text
from tests.support.conformance import REPOSITORY
from yolocl.errors import InputError, ModelError
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.util import limits


def refusal(read, *arguments, **options):
    with pytest.raises(ModelError) as caught:
        read(*arguments, **options)
    message = str(caught.value)
    assert ".cfg" in message
    assert message.count("\n") <= 1
    return message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "is empty"),
        ("# nothing\n\n", "is empty"),
        ("[convolutional]\nfilters=1\n", "line 1: no [net] section"),
        ("person\ncar\n", "line 1: a Darknet cfg starts with [net], but this starts with 'person'"),
        ("[net]\nwidth=8\nheight=8\nchannels=3\n", "no layers"),
        ("[net]\nwidth=8\nchannels=3\n[conv]\n", "line 1: [net] needs height"),
        ("[net]\nwidth=8\nheight=8\nchannels=0\n[conv]\n", "line 4: 'channels=0' must be"),
        (cfg_text("[conv]").encode() + b"filters\xa0=3", "line 6: 'filters\ufffd=3' has a byte that is not UTF-8"),
    ],
)
def test_wrong_outline(text, expected, tmp_path):
    assert expected in refusal(read_text, tmp_path, text)


@pytest.mark.filterwarnings("ignore::yolocl.errors.YoloclWarning")
@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ("[conv] [net]", "line 6: a second [net]"),
        ("[convolution]", "line 5: unknown section '[convolution]'; did you mean [convolutional]?"),
        ("[conv", "line 5: '[conv' is not a section's name"),
        ("[conv] maxpool]", "line 6: 'maxpool]' lacks its opening bracket"),
        ("[conv] filters=0", "line 6: 'filters=0' must be a whole number of at least 1"),
        ("[conv] filters=many", "line 6: 'filters=many' must be"),
        ("[conv] stride=0", "line 6: 'stride=0' must be"),
        ("[conv] filters=4 groups=2", "line 7: layer 0 [convolutional] has groups=2, which must divide its 3 inputs"),
        ("[conv] size=3 dilation=2", "line 7: layer 0 [convolutional] is dilated"),
        ("[conv] size=13", "gets 16x12x3, which is too small"),
        ("[conv] [conv] share_index=0", "line 7: layer 1 cannot share the weights of layer 0"),
        ("[conv] share_index=0", "layer 0 cannot share"),
        ("[local] size=5 pad=1", "line 7: layer 0 [local] counts pad in pixels"),
        ("[maxpool] size=2 padding=4", "line 7: layer 0 [maxpool] has so much padding"),
        ("[maxpool] maxpool_depth=1 out_channels=4", "more out_channels than its 3"),
        ("[conv] [route]", "line 6: layer 1 [route] needs `layers=`"),
        ("[route] layers=-1", "layers=-1, which is not an earlier layer; it is the first"),
        ("[conv] [route] layers=1", "line 7: layer 1 [route] has layers=1, which is not an earlier layer"),
        ("[conv] [shortcut] from=-2", "from=-2, which is not an earlier layer"),
        ("[conv] filters=3 [route] layers=0 groups=2", "cannot cut the 3 channels of layer 0 in 2 groups"),
        ("[conv] filters=4 [route] layers=0 groups=2 group_id=2", "group_id must be from 0 to 1"),
        ("[conv] [conv] stride=2 [route] layers=0,1", "No size near 16x12 cures that"),
        ("[conv] [conv] size=3 [shortcut] from=0", "neither size is a whole multiple of the other"),
        ("[conv] [shortcut] from=0 weights_type=per_channel", "needs weights_normalization"),
        ("[conv] [shortcut] from=0 weights_type=each", "use none, per_feature or per_channel"),
        ("[conv] filters=2 [conv] [sam] from=0", "needs an input of 16x12x2 to scale layer 0, but gets 16x12x1"),
        ("[conv] [conv] [scale_channels] from=0", "needs an input of 1x1x1"),
        ("[upsample] stride=0", "stride of 0"),
        ("[upsample] stride=-8", "multiples of 8"),
        ("[reorg] stride=2", "3 channels must be a multiple of 4"),
        ("[crop] crop_width=17 crop_height=2", "cannot cut 17x2 out of 16x12x3"),
        ("[softmax] groups=7", "in 7 equal groups"),
        ("[softmax] temperature=0", "temperature above 0"),
        ("[conv] filters=6 [yolo] classes=1 mask=1 anchors=1,1", "line 9: layer 1 [yolo] has anchor 1 in its mask"),
        ("[conv] filters=6 [yolo] classes=1 beta_nms=-1", "beta_nms of at least 0"),
        ("[conn] output=6 [detection] side=1", "needs coords=4"),
    ],
)
def test_wrong_layer(layers, expected, tmp_path):
    assert expected in refusal(read_layers, tmp_path, layers)


@pytest.mark.parametrize(
    ("layers", "remedy"),
    [
        ("[conv] filters=255 [yolo] classes=2 num=6 mask=0,1,2", "set filters=21 on line 6, or classes=80 here"),
        ("[conv] filters=125 [region] classes=1 num=5", "set filters=30 on line 6, or classes=20 here"),
        ("[conv] filters=31 [Gaussian_yolo] classes=2 num=3", "set filters=33 on line 6"),
        ("[conn] output=1470 [detection] classes=1 num=2 coords=4", "set output=539 on line 6"),
        ("[max] stride=2 [yolo] classes=1", "put a layer with filters=6 before it"),
    ],
)
def test_classes_changed_but_not_filters(layers, remedy, tmp_path):
    message = refusal(read_layers, tmp_path, layers)
    assert "line 8: layer 1" in message
    assert message.endswith(remedy)


@pytest.mark.parametrize("name", ["rnn", "gru", "lstm", "crnn", "conv_lstm"])
def test_recurrent_layers_are_refused_even_without_an_image_size(name, tmp_path):
    assert f"line 3: [{name}] is a recurrent layer" in refusal(read_text, tmp_path, f"[net]\ninputs=256\n[{name}]\n")


@pytest.mark.parametrize(
    "layers",
    [
        "[conv] coordconv=1",
        "[conv] size=3 pad=1 xnor=1 dilation=2",
        "[maxpool] maxpool_zero_nonmax=1",
        "[maxpool] maxpool_depth=1 antialiasing=1",
        "[conv] [shortcut] from=0 alpha=0.5",
        "[conv] [shortcut] from=0 beta=2",
        "[reorg] flatten=1",
        "[softmax] spatial=1",
        "[conv] filters=6 [region] classes=1 background=1",
        "[conv] filters=6 [region] classes=1 classfix=-1",
        "[conv] filters=7 [region] classes=1 coords=5",
        "[lrn]",
        "[implicit]",
    ],
)
def test_what_would_change_the_result_is_never_ignored(layers, tmp_path):
    assert "not implemented" in refusal(read_layers, tmp_path, layers)


@pytest.mark.parametrize("section", ["implicit_add", "implicit_mul", "shift_channels", "control_channels", "dwt"])
def test_sections_of_pytorch_code_do_not_send_the_user_to_darknet(section, tmp_path):
    message = refusal(read_layers, tmp_path, f"[conv] [{section}] filters=6").rpartition("line 6: ")[2]
    assert message.startswith(f"[{section}] layers are not implemented; only PyTorch") and "Darknet" not in message


@pytest.mark.parametrize(("section", "author"), [("implicit", "AlexeyAB"), ("deconv", "pjreddie")])
def test_other_unsupported_sections_name_the_darknet_that_has_them(section, author, tmp_path):
    assert f"{author}'s Darknet" in refusal(read_layers, tmp_path, f"[{section}]")


def test_unimplemented_keys_may_have_their_harmless_values(tmp_path):
    assert len(read_layers(tmp_path, "[conv] coordconv=0 [shortcut] from=0 alpha=1 beta=1.0").network.layers) == 2


@pytest.mark.parametrize(
    ("name", "size", "nearest"),
    [
        ("yolov4-tiny", (400, 400), "384x384 and 416x416"),
        ("yolov3", (640, 360), "640x352 and 640x384"),
        ("yolov2", (430, 416), "416x416 and 448x416"),
        ("unet", (100, 8), "112x16"),
    ],
)
def test_size_that_breaks_a_route_names_the_nearest_that_work(name, size, nearest):
    path = REPOSITORY / "cfg" / f"{name}.cfg"
    assert refusal(read_cfg, path, size).endswith(f" {nearest}.")
    for advised in nearest.split(" and "):
        read_cfg(path, tuple(map(int, advised.split("x"))))


def test_size_far_from_any_that_works_points_back_to_the_cfg(tmp_path):
    text = cfg_text("[crop] crop_width=500 crop_height=500", width=512, height=512)
    assert "the cfg's own size, 512x512, works" in refusal(read_text, tmp_path, text, size=(32, 32))


@pytest.mark.parametrize("size", [(0, 32), (32, -1), (32.5, 32), (32,), (limits.MAX_SIDE + 1, 32)])
def test_impossible_size(size, tmp_path):
    with pytest.raises(InputError, match="give a width and a height"):
        read_text(tmp_path, cfg_text("[conv]"), size)


PAST_LIMITS = {
    "bytes": cfg_text("[conv]") + "#" * limits.MAX_CFG_BYTES,
    "lines": cfg_text("[conv]") + "x\n" * limits.MAX_CFG_LINES,
    "layers": cfg_text("[conv] " * (limits.MAX_LAYERS + 1)),
    "side": cfg_text("[conv]", width=10**6),
    "input": cfg_text("[conv]", width=limits.MAX_SIDE, height=limits.MAX_SIDE),
    "filters": cfg_text("[conv] filters=2000000000"),
    "window": cfg_text("[maxpool] size=100000"),
    "dilated window": cfg_text("[conv] size=101 pad=1 dilation=100"),
    "tensor": cfg_text("[upsample] " * 40),
    "channels": cfg_text("[conv] " + "[route] layers=-1,-1 " * 40, width=1, height=1),
    "inputs": cfg_text("[conv] [route] layers=" + "0," * 100_000),
    "weights of a layer": cfg_text("[conn] output=1000000", width=1000, height=1000),
    "weights in all": cfg_text("[conv] filters=4096 size=3 pad=1 " * 10),
}


@pytest.mark.parametrize("limit", PAST_LIMITS)
def test_past_a_limit_comes_a_quick_refusal_without_allocation(limit, tmp_path):
    start = time.process_time()
    assert "limit of" in refusal(read_text, tmp_path, PAST_LIMITS[limit])
    assert time.process_time() - start < 2
    tracemalloc.start()
    try:
        refusal(read_text, tmp_path, PAST_LIMITS[limit])
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_search_for_a_size_gives_up_on_a_huge_cfg(tmp_path):
    layers = "[conv] " + f"[shortcut] from={'0,' * 200} " * 1300 + "[max] stride=2 [upsample] [route] layers=-1,0"
    assert refusal(read_layers, tmp_path, layers, width=33).endswith("most networks need multiples of 32.")


def test_cost_is_linear_in_the_layers(tmp_path):
    def seconds(blocks):
        start = time.process_time()
        cfg = read_layers(tmp_path, "[conv] filters=4 " + "[conv] filters=4 [shortcut] from=0 " * blocks)
        assert len(cfg.network.layers) == 2 * blocks + 1
        return time.process_time() - start

    small, large = (min(seconds(blocks) for _ in range(2)) for blocks in (1000, 4000))
    assert small < 1
    assert large < 8 * small + 0.1  # a quadratic cost would give 16
