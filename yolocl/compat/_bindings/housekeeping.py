"""Calls that manage libdarknet's memory, state and log. yolocl has none of those, so most have no effect."""

from __future__ import annotations

from importlib import import_module

from yolocl.compat._bindings.c_calls import c_function


@c_function
def free_image(image: object) -> None:
    """Has no effect: Python frees what nothing refers to."""


@c_function
def free_detections(dets: object, n: int) -> None:
    """Has no effect."""


@c_function
def free_batch_detections(pairs: object, n: int) -> None:
    """Has no effect."""


@c_function
def free_ptrs(pointers: object, n: int) -> None:
    """Has no effect."""


@c_function
def init_cpu() -> None:
    """Has no effect: a network is ready once it is loaded."""


@c_function
def reset_rnn(net: object) -> None:
    """Has no effect: no network that loads has a state."""


@c_function
def set_verbose(flag: object) -> None:
    """Has no effect: there is no log."""


@c_function
def set_output_stream(filename: object) -> None:
    """Has no effect: there is no log."""


def version_short() -> bytes:
    """yolocl's."""
    return str(import_module("yolocl").__version__).encode()


def version_string() -> bytes:
    return b"yolocl " + version_short()


def show_version_info() -> None:
    print(version_string().decode())
