"""What is fused into a convolution, and what must not be."""

import pytest

from tests.support.models import POOL, conv
from tests.support.plans import kinds, plan_of

ADD, DOUBLE = " [shortcut] from=0 activation=linear ", " [upsample] stride=2 "

PATTERNS = {
    "batch norm and activation": (conv(8, activation="mish", more="batch_normalize=1"), ["conv"]),
    "a rare activation": (conv(8, activation="elu"), ["conv", "copy"]),
    "pool": (conv(8) + POOL, ["conv +pool"]),
    "pool after dropout": (conv(8) + "[dropout]" + POOL, ["conv +pool"]),
    "two pools": (conv(8) + POOL + POOL, ["conv +pool", "reduce"]),
    "pool of an odd size": (conv(8, more="stride=4") + POOL, ["conv", "reduce"]),
    "pool at stride 1": (conv(8) + "[maxpool] size=2 stride=1", ["conv", "reduce"]),
    "mean pool": (conv(8) + "[local_avgpool] size=2 stride=2", ["conv", "reduce"]),
    "pool of a route": (conv(8) + conv(4) + "[route] layers=0,1" + POOL, ["conv +pool", "conv +pool"]),
    "pool of a repeated part": (conv(8) + "[route] layers=0,0" + POOL, ["conv", "copy", "reduce"]),
    "upsample": (conv(8) + DOUBLE, ["conv +upsample"]),
    "scaled upsample": (conv(8) + DOUBLE + "scale=2", ["conv", "copy"]),
    "upsample by 3": (conv(8) + "[upsample] stride=3", ["conv", "copy"]),
    "shortcut": (conv(8) + conv(8) + ADD, ["conv", "conv +add"]),
    "shortcut and pool": (conv(8) + conv(8) + ADD + POOL, ["conv", "conv +add +pool"]),
    "shortcut from itself": (conv(8) + ADD, ["conv", "add"]),
    "shortcut of other channels": (conv(4) + conv(8) + ADD, ["conv", "conv", "add"]),
    "shortcut whose operand is read again": (conv(8) + conv(8) + ADD + "[route] layers=1,2", ["conv", "conv", "add"]),
    "a dead branch": (conv(8) + conv(8) + "[route] layers=0" + conv(4), ["conv", "conv"]),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_stages(name, tmp_path):
    layers, want = PATTERNS[name]
    assert kinds(plan_of(tmp_path, layers)) == want


def test_a_value_before_a_pool_is_only_written_if_it_is_wanted(tmp_path):
    assert plan_of(tmp_path, conv(8) + POOL).stages[0].output is None
    plan = plan_of(tmp_path, conv(8) + POOL, wanted=[0, 1])
    assert plan.stages[0].writes == [plan.outputs[0], plan.outputs[1]]


def test_a_wanted_layer_is_not_fused_away(tmp_path):
    assert kinds(plan_of(tmp_path, conv(8) + conv(8) + ADD, wanted=[1, 2])) == ["conv", "conv", "add"]


def test_layers_after_the_wanted_one_are_left_out(tmp_path):
    assert kinds(plan_of(tmp_path, conv(8) * 5, wanted=[1])) == ["conv", "conv"]
