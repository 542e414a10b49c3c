"""What the reader of one section knows about the network so far."""

from __future__ import annotations

import difflib
from dataclasses import dataclass, field
from typing import TypedDict

from yolocl.errors import ModelError
from yolocl.formats.darknet.files import excerpt, locate
from yolocl.formats.darknet.sections import Section, comment_advice
from yolocl.formats.darknet.tree import read_tree
from yolocl.graph.activations import ACTIVATIONS
from yolocl.graph.layers import INPUT, Layer, Shape, Tree
from yolocl.util.limits import MAX_CHANNELS, MAX_LAYER_INPUTS, MAX_TENSOR_SIZE


class SizeError(ModelError):
    """A fault that another input size may cure."""


class CommonFields(TypedDict):
    index: int
    inputs: tuple[int, ...]
    shape: Shape
    section: str
    line: int


def describe(shape: Shape) -> str:
    """Width, height and channels, in the order of Darknet's layer table."""
    return f"{shape.width}x{shape.height}x{shape.channels}"


@dataclass
class ParseContext:
    """The place of the next layer: `sections[i]` describes `layers[i]`, and `layers` grows as they are read."""

    input_shape: Shape
    sections: list[Section]
    layers: list[Layer] = field(default_factory=list)
    trees: dict[str, Tree] = field(default_factory=dict)

    @property
    def index(self) -> int:
        return len(self.layers)

    @property
    def section(self) -> Section:
        return self.sections[self.index]

    @property
    def source(self) -> Shape:
        """The shape of the previous layer's output."""
        return self.shape_of(self.index - 1)

    def shape_of(self, index: int) -> Shape:
        return self.input_shape if index == INPUT else self.layers[index].shape

    def error(self, key: str, message: str) -> ModelError:
        return self.section.error(key, f"layer {self.index} [{self.section.name}] {message}")

    def size_error(self, key: str, message: str) -> SizeError:
        return SizeError(str(self.error(key, message)))

    def fields(self, shape: Shape, inputs: tuple[int, ...] | None = None) -> CommonFields:
        """The fields that every layer has. The input is the previous layer, unless given."""
        self.check_shape(shape)
        return CommonFields(
            index=self.index,
            inputs=inputs or (self.index - 1,),
            shape=shape,
            section=self.section.name,
            line=self.section.line,
        )

    def check_shape(self, shape: Shape) -> None:
        if min(shape) < 1:
            raise self.size_error("", f"gets {describe(self.source)}, which is too small to give any output")
        if shape.size > MAX_TENSOR_SIZE or shape.channels > MAX_CHANNELS:
            raise self.error(
                "",
                f"gives {describe(shape)}, over the limit of {MAX_TENSOR_SIZE:,} values or {MAX_CHANNELS:,} channels; "
                "use a smaller size or fewer filters",
            )

    def earlier_layers(self, key: str, most: int = MAX_LAYER_INPUTS) -> tuple[int, ...]:
        """The absolute indices that `key` lists."""
        listed = self.section.integers(key, most)
        if not listed:
            raise self.error(key, f"needs `{key}=`, with the index of an earlier layer")
        for n in listed:
            if not -self.index <= n < self.index:
                valid = f"use 0 to {self.index - 1}, or -1 to -{self.index}" if self.index else "it is the first"
                raise self.error(key, f"has {key}={n}, which is not an earlier layer; {valid}")
        return tuple(n % self.index for n in listed)

    def activation(self, default: str) -> str:
        name = self.section.text("activation", default)
        if name == "revleaky":
            return "leaky"
        if name in ACTIVATIONS:
            return name
        if self.section.source.warnings_left:
            self.section.warn(
                "activation",
                f"unknown activation {excerpt(name)} runs as relu, as AlexeyAB's Darknet runs and trains it; "
                f"{_other_reading(name)}",
            )
        return "relu"

    def tree(self, classes: int) -> Tree | None:
        name = self.section.text("tree", "")
        if not name:
            return None
        if name not in self.trees:
            path = locate(name, self.section.source.path)
            if path is None:
                raise self.error("tree", f"needs {excerpt(name)}; put it beside the cfg or in the working directory")
            self.trees[name] = read_tree(path)
        tree = self.trees[name]
        if len(tree.parents) != classes:
            raise self.error("tree", f"has {classes} classes, but {excerpt(name)} has {len(tree.parents)}")
        return tree


def _other_reading(name: str) -> str:
    """The weights do not say which program trained them, so this only advises."""
    bare = name.partition("#")[0].partition(";")[0]
    if bare.lower() == "silu":
        return "PyTorch code and OpenCV run silu as swish: if the weights come from there, write activation=swish"
    if bare in ACTIVATIONS or bare == "revleaky":
        return comment_advice("activation", name)
    if bare.lower() in ACTIVATIONS:
        return f"write {bare.lower()}, in lower case, if you meant that"
    close = difflib.get_close_matches(bare[:40].lower(), ACTIVATIONS, n=1)
    return f"did you mean {close[0]}?" if close else "write relu to confirm it"
