"""Trains the `codes` model from nothing: python -m scripts.codes.train codes.weights"""

from __future__ import annotations

import argparse
import os
import time
from pathlib import Path

import torch
from torch.optim.lr_scheduler import OneCycleLR

from yolocl.formats.darknet.cfg import read_cfg
from yolocl.util.files import write_whole

from .batches import batches
from .loss import region_loss
from .network import TorchNetwork

_CFG = Path(__file__).resolve().parents[2] / "cfg" / "codes.cfg"
_LEARNING_RATE, _WEIGHT_DECAY, _MOST_GRADIENT = 4e-3, 0.05, 20.0
_REPORT_STEPS = 250


def train(output: Path, steps: int, batch: int, seed: int, workers: int) -> TorchNetwork:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    data = batches(seed, steps, batch, workers, device)
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # the cores are the generator's
    torch.backends.cudnn.benchmark = True
    network = TorchNetwork(read_cfg(_CFG).network)
    network.to(device, memory_format=torch.channels_last)
    anchors = torch.tensor(network.head.anchors, device=device)
    parameters = list(network.parameters())
    kernels, others = ([one for one in parameters if (one.ndim > 1) == wanted] for wanted in (True, False))
    optimiser = torch.optim.AdamW(
        [{"params": kernels}, {"params": others, "weight_decay": 0}], 0, weight_decay=_WEIGHT_DECAY
    )
    schedule = OneCycleLR(
        optimiser, _LEARNING_RATE, steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )

    started, losses = time.monotonic(), []
    for step, (x, labels) in enumerate(data, 1):
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            head_input = network(x)
        loss = region_loss(head_input, labels, anchors)
        optimiser.zero_grad()
        loss.sum().backward()
        torch.nn.utils.clip_grad_norm_(parameters, _MOST_GRADIENT)
        optimiser.step()
        schedule.step()
        losses.append(loss.detach())
        if step % _REPORT_STEPS == 0 or step in (1, steps):
            figures = "box {:.3f}, objectness {:.3f}, class {:.3f}".format(*torch.stack(losses).mean(0).tolist())
            print(f"step {step}, {time.monotonic() - started:.1f} s: {figures}", flush=True)
            write_whole(output, network.darknet_weights(seen=step * batch))
            losses.clear()
    return network


def _multiple_of_eight(text: str) -> int:
    if not text.isdecimal() or int(text) == 0 or int(text) % 8:
        raise argparse.ArgumentTypeError(f"must be a multiple of 8, not {text!r}")
    return int(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the weights file, which is rewritten as training goes")
    parser.add_argument("--steps", type=int, default=6500, help="default: %(default)s")
    parser.add_argument("--batch", type=_multiple_of_eight, default=128, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--workers", type=int, default=max(1, (os.cpu_count() or 1) - 2), help="generating processes")
    train(**vars(parser.parse_args()))
