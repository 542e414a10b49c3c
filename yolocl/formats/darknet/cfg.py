"""Reads a .cfg file into a network of typed layers."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from yolocl.errors import InputError, ModelError
from yolocl.formats.darknet import head_sections, layer_sections, window_sections
from yolocl.formats.darknet.context import ParseContext, SizeError, describe
from yolocl.formats.darknet.files import PathLike, read_lines
from yolocl.formats.darknet.lexer import split_sections
from yolocl.formats.darknet.sections import ParsedFile, Section, silent_copy
from yolocl.formats.darknet.storage import STORAGE_KEYS, Storage, read_storage
from yolocl.formats.darknet.vocabulary import TRAINING_KEYS, TRAINING_SECTIONS, UNIMPLEMENTED_KEYS
from yolocl.graph.layers import Layer, Shape, Tree
from yolocl.graph.network import Network
from yolocl.util.limits import MAX_CFG_BYTES, MAX_CHANNELS, MAX_SIDE, MAX_TENSOR_SIZE

_READERS: dict[str, Callable[[ParseContext], Layer]] = {
    "convolutional": window_sections.convolutional,
    "local": window_sections.local,
    "maxpool": window_sections.maxpool,
    "local_avgpool": window_sections.local_avgpool,
    "avgpool": window_sections.avgpool,
    "connected": layer_sections.connected,
    "batchnorm": layer_sections.batchnorm,
    "activation": layer_sections.activation,
    "route": layer_sections.route,
    "shortcut": layer_sections.shortcut,
    "scale_channels": layer_sections.scale_channels,
    "sam": layer_sections.sam,
    "upsample": layer_sections.upsample,
    "reorg": layer_sections.reorg,
    "reorg3d": layer_sections.reorg,
    "crop": layer_sections.crop,
    "softmax": layer_sections.softmax,
    "dropout": layer_sections.identity,
    "empty": layer_sections.identity,
    "cost": layer_sections.identity,
    "contrastive": layer_sections.identity,
    "yolo": head_sections.yolo,
    "Gaussian_yolo": head_sections.yolo,
    "region": head_sections.region,
    "detection": head_sections.detection,
}
_QUIET_KEYS = TRAINING_KEYS | STORAGE_KEYS
_MAX_KEYS_EXAMINED = 200  # in one section
_SIZE_SEARCH_BUDGET = 500_000  # characters read again in search of a size, which bounds the time on a huge cfg
_SIZE_STEPS = (2, 4, 8, 16, 32, 64, 128, 256)


@dataclass(frozen=True)
class Cfg:
    path: Path
    network: Network
    storage: Mapping[int, Storage]  # how the weights file holds each layer that has weights
    written_size: tuple[int, int]  # the (width, height) in the file, which `size` may have replaced; 0 if absent


def read_cfg(path: PathLike, size: tuple[int, int] | None = None) -> Cfg:
    """`size` is a (width, height) to use in place of the file's."""
    return build_cfg(read_sections(path), size)


def read_sections(path: PathLike) -> list[Section]:
    """[net], and then a section for each layer."""
    source = ParsedFile(Path(path))
    return split_sections(source, read_lines(source.path, "cfg", MAX_CFG_BYTES))


def build_cfg(all_sections: list[Section], size: tuple[int, int] | None = None) -> Cfg:
    net, *sections = all_sections
    source = net.source
    written_size = (net.integer("width", 0, 1, MAX_SIDE), net.integer("height", 0, 1, MAX_SIDE))
    input_shape = _input_shape(net, written_size if size is None else _checked_size(source.path, size))
    letterbox = net.flag("letter_box")
    _report_unused_keys(net)

    context = ParseContext(input_shape, sections)
    try:
        _read_layers(context)
    except SizeError as error:
        raise ModelError(f"{error}\n{_advise_on_size(context, written_size)}") from None
    network = Network(input_shape, tuple(context.layers), letterbox)
    return Cfg(source.path, network, read_storage(network, sections), written_size)


