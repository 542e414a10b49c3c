"""Most of darknet.py's functions are C's, and scripts call them as loosely as ctypes allows."""

from __future__ import annotations

import ctypes
import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Returned = TypeVar("_Returned")

_POINTERS = {"data", "num"}  # parameters at which a ctypes object stands for its memory, and not for its value


def c_function(function: Callable[_Parameters, _Returned]) -> Callable[_Parameters, _Returned]:
    """Takes `c_int(3)` for 3 and `c_char_p(b"a")` for b"a", and ignores surplus arguments."""
    names = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> _Returned:
        values: Any = [arg if name in _POINTERS else _value(arg) for name, arg in zip(names, args, strict=False)]
        return function(*values, **kwargs)

    return call


def store_int(target: Any, value: int) -> None:
    """For a parameter of the type `int *`: a pointer, a `byref`, a `c_int` or None."""
    target = getattr(target, "_obj", target)
    if isinstance(target, ctypes.c_int):
        target.value = value
    elif target:
        target[0] = value


def c_array(ctype: Any, values: Collection[Any]) -> Any:
    return (ctype * len(values))(*values)


def _value(argument: Any) -> Any:
    is_text_buffer = isinstance(argument, ctypes.Array) and hasattr(argument, "value")
    return argument.value if is_text_buffer or isinstance(argument, ctypes._SimpleCData) else argument
