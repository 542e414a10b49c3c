"""The flags that a command accepts and then ignores, always or beside other flags. Giving one draws a warning."""

from __future__ import annotations

import itertools
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from yolocl.errors import YoloclWarning


class _Rule(NamedTuple):
    commands: str
    flags: str
    reason: str
    applies: Callable[[Namespace], object] = lambda arguments: True


def _on_the_reference(arguments: Namespace) -> bool:
    from yolocl.runtime.choice import requested_device  # it loads OpenCL

    return {name.strip() for name in (requested_device(arguments.device) or "").split(",")} == {"reference"}


def _detect_ignores_out(arguments: Namespace) -> bool:
    writes = not arguments.no_save or arguments.txt or arguments.crops or (arguments.resume and not arguments.dataset)
    return not writes and not _is_searched(arguments.out, arguments.sources)


def _eval_ignores_out(arguments: Namespace) -> bool:
    return arguments.no_save and not _is_searched(arguments.out, [str(arguments.dataset)])


def _webcam_writes_no_file(arguments: Namespace) -> bool:
    logs = any(target and target != "-" and "://" not in target for target in (arguments.json, arguments.events))
    return not logs and not any(camera.record for camera in (arguments, *arguments.named.values()))


def _is_searched(out: Path, sources: Sequence[str]) -> bool:
    """Whether a folder or glob among the sources may hold --out, which the search then leaves out."""
    holders = (Path(*itertools.takewhile(lambda part: "*" not in part, Path(source).parts)) for source in sources)
    return out.is_dir() and any(out.absolute().is_relative_to(holder.absolute()) for holder in holders)


_RULES = (
    _Rule("export info", "--device --backend --threads --bundle", "this command uses no device"),
    _Rule("export info tune compile", "--resize", "this command resizes no image"),
    _Rule("verify", "--resize", "it is always Darknet's resizing that is verified"),
    _Rule("bench compile info quantize tune verify", "--names --data", "this command names no class"),
    _Rule("export", "--batch", "the ONNX model takes any batch size"),
    _Rule("export", "--calibration", "the ONNX model is in fp32"),
    _Rule(
        "classify detect eval serve webcam", "--threads", "the reference leaves its threads to NumPy", _on_the_reference
    ),
    _Rule("detect", "--format", "it is that of a --dataset", lambda a: not a.dataset),
    _Rule("detect eval serve webcam", "--nms-kind", "--nms 0 turns NMS off", lambda a: a.nms == 0),
    _Rule("detect", "--out", "--no-save saves nothing", _detect_ignores_out),
    _Rule("detect", "--blur --no-labels --clips --audio", "--no-save saves no copies", lambda a: a.no_save),
    _Rule("detect", "--events", "only --line and --zone make events", lambda a: not (a.line or a.zone)),
    _Rule("webcam", "--api-key", "there is no --serve", lambda a: a.serve is None),
    _Rule("webcam", "--segment", "nothing is recorded or logged to a file", _webcam_writes_no_file),
    _Rule("eval", "--out", "--no-save saves nothing", _eval_ignores_out),
    _Rule("webcam", "--out", "snapshots need the window, which --serve replaces", lambda a: a.serve is not None),
    _Rule(
        "webcam",
        "--batch",
        "without --tile, a batch is one frame of each camera",
        lambda a: not a.tile and a.batch != max(len(a.cameras) + len(a.named), 1),
    ),
    _Rule("compile", "--batch --threads --calibration", "a board's circuit does not depend on it", lambda a: a.board),
    _Rule("compile", "--size", "no model is named", lambda a: a.board and not (a.model or a.cfg or a.weights)),
    _Rule("compile", "--weights", "only the cfg is checked against a board", lambda a: a.board and (a.model or a.cfg)),
    _Rule("download", "--model", "--all takes every model", lambda a: a.all),
    _Rule("darknet", "-i -nogpu", "--device chooses the device", lambda a: "device" in a),
    _Rule("darknet", "-c", "a video is named", lambda a: a.words[:2] == ["detector", "demo"] and len(a.words) > 5),
)


def warn_of_ignored_flags(command: str, words: Sequence[str], arguments: Namespace) -> None:
    """`words` are what was typed, since `arguments` cannot tell a flag that was given its default."""
    given = {word.partition("=")[0] for word in itertools.takewhile(lambda word: word != "--", words)}
    for rule in _RULES:
        flags = [flag for flag in rule.flags.split() if flag in given]
        if flags and command in rule.commands.split() and rule.applies(arguments):
            subject = f"{flags[0]} has" if len(flags) == 1 else f"{', '.join(flags[:-1])} and {flags[-1]} have"
            warnings.warn(f"{subject} no effect: {rule.reason}", YoloclWarning, stacklevel=2)
