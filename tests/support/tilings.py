"""Forces the gpu backend's settings. Each tile shape is a compilation, so most tests keep to one."""

import random

from tests.support.devices import backend_named
from yolocl.backends.gpu.tiling import TILE_SPEEDS, GemmTiling

SMALL_TILE = min((tile for tile in TILE_SPEEDS if tile.items >= 64), key=lambda tile: tile.local_bytes)
METHODS = ("direct", "split", "winograd")


def method_of(choice):
    tiling = GemmTiling.of(choice)
    return "winograd" if tiling.winograd else "split" if tiling.splits > 1 else "direct"


def force(backend, tile, method, seed=0):
    """Uses `method` for every stage that allows it, with any number of splits. Returns the methods that get used."""
    rng, used = random.Random(seed), set()

    def choose(conv, batch):
        choices = [choice for choice in backend.choices(conv, batch) if GemmTiling.of(choice).tile == tile]
        fitting = {name: [choice for choice in choices if method_of(choice) == name] for name in METHODS}
        choice = rng.choice(fitting[method] or fitting["direct"])
        used.add(method_of(choice))
        return choice

    backend.choose = choose
    return used


def frugal_backend(name, precision="fp32", seed=0):
    """The named backend. `gpu` has a single tile shape, and the seed picks its method."""
    backend = backend_named(name, precision)
    if name == "gpu":
        force(backend, SMALL_TILE, METHODS[seed % len(METHODS)], seed)
    return backend
