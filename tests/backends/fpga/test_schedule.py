import pytest

from tests.support.cfg_text import read_layers
from tests.support.conformance import REPOSITORY
from tests.support.models import POOL, conv
from yolocl.backends.fpga.boards import find_board
from yolocl.backends.fpga.steps import GatherStep, HostStep
from yolocl.backends.fpga.sweep import DesignLimitError, checked_steps
from yolocl.formats.darknet.cfg import read_cfg

DESIGN = find_board("DE5-Net").design("int8")


@pytest.mark.parametrize(
    ("layers", "steps"),
    [
        (conv(16) + POOL, ["conv 3x3 + pool 2x2/2"]),
        (conv(16, 1) + "[upsample] stride=2", ["conv 1x1 + upsample"]),
        (conv(16) + conv(32) + "[route] layers=-1,-2", ["conv 3x3", "conv 3x3"]),
        (conv(5) + conv(5) + "[route] layers=-1,-2", ["conv 3x3", "conv 3x3", "gather"]),
        (conv(5) + conv(5) + "[shortcut] from=-2", ["conv 3x3", "conv 3x3", "shortcut"]),
        (conv(5) + "[shortcut] from=-1", ["conv 3x3", "copy", "shortcut"]),
        ("[maxpool] size=7 stride=1", ["pool 3x3"] * 3),
        (conv(4, activation="mish") + "[avgpool]", ["conv 3x3 + mish", "avgpool on the"]),
    ],
)
def test_steps(layers, steps, tmp_path):
    found = checked_steps(read_layers(tmp_path, layers).network, DESIGN)
    assert [step.label.rpartition(" ")[0] for step in found] == steps


@pytest.mark.parametrize(
    "name", ["yolov2-tiny", "yolov2", "yolov3-tiny", "yolov3", "yolov3-spp", "yolov4-tiny", "yolov4", "yolov7"]
)
def test_the_whole_of_a_stock_network_runs_on_the_device(name):
    steps = checked_steps(read_cfg(REPOSITORY / "cfg" / f"{name}.cfg").network, DESIGN)
    assert not any(isinstance(step, HostStep) for step in steps)
    assert sum(isinstance(step, GatherStep) for step in steps) == (name == "yolov2")  # its reorg


def test_only_a_pooled_map_has_a_limit_on_its_width(tmp_path):
    assert checked_steps(read_layers(tmp_path, conv(4), width=2000).network, DESIGN)
    with pytest.raises(DesignLimitError, match=r"Layer 0 needs a pool over rows of 2000 pixels.*max_width is 1024"):
        checked_steps(read_layers(tmp_path, conv(4) + POOL, width=2000).network, DESIGN)
