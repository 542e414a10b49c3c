"""Pictures in the workers' memory reach a card from where they lie."""

import mmap
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

from tests.support.devices import device_for
from yolocl.errors import YoloclWarning
from yolocl.pipeline.processes import Place, _Slot
from yolocl.runtime import pins as module
from yolocl.runtime.context import Context
from yolocl.runtime.pins import Pins
from yolocl.runtime.transfer import Staging

SLOT = 1 << 16
TABLE = np.arange(20, dtype=np.uint8)


def card():
    device = device_for("gpu")
    return Context(replace(device, shares_host_memory=False), device.handle)


@pytest.fixture
def context():
    return card()


@pytest.fixture
def pinned(context, monkeypatch):
    """The sizes that have been pinned. Only NVIDIA's driver really does that."""
    sizes, pin = [], module.pin_memory if Pins.if_possible(context) else lambda *_: context.allocate(1)
    monkeypatch.setattr(module, "pin_memory", lambda *arguments: sizes.append(arguments[2]) or pin(*arguments))
    return sizes


@pytest.fixture
def pins(context):
    memory, pins = mmap.mmap(-1, 2 * SLOT), Pins(context)

    def pictures(*sizes):
        slots = [np.asarray(_Slot(memory, Place(n * SLOT, (size,)), [], pins)) for n, size in enumerate(sizes)]
        for pixels in slots:
            pixels[...] = np.random.default_rng().integers(0, 256, len(pixels))
        return slots

    pins.pictures = pictures
    yield pins
    pins.release()


def assert_arrives(context, pieces, staging=None):
    staging = staging or Staging(context, context.new_queue())
    staging.send(pieces)
    got = np.empty(staging.buffer.size, np.uint8)
    cl.enqueue_copy(context.new_queue(), got, staging.buffer, wait_for=staging.arrival)
    for piece, start in zip(pieces, Staging.offsets(map(len, pieces)), strict=False):
        np.testing.assert_array_equal(got[start:][: len(piece)], piece)


def test_memory_is_pinned_once_and_again_for_a_larger_picture(context, pins, pinned):
    staging = Staging(context, context.new_queue())
    for sizes in [(5001, 9000), (5001, 70), (5002, 9000)]:
        assert_arrives(context, [TABLE, *pins.pictures(*sizes)], staging)
    assert pinned == [5001, 9000, 5002]
    assert len(staging._pinned) < 100


def test_a_batch_with_another_picture_is_copied(context, pins, pinned):
    staging = Staging(context, context.new_queue())
    assert_arrives(context, [TABLE, *pins.pictures(5000)], staging)
    assert_arrives(context, [TABLE, *pins.pictures(100, 100), np.full(300, 7, np.uint8)], staging)
    assert pinned == [5000]


def test_nothing_is_pinned_for_another_device_or_once_released(context, pins, pinned):
    assert_arrives(card(), [TABLE, *pins.pictures(100)])
    pins.release()
    assert_arrives(context, [TABLE, *pins.pictures(100)])
    assert not pinned


def test_a_refusal_gives_one_warning_and_copies(context, pins, monkeypatch):
    monkeypatch.setattr(module, "pin_memory", lambda *_: None)
    with pytest.warns(YoloclWarning, match="cannot pin more") as caught:
        for _ in range(2):
            assert_arrives(context, [TABLE, *pins.pictures(100, 200)])
    assert len(caught) == 1
