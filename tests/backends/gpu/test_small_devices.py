"""Kernels keep to the limits of small devices, and to their own."""

from dataclasses import replace

import pyopencl as cl
import pytest

from tests.support.devices import device_for, model_of
from tests.support.models import POOL, assert_as_reference, assert_same_boxes, case_of, conv, picture, yolo
from tests.support.tilings import SMALL_TILE, force
from yolocl.backends.gpu.backend import GpuBackend
from yolocl.backends.gpu.tiling import GemmTiling
from yolocl.errors import DeviceError
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.plan.planner import make_plan
from yolocl.plan.precision import FP32
from yolocl.plan.stages import Conv
from yolocl.runtime.context import Context
from yolocl.runtime.launch import Kernel, Launch
from yolocl.util.paths import data_folder

LAYERS = conv(16) + POOL + conv(16) + "[maxpool] size=3 stride=1" + yolo(3)


def backend_with(**limits):
    device = device_for("gpu")
    return GpuBackend(Context(replace(device, **limits), device.handle), FP32)


@pytest.fixture
def launches(monkeypatch):
    """Every launch that is made."""
    made, items = [], Launch.items
    device_for("gpu")
    monkeypatch.setattr(Launch, "items", lambda launch, images: made.append(launch) or items(launch, images))
    return made


def check_model(folder, backend):
    network, weights, x = case_of(folder, LAYERS)
    model = model_of(network, weights, backend)
    assert_as_reference(model, network, weights, x)
    found = [m.detect(picture(), 0.01, nms=0) for m in (model, model_of(network, weights, None))]
    assert len(found[0]) > 0
    assert_same_boxes(*found, 0.01)


@pytest.mark.parametrize(("group", "local_kib"), [(256, 32), (256, 16), (128, 16), (64, 16), (16, 1)])
def test_every_choice_fits_the_device(group, local_kib):
    backend = backend_with(largest_group=group, local_memory=local_kib << 10)
    network = read_cfg(data_folder("cfg") / "yolov4-tiny.cfg").network
    convs = [
        stage for stage in make_plan(network, {}, network.outputs, backend.target).stages if isinstance(stage, Conv)
    ]
    for stage in convs:
        tiles = {GemmTiling.of(choice).tile for choice in backend.choices(stage, 1)}
        assert tiles and all(tile.items <= group and tile.local_bytes <= local_kib << 10 for tile in tiles)
    assert backend.group_size <= group


@pytest.mark.parametrize(("group", "local_memory"), [(16, 16 << 10), (1, 1 << 10)])
def test_a_small_device(group, local_memory, launches, tmp_path):
    backend = backend_with(largest_group=group, local_memory=local_memory)
    check_model(tmp_path, backend)
    info, device = cl.kernel_work_group_info.LOCAL_MEM_SIZE, backend.context.device.handle
    assert max(launch.group_size[0] for launch in launches) <= group
    assert max(launch.kernel.handle.get_work_group_info(info, device) for launch in launches) <= local_memory


@pytest.mark.parametrize("method", ["split", "winograd"])
def test_a_kernels_own_limit(method, launches, monkeypatch, tmp_path):
    def largest_group(kernel, device):
        return device.largest_group if kernel.handle.function_name == "conv" else 16

    monkeypatch.setattr(Kernel, "largest_group", largest_group)
    backend = backend_with()
    used = force(backend, SMALL_TILE, method)
    check_model(tmp_path, backend)
    assert method in used
    assert {launch.group_size[0] for launch in launches if launch.kernel.handle.function_name != "conv"} == {16}


def test_a_tile_that_the_built_kernel_cannot_run_is_dropped(launches, monkeypatch, tmp_path):
    monkeypatch.setattr(Kernel, "largest_group", lambda kernel, device: 16)
    check_model(tmp_path, backend_with(largest_group=64, local_memory=SMALL_TILE.local_bytes))
    assert max(launch.group_size[0] for launch in launches) <= 16


@pytest.mark.parametrize(
    ("limit", "message"), [("memory", "at least 6 MiB, and .* has 2 MiB"), ("largest_buffer", "6 MiB in one piece")]
)
def test_a_model_too_big_says_what_it_needs(limit, message, monkeypatch, tmp_path):
    network, weights, x = case_of(tmp_path, conv(8), width=256, height=256)
    backend = backend_with(**{limit: 2 << 20})
    monkeypatch.setattr(cl, "Buffer", lambda *_, **__: pytest.fail("memory was allocated"))
    with pytest.raises(DeviceError, match=message):
        model_of(network, weights, backend, batch=2).forward(x)
