"""Readers of the detection heads."""

from __future__ import annotations

from typing import Literal, TypeVar

from yolocl.formats.darknet.context import ParseContext
from yolocl.formats.darknet.files import excerpt
from yolocl.formats.darknet.sections import comment_advice
from yolocl.graph.layers import Connected, Convolution, Layer, NmsKind, Region, Yolo, YoloV1
from yolocl.util.limits import MAX_ANCHORS, MAX_CHANNELS, MAX_SIDE

_Choice = TypeVar("_Choice", bound=str)

_NMS_KINDS: tuple[NmsKind, ...] = ("default", "greedynms", "diounms")
_POINTS: tuple[Literal["center", "left_top", "right_bottom"], ...] = ("center", "left_top", "right_bottom")
_UNSET_ANCHOR = 0.5


def yolo(context: ParseContext) -> Layer:
    """Both [yolo] and [Gaussian_yolo]."""
    section = context.section
    gaussian = section.name == "Gaussian_yolo"
    classes = section.integer("classes", 20, 1, MAX_CHANNELS)
    count = section.integer("num", 1, 1, MAX_ANCHORS)
    mask = section.integers("mask", MAX_ANCHORS) or list(range(count))
    _check_mask(context, mask, count)
    _check_channels(context, len(mask), classes, 9 if gaussian else 5)
    beta = section.real("beta_nms", 0.6)
    if beta < 0:
        raise context.error("beta_nms", "needs a beta_nms of at least 0")
    return Yolo(
        **context.fields(context.source),
        classes=classes,
        nms_kind=_choice(context, "nms_kind", _NMS_KINDS),
        nms_beta=beta,
        anchors=_anchors(context, mask),
        scale_xy=section.real("scale_x_y", 1.0),
        new_coords=not gaussian and section.flag("new_coords"),
        gaussian=gaussian,
        point=_choice(context, "yolo_point", _POINTS) if gaussian else "center",
    )


def region(context: ParseContext) -> Layer:
    section = context.section
    classes = section.integer("classes", 20, 1, MAX_CHANNELS)
    count = section.integer("num", 1, 1, MAX_ANCHORS)
    if section.real("classfix", 0) == -1:  # its other values affect only training
        raise context.error("classfix", "has classfix=-1, which changes the result and is not implemented; remove it")
    _check_channels(context, count, classes, 5)
    return Region(
        **context.fields(context.source),
        classes=classes,
        anchors=_anchors(context, list(range(count))),
        softmax=section.flag("softmax"),
        tree=context.tree(classes),
    )


def detection(context: ParseContext) -> Layer:
    section = context.section
    classes = section.integer("classes", 1, 1, MAX_CHANNELS)
    boxes = section.integer("num", 1, 1, MAX_ANCHORS)
    side = section.integer("side", 7, 1, MAX_SIDE)
    if section.real("coords", 1) != 4:
        raise context.error("coords", "needs coords=4")
    needed = side * side * (classes + 5 * boxes)
    if context.source.size != needed:
        raise context.error(
            "classes",
            f"needs {side} x {side} x ({classes} classes + 5 x {boxes} boxes) = {needed} inputs, "
            f"but gets {context.source.size}; {_remedy(context, Connected, 'output', needed)}",
        )
    return YoloV1(
        **context.fields(context.source),
        classes=classes,
        side=side,
        boxes=boxes,
        sqrt=section.flag("sqrt"),
        softmax=section.flag("softmax"),
    )


def _check_mask(context: ParseContext, mask: list[int], count: int) -> None:
    outside = next((slot for slot in mask if not 0 <= slot < count), None)
    if outside is None:
        return
    listed = len(context.section.reals("anchors", 2 * MAX_ANCHORS)) // 2
    if min(mask) < 0 or max(mask) >= listed:
        raise context.error("mask", f"has anchor {outside} in its mask, but num={count} allows only 0 to {count - 1}")
    context.section.warn("num", f"num={count} is read as {listed}, the number of anchors, since the mask needs them")


def _check_channels(context: ParseContext, slots: int, classes: int, box_fields: int) -> None:
    needed, found = slots * (classes + box_fields), context.source.channels
    if found == needed:
        return
    fitting_classes = found // slots - box_fields
    alternative = f", or classes={fitting_classes} here" if found % slots == 0 and fitting_classes > 0 else ""
    raise context.error(
        "classes",
        f"needs {slots} x ({classes} classes + {box_fields}) = {needed} channels, but gets {found}; "
        f"{_remedy(context, Convolution, 'filters', needed)}{alternative}",
    )


def _remedy(context: ParseContext, producer: type[Layer], key: str, value: int) -> str:
    if context.layers and isinstance(context.layers[-1], producer):
        return f"set {key}={value} on line {context.sections[context.index - 1].line_of(key)}"
    return f"put a layer with {key}={value} before it"


def _anchors(context: ParseContext, slots: list[int]) -> tuple[tuple[float, float], ...]:
    values = context.section.reals("anchors", 2 * MAX_ANCHORS)
    needed = 2 * (max(slots) + 1)
    if len(values) < needed:
        context.section.warn(
            "anchors",
            f"[{context.section.name}] needs {needed} numbers in anchors, but has {len(values)}; "
            f"the others are {_UNSET_ANCHOR}, as in Darknet, which makes their boxes tiny",
        )
        values += [_UNSET_ANCHOR] * (needed - len(values))
    return tuple((values[2 * slot], values[2 * slot + 1]) for slot in slots)


def _choice(context: ParseContext, key: str, choices: tuple[_Choice, ...]) -> _Choice:
    """One of `choices`. Darknet takes the first for any word that it does not know."""
    value = context.section.text(key, choices[0])
    for choice in choices:
        if choice == value:
            return choice
    commented = value.partition("#")[0] in choices
    advice = comment_advice(key, value) if commented else f"use {', '.join(choices)}"
    context.section.warn(
        key, f"unknown {key} {excerpt(value)} is read as {choices[0]}, as in AlexeyAB's Darknet; {advice}"
    )
    return choices[0]
