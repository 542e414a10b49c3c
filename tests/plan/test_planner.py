"""Planning costs no more than the network is long."""

import sys

import pytest

from tests.support.cfg_text import read_layers
from tests.support.models import conv
from yolocl.plan.planner import make_plan
from yolocl.plan.target import Target


def all_live(count):
    """Every layer is read again at the end."""
    return conv(4, 1) * (count // 2) + "".join(f" [shortcut] from={i} activation=linear " for i in range(count // 2))


SHAPES = {
    "chain": lambda count: conv(4, 1) * count,
    "residual": lambda count: conv(4, 1) + (conv(4, 1) + "[shortcut] from=-2 activation=linear") * (count // 2),
    "nested routes": lambda count: conv(4, 1) + (conv(4, 1) + "[route] layers=-2,-1") * (count // 2),
    "all live": all_live,
}


def lines_run(action):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("shape", SHAPES)
def test_cost_is_linear(shape, tmp_path):
    def cost(count):
        network = read_layers(tmp_path, SHAPES[shape](count)).network
        return lines_run(lambda: make_plan(network, {}, network.outputs, Target(4)))

    assert cost(2000) < 11 * cost(200)
