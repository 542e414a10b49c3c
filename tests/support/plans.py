"""Plans for tests that need no device."""

from tests.support.cfg_text import read_layers
from yolocl.plan.planner import make_plan
from yolocl.plan.target import Target


def plan_of(folder, layers, wanted=None, vector=4, **input_shape):
    network = read_layers(folder, layers, **input_shape).network
    return make_plan(network, {}, network.outputs if wanted is None else wanted, Target(vector))


def kinds(plan):
    """Each stage's type, with what is fused into it, such as "conv +pool"."""
    fused = [[word for word in stage.label.split() if word.startswith("+")] for stage in plan.stages]
    return [" ".join([type(stage).__name__.lower(), *words]) for stage, words in zip(plan.stages, fused, strict=True)]
