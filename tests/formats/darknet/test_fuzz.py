"""Damaged files give a result that runs, or a short ModelError, and never anything else.

Set YOLOCL_FUZZ_ROUNDS for a longer search.
"""

import contextlib
import os
import random

import numpy as np
import pytest

from tests.support.cfg_text import read_layers, weights_bytes
from tests.support.conformance import LAYERS
from tests.support.random_graphs import write_random_cfg
from yolocl.errors import ModelError
from yolocl.formats.darknet.cfg import read_cfg
from yolocl.formats.darknet.data import read_data
from yolocl.formats.darknet.names import read_names
from yolocl.formats.darknet.tree import read_tree
from yolocl.formats.darknet.vocabulary import SECTIONS
from yolocl.formats.darknet.weights import read_weights, weights_size
from yolocl.graph import reference
from yolocl.graph.cost import flops, parameter_count
from yolocl.graph.decode import decode
from yolocl.graph.random_weights import random_weights

pytestmark = pytest.mark.filterwarnings("error", "ignore::yolocl.errors.YoloclWarning")

ROUNDS = int(os.environ.get("YOLOCL_FUZZ_ROUNDS", "500"))
VALUES = [*map(str, range(-3, 9)), "", "x", "1e30", "1e-40", "nan", "9" * 5000, "-0", ",", "0,0", "255", "\u0663", "."]
SPLINTERS = [
    b"\0",
    b"\r",
    b"\n",
    b"=",
    b"[",
    b"]",
    b"#",
    b",",
    b"-",
    b"\xff\xfe",
    b"\xef\xbb\xbf",
    b"\xc2\xa0",
    b"\xd8",
]


@contextlib.contextmanager
def only_short_refusals(path):
    try:
        yield
    except ModelError as error:
        message = str(error)
        assert str(path.parent) in message
        assert message.count("\n") <= 1
        assert len(message.replace(str(path.parent), "")) < 400
        message.encode("utf-8")


def damage_bytes(rng, content):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, rng.choice((min(20, len(content)), len(content))))
        length = rng.choice((0, 1, 1, 4, 10, len(content)))
        content[start : start + length] = rng.choice([b"", rng.randbytes(1), rng.randbytes(4), *SPLINTERS])
    return bytes(content)


def damage_lines(rng, text, keys):
    lines = text.splitlines()
    for _ in range(rng.randint(1, 3)):
        place, kind = rng.randrange(len(lines)), rng.random()
        if kind < 0.4:
            lines[place] = f"{lines[place].partition('=')[0]}={rng.choice(VALUES)}"
        elif kind < 0.75:
            lines.insert(place + 1, f"{rng.choice(keys)}={rng.choice(VALUES)}")
        elif kind < 0.9:
            lines.insert(place + 1, f"[{rng.choice(sorted(SECTIONS))}]")
        else:
            del lines[place]
    return "\n".join(lines).encode()


def run_if_small(network):
    if (
        max(
            layer.shape.size + parameter_count(network, layer) + flops(network, layer) // 50 for layer in network.layers
        )
        > 2e5
    ):
        return False
    x = np.ones((1, *network.input_shape), np.float32)
    outputs = reference.run(network, random_weights(network), x, range(-1, len(network.layers)))
    if network.heads:
        decode(network, [outputs[index + 1] for index in network.outputs], 0.01)
    return True


def test_cfg(tmp_path):
    texts = [path.read_text(encoding="utf-8") for path in sorted(LAYERS.glob("*.cfg"))]
    keys = sorted({line.partition("=")[0] for text in texts for line in text.splitlines() if "=" in line})
    texts += [write_random_cfg(seed, tmp_path, steps=2).read_text(encoding="utf-8") for seed in range(30)]
    (tmp_path / "small.tree").write_bytes((LAYERS / "small.tree").read_bytes())
    path, ran = tmp_path / "damaged.cfg", 0
    for seed in range(2 * ROUNDS):
        rng = random.Random(seed)
        text = rng.choice(texts)
        path.write_bytes(damage_lines(rng, text, keys) if seed % 4 else damage_bytes(rng, text.encode()))
        with only_short_refusals(path):
            ran += run_if_small(read_cfg(path).network)
    assert ROUNDS / 4 < ran < 1.75 * ROUNDS


def test_weights(tmp_path):
    layers = """[conv] filters=2 batch_normalize=1 flipped=1 [batchnorm] [local]
        [shortcut] from=0 weights_type=per_channel weights_normalization=softmax [connected] batch_normalize=1"""
    cfg = read_layers(tmp_path, layers, width=2, height=2)
    clean = weights_bytes(np.linspace(0.1, 1, weights_size(cfg, header=0) // 4))
    path, accepted = tmp_path / "damaged.weights", 0
    for seed in range(ROUNDS):
        path.write_bytes(damage_bytes(random.Random(seed), clean))
        with only_short_refusals(path):
            weights = read_weights(path, cfg)
            assert all(
                np.isfinite(part).all() for p in weights.values() for part in (p.kernel, p.bias, *(p.norm or ()))
            )
            reference.run(cfg.network, weights, np.ones((1, 3, 2, 2), np.float32), [4])
            accepted += 1
    assert 0 < accepted < ROUNDS


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_names, "person\ntraffic light\n\u72ac\n"),
        (lambda path: (read_data(path), read_data(path).names), "classes = 3\nnames = damaged\n# note\ntop=2\n"),
        (read_tree, "animal -1\ncat 0\ndog 0\npuppy 2\n"),
    ],
    ids=["names", "data", "tree"],
)
def test_lists(read, text, tmp_path):
    path, accepted = tmp_path / "damaged", 0
    for seed in range(ROUNDS):
        path.write_bytes(damage_bytes(random.Random(seed), text.encode("utf-8" if seed % 3 else "utf-16")))
        with only_short_refusals(path):
            accepted += bool(read(path))
    assert 0 < accepted < ROUNDS
