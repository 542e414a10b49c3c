"""Works around a leak in pyopencl.

For every kernel object, pyopencl generates a Python module that yolocl never calls. Each takes a millisecond, stays in
`linecache` for ever, and makes the next one slower to name. Equal kernels can share one.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from pyopencl import invoker

_GENERATOR = "_generate_enqueue_and_set_args_module"


@cache
def share_invokers() -> None:
    generate = getattr(invoker, _GENERATOR, None)
    if generate is None:  # another version of pyopencl, which only costs the time and the memory again
        return
    remembered = cache(generate)

    def shared(*key: Any, **options: Any) -> Any:
        plain = not options and all(isinstance(part, str | int | None) for part in key)
        return remembered(*key) if plain else generate(*key, **options)

    setattr(invoker, _GENERATOR, shared)
