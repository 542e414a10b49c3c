"""`classifier predict`."""

from __future__ import annotations

from functools import partial

from yolocl.api.model import Model
from yolocl.compat._program.job import DarknetJob
from yolocl.compat._program.prompts import image_names, timed
from yolocl.errors import InputError
from yolocl.graph.layers import Softmax
from yolocl.media.images import as_frame


def run(job: DarknetJob) -> None:
    network, data = job.network, job.data
    assert data
    if network.heads or network.layers[-1].shape.pixels > 1:
        raise InputError(f"{job.request.cfg} is not a classifier; for a detector, use `detector test`")
    tree = next((layer.tree for layer in reversed(network.layers) if isinstance(layer, Softmax)), None)
    with Model(job.load()) as model:
        names = model.names
        top = min(job.request.t or data.top, len(names))
        job.console.write(f" classes = {data.classes or len(names)}, output in cfg = {len(names)} \n")
        for name in image_names(job):
            try:
                frame = as_frame(name, network.input_shape.channels)
                job.console.write("{} {}\n".format(*model.size))
                best = timed(job, name, partial(model.classify, frame, top))
            except InputError as error:
                job.console.fail(error)
                continue
            for class_id, label, confidence in best:
                line = f"{label}: {confidence:f}"
                if tree:
                    parent = tree.parents[class_id]
                    line = f"{class_id}, {line}, parent: {names[parent] if parent >= 0 else 'Root'} "
                job.console.write(f"{line}\n")
