"""A driver's threads do not survive a fork. The child gets an error, and never hangs."""

import os

import pytest

from tests.support.models import write_model
from tests.support.processes import run_python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")

PRELUDE = """
import gc, os, signal, sys, warnings
import yolocl
from tests.support.models import picture

warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads


def in_child(action):
    sys.stdout.flush()
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0, "the child hung or failed"
        return
    signal.alarm(20)
    try:
        action()
        print("done")
    except yolocl.YoloclError as error:
        print(error)
    sys.exit()  # frees whatever is left


def load():
    return yolocl.load(*sys.argv[1:])
"""


def test_every_use_in_a_child_is_an_error(tmp_path):
    code = """
model = load()
count = len(model.detect(picture()))
stream = model.detect_stream([picture()] * 9)
next(stream)
for action in (lambda: model.detect(picture()), lambda: next(stream), load):
    in_child(action)
assert len(model.detect(picture())) == count and len(list(stream)) == 8
"""
    lines = run_python(PRELUDE + code, *write_model(tmp_path)).splitlines()
    assert len(lines) == 3
    assert all("forked" in line and "spawn" in line for line in lines), lines


def test_a_child_cannot_go_on_with_a_stream_that_has_threads(tmp_path):
    code = """
stream = load().detect_stream([picture()] * 40)
next(stream)
in_child(lambda: next(stream))
assert len(list(stream)) == 39
"""
    assert "cannot go on with its parent's stream" in run_python(PRELUDE + code, *write_model(tmp_path))


def test_a_child_can_drop_a_model_whose_work_is_under_way(tmp_path):
    code = """
import pyopencl as cl

model = load()
stream = model.detect_stream(iter([picture()] * 9))  # read in this thread, one batch ahead
next(stream)
queue = model._runner.engine().queue
gate = cl.UserEvent(queue.context)
cl.enqueue_barrier(queue, [gate])
next(stream)  # sends a batch, which waits at the gate
del queue


def drop():
    global model, stream
    model.close()
    del model, stream
    gc.collect()


try:
    in_child(drop)
    with model._runner._lock:  # as if another thread were in a call
        in_child(drop)
finally:
    gate.set_status(cl.command_execution_status.COMPLETE)
assert len(list(stream)) == 7
"""
    assert run_python(PRELUDE + code, *write_model(tmp_path)).split() == ["done", "done"]


def test_a_child_can_load_if_the_parent_only_imported(tmp_path):
    code = "yolocl.load\nin_child(lambda: load().detect(picture()))"
    assert run_python(PRELUDE + code, *write_model(tmp_path)) == "done"
