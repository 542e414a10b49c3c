"""Collects ONNX nodes and constants, and makes a model of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, TensorProto, helper, numpy_helper

import yolocl

OPSET, IR_VERSION = 18, 8

Shapes = Mapping[str, Sequence[int]]  # of one image, by name


class Graph:
    """A value is known by its name. Values are named after `scope`, so that a node can be traced to its layer."""

    def __init__(self) -> None:
        self.scope = "input"
        self._model = ModelProto(ir_version=IR_VERSION, producer_name="yolocl", producer_version=yolocl.__version__)
        self._model.opset_import.add(version=OPSET)
        self._graph = self._model.graph

    def op(self, kind: str, *inputs: ArrayLike, name: str | None = None, **attributes: Any) -> str:
        """An input that is not a name becomes a constant: int64 if it is whole numbers, and else float32."""
        name = name or f"{self.scope}/{kind}_{len(self._graph.node)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self._graph.node.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def reshape(self, x: str, *shape: int) -> str:
        """`shape` leaves out the batch."""
        return self.op("Reshape", x, [-1, *shape])

    def slice(self, x: str, axis: int, start: int, stop: int, step: int = 1) -> str:
        return self.op("Slice", x, [start], [stop], [axis], [step])

    def join(self, parts: Sequence[str], axis: int) -> str:
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=axis)

    def model(self, name: str, inputs: Shapes, outputs: Shapes) -> ModelProto:
        self._graph.name = name
        for declared, shapes in ((self._graph.input, inputs), (self._graph.output, outputs)):
            for value, shape in shapes.items():
                declared.append(helper.make_tensor_value_info(value, TensorProto.FLOAT, ["batch", *shape]))
        return self._model

    def _constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        name = f"{self.scope}/constant_{len(self._graph.initializer)}"
        typed = array.astype(np.int64 if array.dtype.kind in "iu" else np.float32, copy=False)
        self._graph.initializer.append(numpy_helper.from_array(typed, name))
        return name
