"""The portable int8 kernels give the integer reference's bits. Without a GPU, few tiles are compiled."""

import os

import numpy as np
import pytest

from tests.support.devices import backend_named, device_for
from tests.support.int8 import assembly_of, check
from tests.support.models import POOL, case_of, conv
from tests.support.random_graphs import random_case
from yolocl.backends.gpu.int8 import backend as int8_backend
from yolocl.backends.gpu.int8 import dot
from yolocl.backends.gpu.int8.convolution import TILES, Int8Tile
from yolocl.errors import YoloclWarning
from yolocl.quantization.scales import Calibration, Quantization
from yolocl.runtime.context import context_for
from yolocl.runtime.sources import program_text

EVERYTHING = os.environ.get("YOLOCL_TEST_INT8") == "all"
SMALL = Int8Tile(32, 32, 4)
UPSAMPLE = " [upsample] stride=2 "


@pytest.fixture
def with_tile(monkeypatch):
    def backend(tile=SMALL):
        monkeypatch.setattr(int8_backend, "rank_tiles", lambda *_: [tile])
        return backend_named("gpu", "int8")

    return backend


def only_with_time():
    if not EVERYTHING and device_for("gpu").kind != "gpu":
        pytest.skip("there is no GPU")


@pytest.mark.parametrize("tile", TILES, ids=lambda tile: f"{tile.pixels}x{tile.filters}")
def test_each_tile_with_aligned_channels(tile, with_tile, tmp_path):
    if tile != Int8Tile(128, 64, 8):
        only_with_time()
    layers = (
        conv(144, 3, "mish", "stride=2") + conv(144, 1) + "[shortcut] from=-2" + POOL + conv(32, 3, more="groups=1")
    )
    check(
        with_tile(tile),
        *case_of(tmp_path, layers + conv(64, 1, more="groups=2") + UPSAMPLE, 3, channels=16, height=12, width=20),
    )


@pytest.mark.parametrize(
    "layers",
    [
        conv(21, 5, "swish", "stride=3") + conv(9, 3, "relu", "dilation=2") + conv(6, 1, more="groups=3"),
        conv(7) + conv(7, 3, "mish", "groups=7") + POOL + conv(7, 3, more="groups=7") + "[shortcut] from=-2" + UPSAMPLE,
        conv(5) + conv(3, more="stride=2") + "[shortcut] from=-2 [shortcut] from=-1,-2 [maxpool] size=3 stride=1",
        conv(5)
        + conv(7)
        + "[route] layers=-1,-2 [reorg] stride=2 [route] layers=-1 groups=8 group_id=1 [upsample] stride=3",
    ],
    ids=["windows", "depthwise", "shortcuts", "moves"],
)
def test_unaligned_channels(layers, with_tile, tmp_path):
    check(with_tile(), *case_of(tmp_path, layers, 2, height=8, width=12))


def test_the_first_version_and_tables_by_channel(with_tile, tmp_path):
    network, weights, x = case_of(tmp_path, conv(70, 1, "mish"))
    ranges = {"input": np.ones(3, np.float32), "0": np.linspace(1, 2, 70, dtype=np.float32)}
    for version in (1, 2):
        calibration = Calibration(ranges | {"0 sums": ranges["0"]}, version)
        check(with_tile(), network, weights, x, Quantization(network, weights, calibration))


def test_the_input_rounds_as_numpy_divides(with_tile, tmp_path):
    network, weights, _ = case_of(tmp_path, "[maxpool] size=1 stride=1", channels=64, height=3, width=260)
    ranges = np.random.default_rng(0).uniform(0.1, 9, 64).astype(np.float32)
    ties = np.outer(ranges / np.float32(127), np.arange(-130, 130, dtype=np.float32) + np.float32(0.5))
    x = np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)], axis=1)[None]
    x[0, :3, 0, 0] = np.nan, np.inf, -np.inf
    for backend in (with_tile(), backend_named("cpu", "int8")):
        check(backend, network, weights, x, Quantization(network, weights, Calibration({"input": ranges}, 2)))


@pytest.mark.parametrize("seed", range(8))
def test_random_graph(seed, with_tile, tmp_path):
    only_with_time()
    check(with_tile(), *random_case(seed, tmp_path, 2), float_layers=range(2 * (seed % 2), 4 * (seed % 2)))


def test_a_dot_product_that_fails_is_left_out(monkeypatch):
    context = context_for(device_for("gpu"))
    assert [dot.fault_of(context, each) for each in (dot.PLAIN, dot.working_dot(context))] == [None, None]
    lacking = "ARM" if context.device.compute_capability else "DP4A"
    monkeypatch.setattr(dot, "candidates", lambda _: [dot.Dot(lacking)])
    with pytest.warns(YoloclWarning, match=f"{lacking} is left out"):
        assert dot.working_dot.__wrapped__(context) == dot.PLAIN


@pytest.mark.parametrize(
    ("macro", "target", "instruction"),
    [
        ("DP4A", "--target=nvptx64-nvidia-nvcl -march=sm_61 -Dasm=__asm__", "dp4a.s32.s32"),
        ("SDOT4", "--target=amdgcn-amd-amdhsa -mcpu=gfx906 -nogpulib", "v_dot4_i32_i8"),
        ("SUDOT4", "--target=amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib", "v_dot4_i32_iu8"),
        ("KHRONOS", "--target=spir64 -emit-llvm -cl-std=CL3.0", "dot_4x8packed_ss_int"),
        (
            "ARM",
            "--target=spir64 -emit-llvm -Dcl_arm_integer_dot_product_int8 -cl-no-stdinc -include opencl-c.h",
            "arm_dot",
        ),
    ],
)
def test_each_dot_product_compiles_to_its_instruction(macro, target, instruction):
    assert instruction in assembly_of(program_text("gpu/int8/probe.cl", {"DOT": macro}), target)
