"""Seeded random cfg texts: small valid networks of every kind of layer, with awkward sizes and fusable patterns.

    network, weights, x = random_case(seed, tmp_path)

A graph never routes from a head, and keeps to continuous functions unless asked, so that two correct float32
implementations agree on it to rounding.
"""

import random
from pathlib import Path

import numpy as np

from yolocl.formats.darknet.cfg import read_cfg
from yolocl.graph.activations import ACTIVATIONS
from yolocl.graph.layers import Shape
from yolocl.graph.random_weights import random_weights

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 8, 12, 15, 16, 16, 17, 24, 32, 32, 33, 48, 64)
SIDES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 16, 17, 19, 20, 24, 26, 31, 32)
COMMON_ACTIVATIONS = ("leaky", "leaky", "leaky", "linear", "mish", "swish", "relu", "logistic")
MAX_VALUES = 40_000  # a step that would enlarge a tensor is not taken past this
TREE_NAME = "random.tree"
TREE_PARENTS = (-1, -1, 0, 0, 0, 1, 1, 2, 2)


def random_cfg(seed, steps=8, heads=True, discontinuous=False):
    """A cfg's text. It may name TREE_NAME, which `write_random_cfg` puts beside it.

    `discontinuous` allows xnor and normalize_channels, which can turn a rounding error into a large one.
    """
    graph = _Graph(random.Random(seed), discontinuous)
    graph.grow(steps)
    if heads and graph.chance(0.7):
        graph.rng.choice([graph.yolo_heads] * 3 + [graph.region, graph.detection, graph.classifier])()
    return "\n".join(graph.sections)


def write_random_cfg(seed, folder, **options):
    path = Path(folder) / f"random-{seed}.cfg"
    path.write_text(random_cfg(seed, **options), encoding="utf-8")
    path.with_name(TREE_NAME).write_text("".join(f"n{i} {p}\n" for i, p in enumerate(TREE_PARENTS)), encoding="utf-8")
    return path


def random_case(seed, folder, batch=1, **options):
    """A network, its weights, and an input [batch, C, H, W]."""
    network = read_cfg(write_random_cfg(seed, folder, **options)).network
    x = np.random.default_rng(seed).uniform(-1, 1, (batch, *network.input_shape)).astype(np.float32)
    return network, random_weights(network, seed), x


