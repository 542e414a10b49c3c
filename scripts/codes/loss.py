"""The loss of a region head. Several slots learn each object, and objectness learns the IoU of its own box."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

_MOST_ANCHOR_RATIO = 2.0  # between the sides of an object and of an anchor that learns it
_LEAST_REACHABLE_IOU = 0.75  # for a neighbouring cell, whose box must have its centre in that cell
_BOX_WEIGHT, _CLASS_WEIGHT = 4.0, 0.5
_FALSE_ALARM_WEIGHT = 2.0  # most real pictures hold no code, unlike the generated ones


def region_loss(output: Tensor, labels: Tensor, anchors: Tensor) -> Tensor:
    """The weighted losses of box, objectness and class. `labels` is [batch, n, 5], padded with rows of zeros."""
    batch, _, side, _ = output.shape
    fields = (
        output.float().reshape(batch, len(anchors), -1, side * side).transpose(2, 3)
    )  # [batch, anchor, cell, field]
    steps = torch.arange(side, device=output.device)
    cells = torch.cartesian_prod(steps, steps).flip(1)  # [cell, xy]
    chosen, wanted, class_id = _assign(labels[..., 1:] * side, labels[..., 0], cells, anchors)

    sizes = fields[..., 2:4].clamp(-4, 4).exp() * anchors[:, None]
    iou, generalised = _overlap(torch.cat([fields[..., :2].sigmoid() + cells, sizes], -1), wanted)
    logits = fields[..., 4]
    weights = 1 + _FALSE_ALARM_WEIGHT * logits.detach().sigmoid() * (1 - chosen)
    objectness = functional.binary_cross_entropy_with_logits(logits, iou.detach() * chosen, weights, reduction="sum")
    wrong_class = -fields[..., 5:].log_softmax(-1).gather(-1, class_id[..., None])[..., 0]
    box = ((1 - generalised) * chosen).sum()
    return torch.stack([_BOX_WEIGHT * box, objectness, _CLASS_WEIGHT * (wrong_class * chosen).sum()]) / batch


def _assign(boxes: Tensor, classes: Tensor, cells: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each [batch, anchor, cell]: whether it learns an object, that object's box, and its class."""
    misfit = (boxes[:, :, None, 2:].clamp(min=1e-3) / anchors).log().abs().amax(-1)  # [batch, object, anchor]
    suits = (misfit.exp() < _MOST_ANCHOR_RATIO) | (misfit == misfit.amin(-1, keepdim=True))
    centres, sizes = boxes[:, :, None, :2], boxes[:, :, None, 2:]
    nearest = torch.minimum(torch.maximum(centres, cells), cells + 1)  # [batch, object, cell, xy]
    reachable, _ = _overlap(torch.cat([nearest, sizes.expand_as(nearest)], -1), boxes[:, :, None])
    near = (reachable > _LEAST_REACHABLE_IOU) & ((nearest - centres).abs().amax(-1) < 0.5)
    claim, index = (suits[..., None] * (near * reachable)[:, :, None]).max(1)
    rows = torch.arange(len(boxes), device=boxes.device)[:, None, None]
    return (claim > 0).float(), boxes[rows, index], classes[rows, index].long()


def _overlap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU and generalised IoU of boxes given by centre and size."""
    a_low, a_high, b_low, b_high = (box[..., :2] + half * box[..., 2:] for box in (a, b) for half in (-0.5, 0.5))
    shared = _area((torch.minimum(a_high, b_high) - torch.maximum(a_low, b_low)).clamp(min=0))
    hull = _area(torch.maximum(a_high, b_high) - torch.minimum(a_low, b_low)) + 1e-6
    union = _area(a[..., 2:]) + _area(b[..., 2:]) - shared + 1e-6
    return shared / union, shared / union - (hull - union) / hull


def _area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]
