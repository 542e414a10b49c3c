"""The one list of activations that a convolution can apply in its epilogue. Others become stages of their own.

Each family of kernels finds a `function` by its name in its own source, so one that lacks it gives an error.
"""

from __future__ import annotations

from typing import NamedTuple


class FusedActivation(NamedTuple):
    """function(max(x, slope * x))"""

    function: str = "linear"
    slope: float = 1.0


FUSED_ACTIVATIONS = {
    "linear": FusedActivation(),
    "leaky": FusedActivation(slope=0.1),
    "relie": FusedActivation(slope=0.01),
    "relu": FusedActivation(slope=0.0),
    "mish": FusedActivation("mish"),
    "swish": FusedActivation("swish"),
    "logistic": FusedActivation("logistic"),
}

# Those that are only a slope, which is all that the FPGA and int8 can apply without a table.
SLOPES = {name: fused.slope for name, fused in FUSED_ACTIVATIONS.items() if fused.function == "linear"}
