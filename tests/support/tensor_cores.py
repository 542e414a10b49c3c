"""The nvidia backends: on a GPU that has tensor cores, or with their instructions emulated under Oclgrind."""

import pytest

from tests.support.blocks import depthwise, excitation, inverted_residual
from tests.support.devices import backend_named, device_for, model_of
from tests.support.models import POOL, assert_as_reference, assert_same_boxes, case_of, conv, picture, yolo
from tests.support.videos import yuv_noise
from yolocl.backends.nvidia.backend import MmaBackend, TuringBackend
from yolocl.backends.nvidia.families import Wgmma
from yolocl.backends.nvidia.stage_table import TensorCoreTiling
from yolocl.plan.precision import FP16
from yolocl.runtime.context import context_for
from yolocl.runtime.devices import list_devices

NVIDIA_BACKENDS = ["nvidia", "nvidia-mma", "nvidia-turing"]
SHORTCUT = "[shortcut] from=-2 activation=linear"

# Layers that can load patches: with each kind of output, without padding, and with half a step of channels.
PATCH_LAYERS = conv(24) + conv(24, 3, "mish") + SHORTCUT + POOL + conv(70) + "[upsample] stride=2"
PATCH_LAYERS += " [convolutional] filters=40 size=3 activation=linear" + conv(8, 1)
PATCH_TILES = [tile for tile in Wgmma.tiles if tile[1] < 256]

# Every kind of guest, among convolutions.
GUESTS = " ".join(
    [
        conv(16, 1) + "[maxpool] size=2 stride=1",
        inverted_residual(20, 16) + "[shortcut] from=-4 activation=leaky",
        depthwise(16, 5, "swish") + excitation(16, 5) + excitation(16, 3),
        "[reorg] stride=2" + depthwise(64, 3, "mish") + "[upsample] stride=2",
        "[sam] from=-1 [shortcut] from=0 activation=leaky" + conv(8, 1),
    ]
)


def half_backend(name):
    if name in NVIDIA_BACKENDS and device_for(name).compute_capability < 75:
        pytest.skip("there is no NVIDIA GPU with tensor cores")
    return backend_named(name, "fp16")


def force_tile(backend, tile, split, patches=False):
    """Uses the tile wherever it can run, with the most splits or none. Returns the tilings that get used."""
    used, usual = set(), backend.choose

    def choose(stage, batch):
        fitting = [choice for choice in backend.choices(stage, batch) if len(choice) == 3 + patches]
        fitting = [choice for choice in fitting if choice[:2] == tile]
        if not fitting:
            return usual(stage, batch)
        choice = max(fitting) if split else min(fitting)
        used.add(TensorCoreTiling(*choice))
        return choice

    backend.choose = choose
    return used


def check_patches(folder, backend, tile, split, **size):
    network, weights, x = case_of(folder, PATCH_LAYERS, batch=4, channels=16, **size)
    used = force_tile(backend, tile, split, patches=True)
    with model_of(network, weights, backend, batch=3) as model:
        assert_as_reference(model, network, weights, x)
    assert {(tiling[:2], tiling.patches) for tiling in used} == {(tile, 1)}
    assert any(tiling.splits > 1 for tiling in used) == split


def check_guests(folder, backend, layers, **size):
    """A full batch and a partial one, each in one launch."""
    network, weights, x = case_of(folder, layers, batch=3, channels=8, **size)
    with model_of(network, weights, backend, batch=2) as model:
        assert len(model.runner.engine().steps) == 1
        assert_as_reference(model, network, weights, x)


def emulated_backend(kind=MmaBackend):
    (device,) = list_devices()
    return kind(context_for(device), FP16)


def emulated_tile(folder, pixels, filters, split, family="ampere"):
    """Two images and then one, which also takes the schedule through both of its turns."""
    dilation = 2 if split == "split" else 1
    layers = conv(8, 3, "mish", f"dilation={dilation}") + SHORTCUT.replace("-2", "0")
    layers += conv(40, 1) + POOL + "[upsample] stride=2"
    network, weights, x = case_of(folder, conv(8, 1) + layers, batch=3, width=4, height=6, channels=8)
    backend = emulated_backend(TuringBackend if family == "turing" else MmaBackend)
    used = force_tile(backend, (int(pixels), int(filters)), split == "split")
    assert_as_reference(model_of(network, weights, backend, batch=2), network, weights, x)
    assert max(tiling.splits for tiling in used) == (2 if split == "split" else 1)


def emulated_guests(folder):
    check_guests(folder, emulated_backend(), GUESTS, width=2, height=2)


def emulated_stem(folder):
    network, weights, x = case_of(folder, conv(12, more="stride=2") + POOL + yolo(1), width=8, height=7)
    model = model_of(network, weights, emulated_backend())
    assert_as_reference(model, network, weights, x)
    for image in (picture(), yuv_noise(9, 6)):
        got, want = (one.detect(image, 0.001, 0, letterbox=True) for one in (model, model_of(network, weights, None)))
        assert len(want)
        assert_same_boxes(got, want, 0.001, 5e-3)
