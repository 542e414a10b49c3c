import sys

import numpy as np
import pytest
from comparison import report
from comparison.darknet_peer import darknet_ms
from comparison.int8 import table_line
from comparison.jobs import JobRow, steady_rate
from comparison.measuring import FP32, Row

from tests.support.blocks import excitation
from tests.support.models import case_of, conv
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.graph import reference
from yolocl.graph.folding import fold
from yolocl.util.paths import data_folder

ROWS = [
    Row("cpu", "Two cores", "small", 416, 1, {FP32: 10.0, "ONNX Runtime": 30.0, "OpenVINO": 20.0}),
    Row("cpu", "Two cores", "large", 320, 1, {FP32: 8.0, "ONNX Runtime": 4.0, "OpenVINO": 6.0, "Darknet": 99.0}),
]


def test_the_ratio_is_against_the_faster_peer():
    lines = report.tables(ROWS).splitlines()
    assert {"| small, 416 | 1 | 2.00x |", "| large, 320 | 1 | 0.50x |", "| large, 320 | 1 | 8 | 4 | 6 | 99 |"} < set(
        lines
    )


def test_times_of_over_a_second_have_no_exponent():
    row = Row("cpu", "Two cores", "slow", 416, 1, {FP32: 0.12345, "ONNX Runtime": 999.7, "OpenVINO": 4321.4})
    assert "| slow, 416 | 1 | 0.123 | 1000 | 4321 |" in report.tables([row]).splitlines()


def test_only_the_marked_part_of_the_page_changes(tmp_path):
    pytest.importorskip("matplotlib")
    page = tmp_path / "performance.md"
    page.write_text("before\n<!-- compare cpu -->\nstale\n<!-- end of compare cpu -->\nafter\n")
    report.write_report(ROWS, page)
    text = page.read_text()
    assert text.startswith("before\n") and text.endswith("after\n") and "2.00x" in text and "stale" not in text
    assert (tmp_path / "performance-cpu.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for Darknet is a shell script")
def test_darknet_is_timed_by_what_it_prints(tmp_path):
    program = tmp_path / "darknet"
    program.write_text(
        '#!/bin/sh\n[ "$(wc -c < model.weights)" -eq 1384268 ] || exit 1\n'
        'n=0; while read -r path; do n=$((n + 1)); echo "$path: Predicted in $n.0 milli-seconds."; done\n'
    )
    program.chmod(0o755)
    cfg = data_folder("cfg") / "yolo-fastest-1.1.cfg"
    assert darknet_ms(program, cfg, read_cfg(cfg).network, tmp_path / "a.jpg") == 7.5  # the first two are warm-up


def test_a_jobs_rate_leaves_out_its_start_but_not_its_exit():
    results = [5 + number / 10 for number in range(1, 101)]
    assert steady_rate([0, *results, 15]) == pytest.approx(10)
    assert steady_rate([0, *results, 24]) == pytest.approx(5)


def test_a_jobs_share_is_of_the_hosts_limit():
    table = report.job_table([JobRow("jobs", "A card", "folder", 4000, 1500.0, 2000.0, 3.24)])
    assert "| folder | 4,000 | 1,500 | 2,000 | 0.75 | 3.2 s |" in table.splitlines()


def test_the_pytorch_peer_computes_the_network(tmp_path):
    torch = pytest.importorskip("torch")
    from comparison.torch_peer import Darknet

    layers = conv(6, 3, "relu") + excitation(6, 2) + conv(8, 1, "mish") + "[shortcut] from=0 activation=leaky"
    layers += conv(4) + "[shortcut] from=-2 [maxpool] size=2 stride=1 [route] layers=-1,0 [upsample] stride=2"
    network, weights, x = case_of(tmp_path, layers)
    peer = Darknet(network).requires_grad_(False)
    for index, parameters in weights.items():
        kernel, bias = fold(parameters.kernel, parameters)
        peer.steps[index][0].load_state_dict({"weight": torch.tensor(kernel), "bias": torch.tensor(bias)})
    np.testing.assert_allclose(
        peer(torch.tensor(x))[0], reference.run(network, weights, x, network.outputs)[0], atol=1e-5
    )


def test_int8_is_held_against_float32_and_the_faster_peer():
    line = table_line("amx", "small", {"amx": 2, "fp32": 8, "fp16": 6, "slow": 5, "fast": 3}, ["slow", "fast"])
    assert line.startswith("| amx | small | 4.00x | 1.50x | 0.75 | amx 2.00, fp32 8.00")
