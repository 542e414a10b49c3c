"""What runs under Oclgrind, which does under a million multiply-adds a second. Results are checked there too."""

import pyopencl as cl

from tests.support import blocks, int8
from tests.support.devices import model_of
from tests.support.models import POOL, assert_as_reference, assert_same_boxes, case_of, conv, picture, yolo
from tests.support.random_graphs import TREE_NAME, write_random_cfg
from tests.support.tilings import SMALL_TILE, force
from tests.support.videos import yuv_noise
from yolocl.backends.cpu.winograd_variants import VARIANTS
from yolocl.backends.gpu.int8.convolution import Int8Tile
from yolocl.backends.registry import open_backend
from yolocl.plan.precision import PRECISIONS
from yolocl.runtime.context import context_for
from yolocl.runtime.devices import list_devices

CONVOLUTIONS = [
    conv(17, 1),
    conv(17) + "[shortcut] from=-2 activation=linear" + POOL,
    conv(5) + "[upsample] stride=2",
    conv(8, more="stride=2"),
    conv(8, more="groups=2"),
    conv(8, more="groups=8"),
]
OTHER_LAYERS = [
    "[maxpool] size=3 stride=1 [local_avgpool] size=2 stride=1 [route] layers=0,1 [route] layers=2 groups=3 group_id=1",
    "[shortcut] from=0 activation=elu [reorg3d] stride=2 [upsample] stride=2 [shortcut] from=-2 activation=linear",
    "[avgpool] [scale_channels] from=-2 [maxpool] maxpool_depth=1 out_channels=3 [batchnorm]",
    "[local] filters=3 size=3 pad=1 activation=leaky [activation] activation=normalize_channels_softmax",
    "[crop] crop_width=3 crop_height=2 [softmax] groups=2",
]
HEADS = [
    yolo(3),
    conv(22, 1, "linear") + "[Gaussian_yolo] classes=2 num=2 anchors=3,4,4,3",
    conv(14, 1, "linear") + f"[region] classes=9 num=1 anchors=1,2 softmax=1 tree={TREE_NAME}",
    "[connected] output=28 activation=linear [detection] classes=2 coords=4 side=2 num=1 softmax=1",
]


def simulated_backend(name, precision="fp32", method="direct", tile=SMALL_TILE):
    (device,) = list_devices()
    assert "Oclgrind" in device.name
    backend = open_backend(context_for(device), name, PRECISIONS[precision])
    return backend, force(backend, tile, method) if name == "gpu" else None


def convolutions(folder, name, precision, method, tile=SMALL_TILE):
    network, weights, x = case_of(folder, "".join(CONVOLUTIONS), batch=3, width=6, height=2)
    backend, used = simulated_backend(name, precision, method, tile)
    assert_as_reference(model_of(network, weights, backend, batch=2), network, weights, x)
    assert used is None or method in used


def cpu_schedules(folder):
    """Each Winograd variant, in blocks and shared, and a depthwise stage fused with its neighbours."""
    backend = simulated_backend("cpu")[0]
    cases = [(conv(6, 1) + conv(6, more="groups=6") + conv(5, 1) + "[maxpool] size=3 stride=2", None)]
    for index, variant in enumerate(VARIANTS):
        cases += [(conv(9, more=f"stride={variant.stride}"), (index, n, backend.machine.panel)) for n in (0, 1)]
    for layers, choice in cases:
        if choice:
            backend.choose = lambda stage, batch, choice=choice: choice
        network, weights, x = case_of(folder, layers, width=7, height=3, channels=5)
        assert_as_reference(model_of(network, weights, backend), network, weights, x)


def gpu_int8(folder):
    layers = conv(6) + POOL + conv(16, 1, "mish") + conv(16, 1) + "[shortcut] from=-2 [upsample] stride=2"
    backend = open_backend(simulated_backend("cpu")[0].context, "gpu", PRECISIONS["int8"])
    backend.choose = lambda stage, batch: Int8Tile(32, 32, 4)
    int8.check(backend, *case_of(folder, layers + conv(16, more="groups=16"), batch=2, width=6, height=2))


def other_layers(folder, name):
    network, weights, x = case_of(folder, " ".join(OTHER_LAYERS), batch=2, width=6, height=4)
    assert_as_reference(model_of(network, weights, simulated_backend(name)[0], batch=2), network, weights, x)


def gpu_blocks(folder, precision, *names):
    """As on a GPU, with the sizes compiled in."""
    backend = simulated_backend("gpu", precision)[0]
    backend.context.compute_units, backend.group_size = 100, 8
    assert backend.specialised
    for name in names:
        blocks.check_case(folder, name, backend, width=7, height=6)
    assert blocks.check(folder, "[avgpool]", backend, width=27, height=20) == ["1 large_pool large_pool"]
    del backend.choose
    assert blocks.check(folder, conv(8, more="groups=2"), backend, channels=8, width=3, height=5) == ["1 grouped"]


def heads(folder, name):
    """From frames, through a candidate list that overflows."""
    write_random_cfg(0, folder)  # for its tree
    pictures = [picture(0, 1, 1), picture(1, 9, 4), picture(2, 3, 11), yuv_noise(5, 3)]
    for layers in HEADS:
        network, weights, _ = case_of(folder, layers, width=8, height=6)
        models = (model_of(network, weights, backend, batch=2) for backend in (simulated_backend(name)[0], None))
        found = [model.detect_batch(pictures, thresh=0, nms=0, letterbox=True) for model in models]
        for got, want in zip(*found, strict=True):
            assert len(got) > 0
            assert_same_boxes(got, want, thresh=0)


def faulty_kernel(folder):
    source = """
        kernel void faulty(global int *p) {
            p[0] = get_local_id(0), p[4 + get_local_id(0)] = 1;
            if (get_local_id(0)) barrier(CLK_LOCAL_MEM_FENCE);
        }"""
    context = context_for(list_devices()[0])
    queue, buffer = context.new_queue(), context.allocate(16)
    cl.Program(context.handle, source).build().faulty(queue, (2,), (2,), buffer)
    queue.finish()
