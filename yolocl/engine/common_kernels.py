"""Launches for every stage but dense and depthwise convolution, from the kernels that all backends share."""

from __future__ import annotations

from typing import Any

import numpy as np

from yolocl.engine.calls import Call, pack_argument
from yolocl.engine.workspace import Workspace, activation_settings
from yolocl.graph.network import Floats
from yolocl.plan import stages
from yolocl.plan.stages import Stage, Tensor
from yolocl.runtime.launch import Kernel, Launch, fit_group
from yolocl.runtime.sources import Macros

POOL_KINDS = {"max": "MAXIMUM", "mean": "MEAN", "sum": "SUM"}

_MOST_IMAGES_IN_A_TEAM = 8
_VALUES_PER_MEMBER = 8


class CommonKernels:
    def __init__(self, workspace: Workspace, vector: int, group_size: int) -> None:
        self.workspace, self.vector, self.group_size = workspace, vector, group_size

    def items(self, tensor: Tensor, per_pixel: int) -> int:
        """The work-items that cover one image of `tensor`."""
        return tensor.shape.height if self.group_size == 1 else tensor.shape.pixels * per_pixel

    def bind(self, file: str, name: str, items: int, *arguments: Any, macros: Macros | None = None) -> Launch:
        """A kernel of kernels/common/ whose first argument is the arena, with `items` work-items for each image."""
        return self.build(_call(file, name, items, *arguments, macros=macros))

    def build(self, call: Call) -> Launch:
        workspace = self.workspace
        values = [pack_argument(value, workspace) for value in call.arguments]

        def kernel_for(group_size: int) -> Kernel:
            settings = {"VEC": self.vector, **workspace.precision.macros, "GROUP_SIZE": group_size, **call.macros}
            return workspace.context.kernel(call.file, call.name, settings, workspace.arena, *values)

        kernel, size = fit_group(kernel_for, self.group_size, workspace.context.device)
        groups = -(-call.items // size)
        return Launch(kernel, lambda images: (groups, images), (size, 1))

    def launch(self, stage: Stage) -> Launch:
        assert isinstance(stage, stages.Unary)
        source, output = stage.source, stage.output
        match stage:
            case stages.LocalConv():
                weights, biases = _local_weights(stage, self.vector)
                tasks, length = output.shape.pixels * output.span // self.vector, source.shape.channels
                images = max(n for n in range(1, _MOST_IMAGES_IN_A_TEAM + 1) if self.workspace.batch % n == 0)
                arguments: tuple[Any, ...] = source, output, stage.window, weights, biases
                return self._in_teams("local", "local_conv", tasks, length, *arguments, images=images)
            case stages.SoftmaxStage():
                bounds = np.array([*_softmax_starts(stage), output.shape.size], np.int32)
                runs, longest = len(bounds) - 1, int(np.diff(bounds).max())
                arguments = source, output, bounds, runs, float(stage.temperature)
                return self._in_teams("normalize", "softmax", runs, longest, *arguments)
        return self.build(self.call(stage))

    def call(self, stage: stages.Unary) -> Call:
        """For a stage whose work-items are independent of each other."""
        source, output = stage.source, stage.output
        vectors, elements = self.items(output, output.span // self.vector), self.items(output, output.span)
        match stage:
            case stages.Copy():
                macros, slope = activation_settings(stage.activation)
                aligned = all(n % self.vector == 0 for n in (source.offset, source.span, output.offset, output.span))
                settings = (float(stage.scale), float(stage.shift), slope)
                items, vector = (vectors, self.vector) if aligned else (elements, 1)
                return _call("copy", "copy", items, source, output, *settings, macros={**macros, "VEC": vector})
            case stages.Reduce():
                kind = POOL_KINDS[stage.kind]
                return _call("pool", "pool", vectors, source, output, stage.window, macros={"KIND": kind})
            case stages.Add():
                return self.add(stage, output, "linear")
            case stages.Multiply():
                return _call("combine", "multiply", vectors, source, output, stage.other)
            case stages.Gather():
                channel, pixel = np.divmod(stage.table().transpose(1, 2, 0), source.shape.pixels)
                table = (pixel * source.pitch + channel).astype(np.int32)
                return _call("select", "gather", elements, source, output, table)
            case stages.ChannelMaxStage():
                return _call("select", "channel_max", elements, source, output)
            case stages.Normalize():
                flags = "softmax" in stage.kind, "maxval" in stage.kind
                return _call("normalize", "normalize_channels", self.items(output, 1), source, output, *flags)
        raise TypeError(f"no kernel runs {stage.label}")

    def add(self, stage: stages.Add, output: Tensor, activation: str) -> Call:
        """The stage with an activation after it, into `output`."""
        channels = output.shape.channels
        factors = np.zeros((3, output.span), np.float32)
        factors[:, :channels] = stage.factors() if stage.factors else [[1], [1], [0]]
        factors[1, stage.other.shape.channels :] = 0
        macros, slope = activation_settings(activation)
        arguments = stage.source, output, stage.other, factors, slope
        return _call("combine", "add", self.items(output, output.span // self.vector), *arguments, macros=macros)

    def _in_teams(self, file: str, name: str, tasks: int, length: int, *arguments: Any, images: int = 1) -> Launch:
        """A kernel that uses common/team.cl, for tasks of `length` values in so many `images` at once.

        Its last argument is the team's size.
        """
        launch = self.bind(file, name, tasks, *arguments, macros={"IMAGES": images})
        group_size = launch.group_size[0]
        # More images shrink a team no further, since a GPU would have too few loads in flight.
        team_size = min(1 << (-(-length // (min(images, 2) * _VALUES_PER_MEMBER)) - 1).bit_length(), group_size)
        launch.kernel.set(1 + len(arguments), team_size)
        groups = -(-tasks // (group_size // team_size))
        return Launch(launch.kernel, lambda given: (groups, -(-given // images)), launch.group_size)


def _call(file: str, name: str, items: int, *arguments: Any, macros: Macros | None = None) -> Call:
    return Call(f"common/{file}.cl", name, items, arguments, macros or {})


def _local_weights(stage: stages.LocalConv, vector: int) -> tuple[Floats, Floats]:
    """With the biases, as kernels/common/local.cl reads them."""
    kernel, bias = stage.filters()
    missing = stage.output.span - len(bias)
    if missing:  # padding by nothing would still copy
        kernel = np.pad(kernel, ((0, 0), (0, 0), (0, missing), (0, 0), (0, 0), (0, 0)))
    vectors = kernel.reshape(stage.output.shape.pixels, -1, vector, *kernel.shape[3:])
    return vectors.transpose(0, 1, 4, 5, 3, 2), np.pad(bias, ((0, missing), (0, 0), (0, 0))).transpose(1, 2, 0)


def _softmax_starts(stage: stages.SoftmaxStage) -> list[int]:
    if stage.tree:
        return [start for start, _ in stage.tree.sibling_runs]
    size = stage.output.shape.size
    return list(range(0, size, size // stage.groups))
