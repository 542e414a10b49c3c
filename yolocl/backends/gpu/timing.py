"""Times the convolution's kernels on a GPU, within a fixed budget.

Compiling takes most of it, so the likeliest tiles come first. All are built before any is timed, and then take turns:
a GPU slows its clock while it waits for the compiler.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median
from time import monotonic

import numpy as np

from yolocl.backends.gpu.gemm import GemmBinder
from yolocl.backends.gpu.rates import LOADS, PassRates, Rates, TileRates
from yolocl.backends.gpu.tiling import VECTOR, GemmTile, GemmTiling, gemm_shape, plainest
from yolocl.engine import winograd
from yolocl.engine.steps import device_times
from yolocl.engine.workspace import Workspace
from yolocl.errors import DeviceError
from yolocl.graph.folding import Filters
from yolocl.graph.layers import Convolution, Shape, Window
from yolocl.graph.network import Network
from yolocl.plan.planner import make_plan
from yolocl.plan.precision import Precision
from yolocl.plan.stages import Conv
from yolocl.plan.target import Target
from yolocl.runtime.context import BuildError, Context
from yolocl.runtime.devices import Device
from yolocl.runtime.launch import GroupTooLarge, Launch
from yolocl.util.progress import ticking_bar

Bind = Callable[[Conv, GemmTiling, Workspace], GemmBinder]

SECONDS = 10
_MARGIN = 1  # of those seconds, for a tile that compiles more slowly than all before it
_ROUNDS = 5
_FEWEST_TILES = 4  # with fewer, the default rates choose better
_CHANNELS, _FILTERS, _WIDTH = 64, 128, 128  # of the layer on which tiles are timed, as 1x1 and as 3x3
_WIDE = 256  # channels and filters of the layer on which the other passes are timed
_SPLITS = 8
_SAME_WAVE = 1.35  # work-groups that take less than this times as long as one ran side by side
_BURST = 32

# Every few of them cover large, small and narrow layers.
_FIRST = (
    GemmTile(64, 64, 8, 4, 16),
    GemmTile(32, 64, 4, 4, 16),
    GemmTile(128, 32, 8, 4, 8),
    GemmTile(64, 128, 8, 8, 16),
    GemmTile(128, 64, 8, 8, 16),
    GemmTile(16, 64, 4, 4, 16),
    GemmTile(128, 16, 4, 4, 8),
    GemmTile(32, 32, 4, 4, 8),
)


def measure(device: Device, precision: Precision, tiles: list[GemmTile], bind: Bind) -> Rates:
    deadline = monotonic() + SECONDS - _MARGIN
    context = Context(device, device.handle)  # of its own, so that these programs stay out of bundles
    tiles = [tile for tile in tiles if tile.items >= 64] or tiles  # smaller groups are for when nothing else runs
    tiles = sorted(tiles, key=lambda tile: _FIRST.index(tile) if tile in _FIRST else len(_FIRST))
    with ticking_bar("Measuring", len(tiles) + 1, "step") as advance:
        timer = _Timer(context, precision, tiles, bind)
        slowest, timing, tried = 0.0, 0.0, 0  # the seconds that a tile has taken at most, and that timing all will
        for tile in timer.tiles:
            began = monotonic()
            if began + timing + slowest > deadline:
                break
            seconds, tried = timer.add(tile), tried + 1
            slowest, timing = max(slowest, monotonic() - began + seconds), timing + seconds
            advance(1)
        if len(timer.runs) < (_FEWEST_TILES if tried < len(timer.tiles) else 1):
            raise DeviceError(f"only {len(timer.runs)} of its tiles were ready within {SECONDS} s.")
        return timer.rates()


class _Timer:
    def __init__(self, context: Context, precision: Precision, tiles: list[GemmTile], bind: Bind) -> None:
        self.context, self.precision, self.bind = context, precision, bind
        self.runs: dict[GemmTile, list[Launch]] = {}  # at each of LOADS as 1x1, and then as 3x3
        while True:
            self.plain = plainest(tiles)
            try:
                self.units = self._count_units()
                break
            except GroupTooLarge:
                if not (tiles := [tile for tile in tiles if tile.items < self.plain.items]):
                    raise
        self.tiles = [self.plain, *(tile for tile in tiles if tile != self.plain)]
        most_pixels = max(tile.pixels * tile.filters for tile in tiles) // _FILTERS * LOADS[-1] * self.units
        self.conv, self.workspace = self._layer(_CHANNELS, _FILTERS, most_pixels)
        # Winograd's GEMMs give each unit about four work-groups.
        self.wide, wide_space = self._layer(_WIDE, _WIDE, 1024 * -(-self.units // 36))
        self.winograd = bind(self.wide, GemmTiling(self.plain, winograd=True), wide_space).launches()
        self.reduction = bind(self.wide, GemmTiling(self.plain, _SPLITS), wide_space).reduction()

    def add(self, tile: GemmTile) -> float:
        """Builds the tile, unless it does not suit the device. Returns the seconds that timing it will take."""
        pointwise = replace(self.conv, window=Window((1, 1)), filters=lambda: _zeros(_FILTERS, _CHANNELS, 1))
        try:
            binders = [self.bind(conv, GemmTiling(tile), self.workspace) for conv in (pointwise, self.conv)]
            if binders[0].spills(self.plain):
                return 0
            launches = [binder.launches()[0] for binder in binders]
        except (GroupTooLarge, BuildError):
            return 0
        self.runs[tile] = [_cut(launch, load * self.units) for launch in launches for load in LOADS]
        waits = []
        for _ in range(3):  # some drivers finish compiling at the first launch, and the host may wake late from any
            began = monotonic()
            self.runs[tile][len(LOADS)].enqueue(self.workspace.queue, 1).wait()
            waits.append(monotonic() - began)
        return min(waits) * sum(LOADS) * _ROUNDS

    def rates(self) -> Rates:
        first, gemms, last = self.winograd
        passes = [[self.reduction], [first, last]]
        runs = [[launch] for launches in self.runs.values() for launch in launches]
        *times, winograd_gemms, reducing, transforming = device_times(
            self.workspace, [*runs, [gemms], *passes], _ROUNDS
        )
        curves = np.reshape(times, (len(self.runs), 2, len(LOADS)))
        tiles = {tile: _tile_rates(*curve) for tile, curve in zip(self.runs, curves, strict=True)}
        gemm = gemm_shape(self.wide, True)
        reduction = self._pass_rates(passes[0], reducing, _SPLITS * self.wide.shape.size)
        transforms = self._pass_rates(passes[1], transforming, winograd.POSITIONS * gemm.pixels * 2 * _WIDE)
        rates = Rates(self.units, tiles, reduction, transforms, 1.0)
        predicted = rates.gemm_time(GemmTiling(self.plain, winograd=True), gemm, 1)
        return rates._replace(winograd_gemm=winograd_gemms / predicted)

    def _count_units(self) -> int:
        """The most work-groups, among the divisors of the reported number, that take about as long as one."""
        reported = max(self.context.compute_units, 1)
        conv, workspace = self._layer(_CHANNELS, _FILTERS, reported * self.plain.pixels)
        (launch,) = self.bind(conv, GemmTiling(self.plain), workspace).launches()
        counts = [count for count in range(1, reported + 1) if reported % count == 0]
        times = device_times(workspace, [[_cut(launch, count)] for count in counts], _ROUNDS)
        if times[0] <= 0:
            raise DeviceError("its driver does not time kernels.")
        return max(count for count, time in zip(counts, times, strict=True) if time < _SAME_WAVE * times[0])

    def _pass_rates(self, launches: Sequence[Launch], time: float, values: int) -> PassRates:
        """A launch costs the interval in a burst of them. That waits behind other work, as it would in a network."""
        queue, least = self.context.new_queue(timed=True), [_cut(launch, 1) for launch in launches]
        intervals = []
        for _ in range(3):
            for _ in range(2):
                self.runs[self.plain][-1].enqueue(queue, 1)
            events = [launch.enqueue(queue, 1) for _ in range(_BURST // len(least)) for launch in least]
            queue.finish()
            intervals.append((events[-1].profile.end - events[len(least) - 1].profile.end) / (len(events) - len(least)))
        (idle,) = device_times(self.workspace, [least], _ROUNDS)
        return PassRates(max(median(intervals), 0) * len(least) / 1e6, max(time - idle, time / 2) / values)

    def _layer(self, channels: int, filters: int, pixels: int) -> tuple[Conv, Workspace]:
        """A 3x3 convolution of at least so many pixels, and memory for it. All values are zero."""
        height, window = -(-pixels // _WIDTH), Window((3, 3), before=(1, 1))
        layer = Convolution(index=0, inputs=(-1,), shape=Shape(filters, height, _WIDTH), window=window)
        plan = make_plan(Network(Shape(channels, height, _WIDTH), (layer,)), {}, [0], Target(VECTOR))
        (conv,) = plan.stages
        assert isinstance(conv, Conv)
        conv.filters = lambda: _zeros(filters, channels, 3)
        return conv, Workspace(self.context, self.context.new_queue(), plan, 1, self.precision)


def _zeros(filters: int, channels: int, side: int) -> Filters:
    return Filters(np.zeros((filters, channels, side, side), np.float32), np.zeros(filters, np.float32))


def _cut(launch: Launch, groups: int) -> Launch:
    """Only its first work-groups."""
    return replace(launch, groups=(groups, 1)[: len(launch.group_size)])


def _tile_rates(pointwise: Sequence[float], windowed: Sequence[float]) -> TileRates:
    """From the times at two depths. Noise must not make more work look quicker than less."""
    short, long = np.maximum.accumulate(pointwise), np.maximum.accumulate(windowed)
    row = np.clip((long - short) / (8 * _CHANNELS), long / (36 * _CHANNELS), long / (9 * _CHANNELS))
    return TileRates(tuple(row.tolist()), tuple(np.maximum(long - 9 * _CHANNELS * row, 0).tolist()))
