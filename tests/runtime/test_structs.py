"""The host fills a kernel's struct by field name, from the kernel's own definition."""

import numpy as np
import pyopencl as cl
import pytest

from tests.support.devices import device_for
from yolocl.graph.candidates import CANDIDATE
from yolocl.runtime.context import context_for
from yolocl.runtime.sources import program_text
from yolocl.runtime.structs import Struct

TENSOR = {"width": 7, "height": 6, "span": 5, "channels": 4, "image_stride": 3, "pitch": 2, "offset": -1}
FIELDS = {"slope": 0.1, "filters": 9, "pixels": 8, "width": 11, "height": 10, "pooled": TENSOR}
FIELDS |= dict.fromkeys(["output", "upsampled", "residual"])
READER = """
    kernel void read_fields(global float *to, Epilogue e) {
        Epilogue literal = INITIALIZER;
        float found[] = {sizeof(e), e.pooled.offset, e.pooled.width, e.residual.span, e.height, e.slope,
                         literal.pooled.offset, literal.filters, literal.slope};
        for (int i = 0; i < 9; i++) to[i] = found[i];
    }"""


def test_a_kernel_reads_what_the_host_wrote():
    epilogue = Struct("gpu/splitk_reduce.cl", "Epilogue")
    macros = {"VEC": 4, "HALF": 0, "GROUP_SIZE": 1, "INITIALIZER": epilogue.initializer(FIELDS)}
    context, found = context_for(device_for("gpu")), np.zeros(9, np.float32)
    program = context._build(["-w"], program_text(epilogue.file, macros) + READER)
    queue, buffer = context.new_queue(), context.upload(found)
    program.read_fields(queue, (1,), (1,), buffer, epilogue.pack(FIELDS))
    cl.enqueue_copy(queue, found, buffer)
    np.testing.assert_array_equal(found, np.float32([epilogue.size, -1, 7, 0, 10, 0.1, -1, 9, 0.1]))


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        (FIELDS | {"depth": 1}, "depth"),
        ({name: value for name, value in FIELDS.items() if name != "pixels"}, "pixels"),
        (FIELDS | {"pooled": TENSOR | {"stride": 1}}, "stride"),
    ],
)
def test_a_missing_or_unknown_field_is_an_error(fields, name):
    with pytest.raises(ValueError, match=f"disagree on .* {name}"):
        Struct("gpu/conv.cl", "Epilogue").pack(fields)


def test_columns_give_the_same_bytes_as_rows():
    epilogue = Struct("fpga/conv.cl", "FloatEpilogue")
    rows = epilogue.pack_array({"slope": 0.1, "bias": bias} for bias in (1, 2, 3))
    np.testing.assert_array_equal(epilogue.pack_columns(3, {"slope": 0.1, "bias": [1, 2, 3]}), rows)
    with pytest.raises(ValueError, match=r"disagree on .* slope"):
        epilogue.pack_columns(3, {"bias": 0})


def test_a_struct_whose_layout_depends_on_the_device_is_refused():
    with pytest.raises(ValueError, match=r"cannot fill `global float \*arena`"):
        Struct("cpu/tasks.cl", "Memory").pack({})


def test_the_host_reads_candidates_as_the_kernel_writes_them():
    box = {"x": 0.25, "y": 0.5, "width": 2.0, "height": 4.0}
    fields = {"image": 1, "origin": 2, "class_id": 3, "score": 0.75}
    (row,) = Struct("common/decode.cl", "Candidate").pack_array([fields | box]).view(CANDIDATE)
    assert {name: row[name].tolist() for name in CANDIDATE.names} == fields | {"box": list(box.values())}