def _checked_size(path: Path, size: tuple[int, int]) -> tuple[int, int]:
    if len(size) != 2 or not all(isinstance(side, Integral) and 1 <= int(side) <= MAX_SIDE for side in size):
        raise InputError(
            f"{path}: cannot run at size {size}; give a width and a height from 1 to the limit of {MAX_SIDE:,}"
        )
    return int(size[0]), int(size[1])


def _input_shape(net: Section, size: tuple[int, int]) -> Shape:
    shape = Shape(net.integer("channels", 0, 1, MAX_CHANNELS), size[1], size[0])
    for key, example in (("width", 416), ("height", 416), ("channels", 3)):
        if getattr(shape, key) == 0:
            raise net.error(key, f"[net] needs {key}, as in {key}={example}")
    if shape.size > MAX_TENSOR_SIZE:
        raise net.error("width", f"an input of {describe(shape)} is over the limit of {MAX_TENSOR_SIZE:,} values")
    return shape


def _read_layers(context: ParseContext) -> None:
    for section in context.sections:
        for key, harmless in UNIMPLEMENTED_KEYS.get(section.name, {}).items():
            if section.real(key, harmless) != harmless:
                raise context.error(
                    key, f"has {section.find(key)}, which changes the result and is not implemented; only {harmless} is"
                )
        context.layers.append(_READERS[section.name](context))
        _report_unused_keys(section)


def _report_unused_keys(section: Section) -> None:
    if section.name in TRAINING_SECTIONS or not section.source.warnings_left:
        return
    unknown = [option for option in section.unused() if option.key.lower() not in _QUIET_KEYS]
    for option in unknown[:_MAX_KEYS_EXAMINED]:
        close = difflib.get_close_matches(option.key[:40].lower(), section.asked, n=1, cutoff=0.75)
        if close or section.name != "net":  # [net] has no end of training keys
            advice = f"; did you mean {close[0]}?" if close else ""
            section.source.warn(option.line, f"{option} means nothing in [{section.name}], and is ignored{advice}")


class SizeSearch:
    """Tries input sizes on the layers' sections, silently and for a bounded time."""

    def __init__(self, sections: list[Section], channels: int) -> None:
        self._sections, self._channels = sections, channels
        self._trees: dict[str, Tree] = {}
        self._tried: dict[tuple[int, int], bool] = {}
        length = sum(1 + len(option.value) for section in sections for option in section.options.values())
        self._most_tries = _SIZE_SEARCH_BUDGET // (length + 10 * len(sections))

    @property
    def gave_up(self) -> bool:
        return len(self._tried) > self._most_tries

    def works(self, size: tuple[int, int]) -> bool:
        if size not in self._tried:
            self._tried[size] = len(self._tried) < self._most_tries and min(size) >= 1 and self._fits(size)
        return self._tried[size]

    def nearest(self, size: tuple[int, int]) -> list[tuple[int, int]]:
        """Up to two sizes that work: one below, and one above."""
        width, height = size
        below = ((width // step * step, height // step * step) for step in _SIZE_STEPS)
        above = ((-(-width // step) * step, -(-height // step) * step) for step in _SIZE_STEPS)
        return [found for sizes in (below, above) if (found := next(filter(self.works, sizes), None))]

    def _fits(self, size: tuple[int, int]) -> bool:
        sections = silent_copy(self._sections)
        try:
            _read_layers(ParseContext(Shape(self._channels, size[1], size[0]), sections, trees=self._trees))
        except ModelError:
            return False
        return True


def _advise_on_size(failed: ParseContext, written_size: tuple[int, int]) -> str:
    """Names the nearest input sizes, below and above, at which the layers fit together."""
    channels, height, width = failed.input_shape
    search = SizeSearch(failed.sections, channels)
    found = search.nearest((width, height))
    if not found and search.works(written_size):
        return f"The input is {width}x{height}; the cfg's own size, {written_size[0]}x{written_size[1]}, works."
    if not found and search.gave_up:
        return f"The input is {width}x{height}; most networks need multiples of 32."
    if not found:
        return f"No size near {width}x{height} cures that: check the layer's keys and the strides before it."
    nearest = "sizes that work are" if len(found) == 2 else "size that works is"
    return f"The input is {width}x{height}; the nearest {nearest} {' and '.join(f'{w}x{h}' for w, h in found)}."
