"""The work that a profile counts, and the limit that follows from it."""

import pytest

from tests.support.blocks import SHORTCUT, inverted_residual
from tests.support.devices import backend_named, device_for
from tests.support.models import POOL, conv, write_model
from tests.support.plans import plan_of
from tests.support.tilings import frugal_backend
from yolocl.backends.cpu.winograd_variants import VARIANTS, WinogradVariant
from yolocl.backends.nvidia.backend import MmaBackend
from yolocl.cli.main import main
from yolocl.engine.interface import StepTime
from yolocl.plan.precision import FP16
from yolocl.runtime.context import context_for
from yolocl.tools.limits import Limits
from yolocl.tools.profiling import bound_of, work_of

SHAPE = {"channels": 16, "height": 13, "width": 13}
PAIRS = 16 * 32


def test_winograd_counts_the_products_that_it_makes(tmp_path):
    stages, cpu = plan_of(tmp_path, conv(32), **SHAPE).stages, backend_named("cpu")
    cpu.choose = lambda stage, batch: (VARIANTS.index(WinogradVariant("F3", 3, 1)), 0, 2)
    assert work_of(stages, cpu, 1) == ("Winograd F3", 23 * 23 * PAIRS, 4 * (25 * PAIRS + 169 * 48))
    gpu = frugal_backend("gpu", seed=2)
    assert work_of(stages, gpu, 3) == ("Winograd F4", 3 * 16 * 36 * PAIRS, 4 * (36 * PAIRS + 3 * 169 * 48))


def test_only_what_enters_or_leaves_a_step_is_traffic(tmp_path):
    backend = frugal_backend("gpu", "fp16")
    _, *block = plan_of(tmp_path, conv(16) + inverted_residual(32, 16) + SHORTCUT, **SHAPE).stages
    weights = 2 * PAIRS + 9 * 32
    assert work_of(block, backend, 2) == ("direct", 2 * 169 * weights, 2 * (weights + 2 * 169 * 32))
    pooled = plan_of(tmp_path, conv(8, 1) + POOL, channels=4, height=2, width=2).stages
    assert work_of(pooled, backend, 1) == ("direct", 4 * 32, 2 * (32 + 16 + 8))


@pytest.mark.parametrize(
    ("limits", "want"),
    [
        (Limits(0.5, 28, 1000, None), ("direct", 2.5, "memory", False)),
        (Limits(0.5, 1000, 4, None), ("direct", 2.5, "arithmetic", False)),
        (Limits(1, 112, 1000, None), ("direct", 1.5, "launch", True)),
    ],
)
def test_the_limit_is_a_launch_and_the_slower_of_arithmetic_and_memory(limits, want, tmp_path):
    stages = plan_of(tmp_path, conv(4, 1), channels=2, height=1, width=1).stages  # 8 products, 14 values
    assert bound_of(StepTime("", 10.0, 16, stages), frugal_backend("gpu"), 1, limits) == pytest.approx(want)


def test_only_tensor_core_stages_are_held_to_their_rate(tmp_path):
    backend, limits = MmaBackend(context_for(device_for("gpu")), FP16), Limits(0, 1e9, 1, 16)
    dense, grouped = plan_of(tmp_path, conv(64, 1) + conv(64, 1, more="groups=8"), vector=8, **SHAPE).stages
    bounds = [bound_of(StepTime("", 1.0, 0, [stage]), backend, 1, limits)[:2] for stage in (dense, grouped)]
    assert bounds == [("tensor cores", 169 * 64), ("direct", 169 * 512)]


def test_a_bundle_is_profiled_without_limits(tmp_path, capsys):
    model, bundle = ["--cfg", str(write_model(tmp_path)[0]), "--device", "cpu"], str(tmp_path / "bundle")
    assert main(["compile", *model, "--out", bundle]) == 0
    capsys.readouterr()
    assert main(["bench", *model, "--bundle", bundle, "--iterations", "1", "--profile"]) == 0
    out = capsys.readouterr().out
    assert "GFLOPS" in out and "Limits" not in out
