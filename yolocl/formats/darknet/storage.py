"""The cfg keys that say how a layer's values lie in the weights file."""

from __future__ import annotations

from dataclasses import dataclass

from yolocl.formats.darknet.sections import Section
from yolocl.graph.cost import ParameterShapes, parameter_shapes
from yolocl.graph.layers import Connected, Convolution, Layer
from yolocl.graph.network import Network
from yolocl.util.limits import MAX_LAYERS, MAX_WEIGHTS

STORAGE_KEYS = frozenset({"flipped", "share_index", "dontload", "dontloadscales"})


@dataclass(frozen=True)
class Storage:
    shapes: ParameterShapes
    flipped: bool = False  # the kernel is stored transposed
    share_index: int | None = None  # the layer whose values, and batch norm if any, this one uses
    dontload: bool = False
    dontloadscales: bool = False

    @property
    def count(self) -> int:
        """How many values the file holds for this layer."""
        if self.dontload or self.share_index is not None:
            return 0
        return self.shapes._replace(norm=self.shapes.norm and not self.dontloadscales).size


def read_storage(network: Network, sections: list[Section]) -> dict[int, Storage]:
    storage: dict[int, Storage] = {}
    total = 0
    for layer, section in zip(network.layers, sections, strict=True):
        shapes = parameter_shapes(network, layer)
        if shapes is None:
            continue
        total += shapes.size
        if total > MAX_WEIGHTS:
            raise section.error(
                "",
                f"layer {layer.index} [{layer.section}] brings the network to {total:,} weights, "
                f"over the limit of {MAX_WEIGHTS:,}; use fewer filters or a smaller size",
            )
        convolution = isinstance(layer, Convolution)
        storage[layer.index] = Storage(
            shapes,
            flipped=convolution and section.flag("flipped"),
            share_index=_shared_layer(layer, section, shapes, storage) if convolution else None,
            dontload=section.flag("dontload"),
            dontloadscales=isinstance(layer, Convolution | Connected) and section.flag("dontloadscales"),
        )
    return storage


def _shared_layer(layer: Layer, section: Section, shapes: ParameterShapes, earlier: dict[int, Storage]) -> int | None:
    if not section.find("share_index"):
        return None
    index = section.integer("share_index", 0, -MAX_LAYERS, MAX_LAYERS)
    index += layer.index if index < 0 else 0
    if index not in earlier or earlier[index].shapes.kernel != shapes.kernel:
        raise section.error(
            "share_index",
            f"layer {layer.index} cannot share the weights of layer {index}, which must be an earlier convolution "
            "with the same filters, size and inputs",
        )
    return index
