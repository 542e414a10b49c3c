import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from tests.support.cfg_text import read_layers
from tests.support.conformance import REPOSITORY, SHARED, needs_shared
from tests.support.models import conv
from yolocl.backends.fpga.boards import find_board
from yolocl.backends.fpga.estimate import estimate
from yolocl.cli.main import main
from yolocl.formats.darknet.cfg import read_cfg

BOARD = find_board("DE5-Net")
DESIGN = BOARD.design("int8", 16, 16)


def test_a_large_convolution_keeps_the_multipliers_busy(tmp_path):
    network = read_layers(tmp_path, conv(250), width=26, height=26, channels=250).network
    found = estimate(network, DESIGN, BOARD.chip)
    assert 1 < found.cycles / (26 * 26 * 9 * 16 * 16) < 1.05
    assert (found.steps[0].bound, found.fps) == ("conv", pytest.approx(198e6 / found.cycles))
    starved = estimate(network, DESIGN, replace(BOARD.chip, bandwidth_mb_s=100))
    assert starved.steps[0].bound == "memory" and starved.cycles > 5 * found.cycles


def test_a_connected_layer_waits_for_its_weights(tmp_path):
    layer = "[connected] output=64 activation=relu"
    network = read_layers(tmp_path, layer, width=1, height=1, channels=4096).network
    (cost,) = estimate(network, DESIGN, BOARD.chip).steps
    assert cost.bound == "weights" and cost.cycles > 4096 * 64 / 64


@needs_shared
@pytest.mark.parametrize("name", ["DE1-SoC", "DE5-Net", "DE5a-Net"])
def test_the_manual_quotes_the_estimator(name):
    board = find_board(name)
    networks = (read_cfg(SHARED / "networks" / f"{net}.cfg").network for net in ("alexnet", "vgg-16"))
    alexnet, vgg = (estimate(network, board.design("int8"), board.chip) for network in networks)
    row = f"| {name} | estimate | {alexnet.resources.dsps} | {alexnet.ms:.0f} | {vgg.ms:.0f} |"
    assert row in (REPOSITORY / "docs" / "fpga.md").read_text(encoding="utf-8")


OPENING_IN_THE_FIRST_RELEASE = (
    b'<svg xmlns="http://www.w3.org/2000/svg" class="yolocl" viewBox="0 0 760 480" font-family="sans-serif">\n'
)


def test_a_models_name_stays_text_in_the_plot(tmp_path, capsys):
    cfg = read_layers(tmp_path, "[maxpool]").path.rename(tmp_path / "$x$ & 猫.cfg")
    assert main(["info", "--cfg", str(cfg), "--board", "DE5-Net", "--plot", str(tmp_path / "a.svg")]) == 0
    assert "$x$ & 猫 on the DE5-Net" in "".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert capsys.readouterr().err == ""


def test_info_explores_and_plots(tmp_path, capsys):
    plot, log = tmp_path / "sizes.svg", tmp_path / "info.jsonl"
    command = ["info", "--board", "de1-soc", "--precision", "int8", "--explore", "--plot", str(plot)]
    assert main([*command, "--json", str(log)]) == 0
    assert "Nothing was synthesised" in capsys.readouterr().out
    board = json.loads(log.read_text())["board"]
    assert (board["name"], board["fits"], board["host_layers"]) == ("DE1-SoC", True, [])
    assert board["cycles"] == sum(step["cycles"] for step in board["steps"])
    explored = board["explored"]
    assert all(other["fits"] == (other["dsps"] <= 87 and other["ram_blocks"] <= 397) for other in explored)
    assert {other["fits"] for other in explored} == {True, False}
    dots = [len(ElementTree.parse(plot).findall(f".//*[@id='{kind}']//{{*}}use")) for kind in ("fits", "too-large")]
    assert dots == [sum(other["fits"] == fits for other in explored) for fits in (True, False)]

    drawn = plot.read_bytes()
    for earlier in (drawn, OPENING_IN_THE_FIRST_RELEASE):
        plot.write_bytes(earlier)
        assert (main(command), plot.read_bytes()) == (0, drawn)
    plot.write_text("<svg>mine</svg>")
    assert (main(command), plot.read_text()) == (1, "<svg>mine</svg>")


def test_info_names_the_layers_on_the_host(tmp_path, capsys):
    assert main(["info", "--cfg", str(read_layers(tmp_path, "[avgpool] [softmax]").path), "--board", "DE5-Net"]) == 0
    assert "host:    resizing, layer 0, layer 1" in capsys.readouterr().out
