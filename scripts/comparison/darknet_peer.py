"""Darknet itself, by the times that `detector test` prints: from a float input on the host to outputs there."""

from __future__ import annotations

import re
import statistics
import struct
import subprocess
import tempfile
from pathlib import Path

from yolocl.graph.network import Network
from yolocl.graph.random_weights import random_weights

_WARM_UP, _CALLS = 2, 10


def darknet_ms(program: Path, cfg: Path, network: Network, picture: Path) -> float:
    """The median at batch 1, with random weights."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_model(folder, cfg, network)
        command = [str(program.resolve()), "detector", "test", "model.data", "model.cfg", "model.weights", "-dont_show"]
        pictures = f"{picture.resolve()}\n" * (_WARM_UP + _CALLS)
        done = subprocess.run(command, input=pictures, cwd=folder, capture_output=True, text=True, check=False)
    times = [float(ms) for ms in re.findall(r"Predicted in ([\d.]+) milli-seconds", done.stdout)]
    if len(times) != _WARM_UP + _CALLS:
        raise SystemExit(f"{program} did not time {cfg.name}:\n{done.stderr[-500:]}")
    return statistics.median(times[_WARM_UP:])


def _write_model(folder: Path, cfg: Path, network: Network) -> None:
    _, height, width = network.input_shape
    # Of two equal keys, Darknet takes the first.
    sized = f"[net]\nbatch=1\nsubdivisions=1\nwidth={width}\nheight={height}"
    (folder / "model.cfg").write_text(cfg.read_text(encoding="utf-8").replace("[net]", sized, 1), encoding="utf-8")
    classes = network.heads[-1].classes
    (folder / "model.names").write_text("".join(f"{index}\n" for index in range(classes)))
    (folder / "model.data").write_text(f"classes={classes}\nnames=model.names\n")
    with (folder / "model.weights").open("wb") as file:
        file.write(struct.pack("<3iQ", 0, 2, 0, 0))
        for _, parameters in sorted(random_weights(network).items()):
            for block in (parameters.bias, *(parameters.norm or ()), parameters.kernel):
                file.write(block.astype("<f4").tobytes())
