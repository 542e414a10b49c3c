"""Routes become offsets, and reused memory never holds two live tensors."""

import numpy as np
import pytest

from tests.support.models import conv
from tests.support.plans import kinds, plan_of
from tests.support.random_graphs import write_random_cfg
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.plan.planner import make_plan
from yolocl.plan.stages import Copy, Depthwise
from yolocl.plan.target import Target
from yolocl.util.paths import data_folder

TARGETS = {
    "4": Target(4),
    "16, with a wider pitch": Target(16, lambda span: span + 16 * (span % 32 == 0), lambda conv: True),
}
STOCK = sorted(path.stem for path in data_folder("cfg").glob("*.cfg"))


def stock_plan(name, target):
    network = read_cfg(data_folder("cfg") / f"{name}.cfg").network
    return network, make_plan(network, {}, network.outputs, target)


def elements(tensor):
    return tensor.offset + np.arange(tensor.shape.pixels)[:, None] * tensor.pitch + np.arange(tensor.span)


def names(tensor, roots):
    """A number for each of its channels, which all views of that channel share."""
    span, first = tensor.span, 0
    while tensor.parent:
        tensor, first = tensor.parent, first + tensor.first
    return (roots.setdefault(tensor, len(roots) + 1) << 20) + first + np.arange(span)


def check_by_running(plan):
    """Writes each channel's name into an arena. Every read must find the name that it expects."""
    arena, roots = np.zeros(plan.image_stride, np.int64), {}
    arena[elements(plan.input)] = names(plan.input, roots)
    read_before = just_read = []
    for stage in plan.stages:
        for tensor in stage.writes:
            assert not (arena[elements(tensor)] == names(tensor, roots)).any(), f"{stage.label} writes twice"
            arena[elements(tensor)] = names(tensor, roots)
        for tensor in [*read_before, *stage.reads, *stage.writes]:
            assert (arena[elements(tensor)] == names(tensor, roots)).all(), stage.label
        read_before = stage.reads + (just_read if isinstance(stage, Depthwise) else [])
        just_read = stage.reads
    for tensor in (plan.input, *plan.outputs.values()):
        assert (arena[elements(tensor)] == names(tensor, roots)).all()


@pytest.mark.parametrize("target", TARGETS)
def test_live_tensors_never_overlap(target, tmp_path):
    for seed in range(60):
        network = read_cfg(write_random_cfg(seed, tmp_path, steps=14, heads=False)).network
        for wanted in (network.outputs, range(seed % 3, len(network.layers), 3)):
            plan = make_plan(network, {}, wanted, TARGETS[target])
            check_by_running(plan)
            whole = [tensor for stage in plan.stages if not isinstance(stage, Copy) for tensor in stage.writes]
            assert all(n % TARGETS[target].vector == 0 for t in whole for n in (t.offset, t.pitch, t.span))


def test_the_check_notices_an_overlap(tmp_path):
    plan = plan_of(tmp_path, conv(8) * 3)
    plan.stages[1].output.offset = plan.stages[0].output.offset + 4
    with pytest.raises(AssertionError):
        check_by_running(plan)


def test_a_route_is_a_pair_of_offsets(tmp_path):
    plan = plan_of(tmp_path, conv(8) + conv(5) + "[route] layers=0,1")
    first, second = (stage.output for stage in plan.stages)
    whole = plan.outputs[2]
    assert [(part.offset - whole.offset, part.pitch) for part in (first, second)] == [(0, 16), (8, 16)]


@pytest.mark.parametrize(
    ("layers", "copies"),
    [
        (conv(8) + "[route] layers=0 groups=2 group_id=1", 0),
        (conv(8) + conv(8) + "[route] layers=1,0" + conv(8) + "[route] layers=2,3", 0),
        (conv(6) + "[route] layers=0 groups=2 group_id=1", 1),
        (conv(5) + conv(8) + "[route] layers=0,1", 2),
        (conv(8) + "[route] layers=0,0", 1),
    ],
    ids=["half", "nested", "unaligned half", "unaligned parts", "one part twice"],
)
def test_only_what_cannot_be_an_offset_is_copied(layers, copies, tmp_path):
    plan = plan_of(tmp_path, layers)
    assert kinds(plan).count("copy") == copies
    check_by_running(plan)


@pytest.mark.parametrize("vector", [4, 8, 16])
@pytest.mark.parametrize("name", STOCK)
def test_stock_networks_need_no_copies(name, vector):
    _, plan = stock_plan(name, Target(vector))
    assert [stage.label for stage in plan.stages if isinstance(stage, Copy)] == []


def test_memory_is_reused(tmp_path):
    assert plan_of(tmp_path, conv(8) * 50).image_stride == plan_of(tmp_path, conv(8) * 5).image_stride
    network, plan = stock_plan("yolov4", Target(4))
    assert plan.image_stride < sum(layer.shape.size for layer in network.layers) / 5