class _Graph:
    """Writes sections and follows their shapes. A step that does not suit the current shape writes nothing."""

    def __init__(self, rng, discontinuous):
        self.rng, self.discontinuous = rng, discontinuous
        self.shape = Shape(rng.choice((1, 3, 3, 3, 4, 5, 16)), rng.choice(SIDES[4:]), rng.choice(SIDES[4:]))
        self.sections = ["[net]\nchannels={}\nheight={}\nwidth={}\n".format(*self.shape)]
        self.shapes = []  # of each layer; None for a head

    def grow(self, steps):
        common = [self.convolution, self.conv_pool, self.residual, self.conv_upsample, self.route, self.route_pool]
        common += [self.convolution, self.depthwise, self.cross_stage, self.pool, self.shortcut]
        rare = [self.odd_convolution, self.odd_pool, self.pyramid, self.squeeze_excite, self.attention, self.reorg]
        rare += [self.upsample, self.strided_shortcut, self.pointwise, self.crop, self.local, self.channel_max]
        while steps:
            before = len(self.shapes)
            self.rng.choice(common if self.chance(0.6) else rare)()
            steps -= len(self.shapes) > before

    def chance(self, probability):
        return self.rng.random() < probability

    def add(self, name, shape, **keys):
        lines = [f"{key.rstrip('_')}={value}\n" for key, value in keys.items() if value is not None]
        self.sections.append(f"[{name}]\n" + "".join(lines))
        self.shape = Shape(*shape)
        self.shapes.append(self.shape)
        return len(self.shapes) - 1

    def activation(self, channelwise=False):
        if self.chance(0.75):
            return self.rng.choice(COMMON_ACTIVATIONS)
        names = [name for name in ACTIVATIONS if channelwise or not name.startswith("normalize")]
        return self.rng.choice([name for name in names if self.discontinuous or name != "normalize_channels"])

    def listed(self, *indices):
        return ",".join(str(index - len(self.shapes) if self.chance(0.6) else index) for index in indices)

    def same_sized(self):
        return [index for index, shape in enumerate(self.shapes) if shape and shape[1:] == self.shape[1:]]

    def strided(self, channels, stride_y, stride_x):
        return channels, -(-self.shape.height // stride_y), -(-self.shape.width // stride_x)

    def stride(self):
        return self.rng.choice((1, 1, 1, 2)) if min(self.shape[1:]) > 3 else 1

    # Single layers

    def convolution(self, filters=None, size=None, stride=None, activation=None, **keys):
        filters, stride = filters or self.rng.choice(CHANNELS), stride or self.stride()
        keys.setdefault("batch_normalize", int(self.chance(0.7)))
        return self.add(
            "convolutional",
            self.strided(filters, stride, stride),
            filters=filters,
            size=size or self.rng.choice((1, 1, 3, 3, 3, 5)),
            stride=stride,
            pad=1,
            activation=activation or self.activation(channelwise=True),
            **keys,
        )

    def depthwise(self):
        channels = self.shape.channels
        self.convolution(
            channels * (2 if channels < 32 and self.chance(0.2) else 1), self.rng.choice((3, 3, 5)), groups=channels
        )

    def odd_convolution(self):
        rng, (channels, height, width) = self.rng, self.shape
        kind = rng.choice(("groups", "dilation", "antialiasing", "window", "window", "xnor"))
        if kind == "groups":
            groups = rng.choice([n for n in range(1, 9) if channels % n == 0])
            self.convolution(groups * rng.choice((1, 2, 3, 8)), groups=groups)
        elif kind == "dilation":
            self.convolution(size=3, dilation=rng.choice((2, 3)))
        elif kind == "antialiasing":
            self.convolution(stride=2, antialiasing=1)
        elif kind == "xnor" and self.discontinuous:
            self.convolution(size=3, xnor=1)
        elif kind == "window":
            size, padding, filters = rng.choice((1, 2, 3, 4, 7, 11)), rng.randint(0, 3), rng.choice(CHANNELS)
            stride_y, stride_x = rng.choice((1, 1, 2, 3, 4)), rng.choice((1, 1, 2, 3, 4))
            shape = filters, (height + 2 * padding - size) // stride_y + 1, (width + 2 * padding - size) // stride_x + 1
            if min(shape) >= 1:
                keys = {"size": size, "padding": padding, "stride_x": stride_x, "stride_y": stride_y}
                self.add("convolutional", shape, filters=filters, activation=self.activation(), **keys)

    def local(self):
        if self.shape.size <= 2000:
            filters, stride = self.rng.choice((1, 3, 8)), self.stride()
            keys = {"size": 3, "pad": 1} if self.chance(0.7) else {"size": 1}
            shape = self.strided(filters, stride, stride)
            self.add("local", shape, filters=filters, stride=stride, activation=self.activation(), **keys)

    def pool(self):
        size, stride = self.rng.choice(((2, 2), (2, 2), (2, 2), (2, 1), (3, 2), (3, 1)))
        stride = stride if min(self.shape[1:]) > 2 else 1
        self.add("maxpool", self.strided(self.shape.channels, stride, stride), size=size, stride=stride)

    def odd_pool(self):
        rng, (channels, height, width) = self.rng, self.shape
        size, stride_y, stride_x = rng.randint(1, 4), rng.randint(1, 3), rng.randint(1, 3)
        name, padding = rng.choice(("maxpool", "local_avgpool")), rng.randint(0, size - 1)
        blur = rng.choice((None, 1, 2)) if name == "maxpool" else None
        dense = height + padding - size + 1 - (blur == 2), width + padding - size + 1 - (blur == 2)
        if min(dense) >= 1:
            shape = channels, -(-dense[0] // stride_y), -(-dense[1] // stride_x)
            self.add(name, shape, size=size, stride_x=stride_x, stride_y=stride_y, padding=padding, antialiasing=blur)

    def channel_max(self):
        channels = self.rng.randint(1, self.shape.channels)
        self.add("maxpool", self.shape._replace(channels=channels), maxpool_depth=1, out_channels=channels)

    def join(self, *indices, groups=1):
        shape = self.shapes[indices[0]]._replace(channels=sum(self.shapes[i].channels for i in indices) // groups)
        keys = {"groups": groups, "group_id": self.rng.randrange(groups)} if groups > 1 else {}
        return self.add("route", shape, layers=self.listed(*indices), **keys)

    def route(self):
        if not self.shapes:
            return
        if self.chance(0.15):
            self.join(self.rng.choice([index for index, shape in enumerate(self.shapes) if shape]))
            return
        indices = [len(self.shapes) - 1, *self.rng.choices(self.same_sized(), k=self.rng.randint(0, 3))]
        self.rng.shuffle(indices)
        if sum(self.shapes[index].size for index in indices) <= MAX_VALUES:
            divisors = [n for n in (1, 1, 2, 3) if all(self.shapes[index].channels % n == 0 for index in indices)]
            self.join(*indices, groups=self.rng.choice(divisors))

    def shortcut(self, *others):
        if not self.shapes:
            return
        others = others or self.rng.choices(self.same_sized(), k=self.rng.choice((1, 1, 2, 3)))
        keys = {}
        if self.chance(0.2):
            keys["weights_type"] = self.rng.choice(("per_feature", "per_channel"))
            keys["weights_normalization"] = self.rng.choice(("relu", "softmax"))
        activation = "linear" if self.chance(0.6) else self.activation()
        self.add("shortcut", self.shape, from_=self.listed(*others), activation=activation, **keys)

    def upsample(self, stride=None):
        stride, (channels, height, width) = stride or self.rng.choice((1, 2, 3, -2, -3)), self.shape
        scale = 0.5 if self.chance(0.2) else None
        if stride > 0 and self.shape.size * stride**2 <= MAX_VALUES and max(height, width) * stride <= 64:
            self.add("upsample", (channels, height * stride, width * stride), stride=stride, scale=scale)
        elif stride < 0 and height % stride == width % stride == 0:
            self.add("upsample", (channels, height // -stride, width // -stride), stride=stride, scale=scale)

    def reorg(self):
        r, (channels, height, width) = self.rng.choice((2, 2, 2, 3)), self.shape
        if height % r == width % r == 0 and channels <= 64:
            name = "reorg" if channels % (r * r) == 0 and self.chance(0.7) else "reorg3d"
            self.add(name, (channels * r * r, height // r, width // r), stride=r)
        elif channels % (r * r) == 0 and max(height, width) * r <= 64:
            self.add("reorg", (channels // (r * r), height * r, width * r), stride=r, reverse=1)

    def crop(self):
        height, width = (self.rng.randint((side + 1) // 2, side) for side in self.shape[1:])
        keys = {"crop_height": height, "crop_width": width, "noadjust": self.rng.randint(0, 1)}
        self.add("crop", (self.shape.channels, height, width), **keys)

    def pointwise(self):
        name = self.rng.choice(("activation", "activation", "batchnorm", "batchnorm", "dropout", "empty"))
        self.add(name, self.shape, activation=self.activation() if name == "activation" else None)

    def connected(self, outputs, activation):
        keys = {"output": outputs, "batch_normalize": int(self.chance(0.3)), "activation": activation}
        self.add("connected", (outputs, 1, 1), **keys)

    # Patterns that a planner may fuse

    def conv_pool(self):
        first = self.convolution()
        self.pool()
        if self.chance(0.2):  # the value before the pool is needed too
            self.join(first)

    def conv_upsample(self):
        self.convolution(size=1)
        self.upsample(2)
        if self.chance(0.6):
            self.route()

    def route_pool(self):
        first = self.convolution()
        self.join(*self.rng.sample([first, self.convolution(stride=1)], 2))
        self.pool()

    def residual(self):
        first, channels = self.convolution(), self.shape.channels
        for _ in range(self.rng.randint(1, 2)):
            self.convolution(size=1, stride=1)
            self.convolution(channels, stride=1)
            if self.chance(0.2):
                self.add("dropout", self.shape)
            self.shortcut(first)
            first = len(self.shapes) - 1

    def strided_shortcut(self):
        first = self.convolution()
        if self.shape.height % 2 == self.shape.width % 2 == 0:
            self.convolution(stride=2)
        else:
            self.upsample(2)
        self.shortcut(first)

    def cross_stage(self):
        half = self.rng.choice((1, 3, 4, 8, 16))
        first = self.convolution(2 * half)
        self.join(first, groups=2)
        inner = self.convolution(half, stride=1)
        self.join(self.convolution(half, stride=1), inner)
        self.join(first, self.convolution(2 * half, 1, 1))
        self.pool()

    def pyramid(self):
        parts = [self.convolution(self.rng.choice((3, 8, 16)))]
        for size in (5, 9, 13):
            parts.insert(0, self.add("maxpool", self.shape, size=size, stride=1))
            self.join(*(parts if size == 13 else parts[-1:]))

    def squeeze_excite(self):
        first, shape = self.convolution(), self.shape
        self.add("avgpool", (shape.channels, 1, 1))
        self.convolution(shape.channels, 1, 1, "logistic")
        self.add("scale_channels", shape, from_=self.listed(first))

    def attention(self):
        first, shape, spatial = self.convolution(), self.shape, self.chance(0.4)
        self.convolution(1 if spatial else shape.channels, None, 1, "logistic")
        name, keys = ("scale_channels", {"scale_wh": 1}) if spatial else ("sam", {})
        self.add(name, shape, from_=self.listed(first), activation=self.activation(), **keys)

    # Endings

    def anchors(self, count, largest):
        return ",".join(f"{self.rng.uniform(1, largest):.2f}" for _ in range(2 * count))

    def yolo_heads(self):
        rng, classes = self.rng, self.rng.choice((1, 2, 5, 20))
        for number in range(rng.randint(1, 3)):
            if number:
                self.join(len(self.shapes) - 3)
                self.conv_upsample()
            self.convolution()
            mask, gaussian = rng.sample(range(4), rng.randint(1, 3)), self.chance(0.2)
            new_coords = not gaussian and self.chance(0.3)
            filters = len(mask) * (classes + (9 if gaussian else 5))
            self.convolution(filters, 1, 1, "logistic" if new_coords else "linear", batch_normalize=0)
            self.add(
                "Gaussian_yolo" if gaussian else "yolo",
                self.shape,
                classes=classes,
                num=4,
                mask=",".join(map(str, mask)),
                anchors=self.anchors(4, 20),
                scale_x_y=rng.choice((1, 1.05, 2)),
                new_coords=1 if new_coords else None,
                yolo_point=rng.choice(("center", "left_top", "right_bottom")) if gaussian else None,
                nms_kind=rng.choice(("default", "greedynms", "diounms")),
            )
            self.shapes[-1] = None

    def region(self):
        count, tree = self.rng.randint(1, 3), TREE_NAME if self.chance(0.3) else None
        classes = len(TREE_PARENTS) if tree else self.rng.choice((1, 4, 20))
        self.convolution(count * (classes + 5), 1, 1, "linear", batch_normalize=0)
        keys = {"softmax": int(self.chance(0.8)), "anchors": self.anchors(count, 4), "tree": tree}
        self.add("region", self.shape, classes=classes, num=count, **keys)

    def detection(self):
        side, boxes, classes = (self.rng.randint(1, 3) for _ in range(3))
        self.convolution(self.rng.choice((1, 4)))
        self.connected(side * side * (classes + 5 * boxes), "linear")
        keys = {"sqrt": self.rng.randint(0, 1), "softmax": self.rng.randint(0, 1)}
        self.add("detection", self.shape, classes=classes, coords=4, side=side, num=boxes, **keys)

    def classifier(self):
        if self.chance(0.5):
            self.add("avgpool", (self.shape.channels, 1, 1))
        self.connected(self.rng.choice(CHANNELS), self.activation())
        self.connected(len(TREE_PARENTS), "linear")
        keys = self.rng.choice(({}, {"groups": 3, "temperature": 2.5}, {"tree": TREE_NAME}))
        self.add("softmax", self.shape, **keys)
        if self.chance(0.3):
            self.add("cost", self.shape)
