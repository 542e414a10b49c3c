"""Small networks for the GPU's kernels other than dense convolution, with the steps that each must become."""

import numpy as np
import pyopencl as cl

from tests.support.devices import model_of
from tests.support.models import assert_as_reference, case_of, conv


def depthwise(channels, size=3, activation="leaky", more=""):
    return conv(channels, size, activation, f"groups={channels} {more}")


def inverted_residual(channels, filters, size=3, activation="leaky", more=""):
    return conv(channels, 1, activation) + depthwise(channels, size, activation, more) + conv(filters, 1, "linear")


def excitation(channels, hidden):
    return "[avgpool]" + conv(hidden, 1, "swish") + conv(channels, 1, "logistic") + "[scale_channels] from=-4 "


SHORTCUT = "[shortcut] from=-4 activation=linear "

# The input's channels, the layers, and for each step the number of its stages and its kernels.
CASES = {
    "depthwise": (
        6,
        depthwise(6, 3, "mish") + depthwise(6, 5, "relu", "stride_x=2") + depthwise(6, 3, "swish", "dilation=2"),
        ["1 depthwise"] * 3,
    ),
    "separable": (5, depthwise(5, 5, "logistic") + conv(7, 1, "mish"), ["2 separable"]),
    "inverted residuals": (
        5,
        inverted_residual(10, 6, more="stride=2") + inverted_residual(17, 6, activation="swish") + SHORTCUT,
        ["3 separable"] * 2,
    ),
    "excitations": (
        70,
        depthwise(70, 3, "swish", "stride=2") + excitation(70, 5) + excitation(70, 9),
        ["5 depthwise excite", "4 depthwise excite"],
    ),
    "activated sum": (
        6,
        depthwise(6) + "[route] layers=0,0 [shortcut] from=0 activation=leaky",
        ["1 depthwise", "1 copy", "1 copy", "2 add"],
    ),
    "large pools": (
        6,
        "[maxpool] size=7 stride=4 [upsample] stride=4 [local_avgpool] size=8 stride=6 [upsample] stride=3 [avgpool]",
        ["1 large_pool", "1 copy", "1 large_pool", "1 copy", "1 large_pool"],
    ),
    "softmax": (7, "[softmax] groups=7 [softmax] temperature=0.5", ["1 softmax"] * 2),
}


def steps_of(engine):
    def names(step):
        return " ".join(launch.kernel.handle.function_name for launch in step.launches)

    return [f"{len(step.stages)} {names(step)}" for step in engine.steps]


def check(folder, layers, backend, wanted=None, **input_shape):
    """A full batch and a partial one, in an arena of NaN. Returns the steps."""
    network, weights, x = case_of(folder, layers, batch=3, **input_shape)
    with model_of(network, weights, backend, batch=2) as model:
        workspace = model.runner.engine(wanted).workspace
        cl.enqueue_fill_buffer(workspace.queue, workspace.arena, np.uint8(0xFF), 0, workspace.arena.size).wait()
        assert_as_reference(model, network, weights, x, wanted)
        return steps_of(model.runner.engine(wanted))


def check_case(folder, name, backend, **size):
    channels, layers, steps = CASES[name]
    assert check(folder, layers, backend, channels=channels, **size) == steps
