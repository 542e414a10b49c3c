import re
from pathlib import Path

import cv2
import numpy as np
import pytest

import yolocl
from tests.support.conformance import REPOSITORY
from tests.support.models import CLASSIFIER, DETECTOR, conv, picture, write_model, yolo
from tests.support.processes import run_python
from yolocl.compat import dnn

TWO_HEADS = DETECTOR + "[route] layers=0" + yolo(3)


@pytest.fixture
def files(tmp_path):
    return tuple(map(str, write_model(tmp_path, TWO_HEADS)))


@pytest.fixture
def net(files):
    return dnn.readNetFromDarknet(*files)


def blob(width=16, height=12, images=1):
    return dnn.blobFromImages([picture(seed) for seed in range(images)], 1 / 255, (width, height), swapRB=True)


def heads(net, x):
    net.setInput(x)
    return net.forward(net.getUnconnectedOutLayersNames())


def test_layers_have_opencvs_names_and_ids(net):
    trunk = "conv_0 leaky_1 pool_1 conv_2 leaky_3 conv_3 permute_4 yolo_4 identity_5 conv_6 permute_7 yolo_7"
    assert net.getLayerNames() == tuple(trunk.split())
    assert net.getUnconnectedOutLayersNames() == ("yolo_4", "yolo_7")
    assert net.getUnconnectedOutLayers().tolist() == [8, 12]
    assert (net.getLayerId("yolo_7"), net.getLayerId("nothing"), net.getLayer(12).type) == (12, -1, "Region")
    assert net.getLayer(0).outputNameToIndex("im_info") == -1


@pytest.mark.parametrize("size", [(16, 12), (8, 20)])
def test_rows_hold_the_boxes_of_detect_at_the_blobs_size(files, net, size):
    x = blob(*size)
    rows = np.vstack(heads(net, x))
    assert rows.shape == (2 * size[0] * size[1] * 5 // 4, 8)
    found = yolocl.load(*files, size=size).detect_tensor(x[0], (1, 1), thresh=0.2, nms=0)
    boxes, classes = np.nonzero(rows[:, 5:])
    order = np.argsort(-rows[boxes, 5 + classes], kind="stable")
    centres, halves = rows[boxes[order], :2], rows[boxes[order], 2:4] / 2
    assert classes[order].tolist() == found.class_id.tolist() != []
    np.testing.assert_allclose(np.hstack([centres - halves, centres + halves]), found.xyxy, atol=1e-5)


def test_a_batch_adds_an_axis(net):
    x = blob(images=18)
    alone, together = heads(net, x[17:]), heads(net, x)
    assert [rows.shape for rows in together] == [(18, 96, 8), (18, 384, 8)]
    np.testing.assert_allclose(together[1][17], alone[1], atol=1e-5)


def test_the_device_gives_what_the_reference_gives(files, net, monkeypatch):
    want = heads(net, blob(images=2))
    monkeypatch.delenv("YOLOCL_DEVICE")
    on_device = dnn.readNet(*files)
    on_device.setPreferableBackend(dnn.DNN_BACKEND_CUDA)
    on_device.setPreferableTarget(dnn.DNN_TARGET_CUDA)  # without a GPU, the default device serves
    for got, rows in zip(heads(on_device, blob(images=2)), want, strict=True):
        np.testing.assert_allclose(got, rows, atol=1e-4)


def test_every_way_of_reading_gives_the_same_net(files, net):
    cfg, weights = files
    text, values = Path(cfg).read_bytes(), Path(weights).read_bytes()
    Path("no suffix").write_bytes(values)
    nets = [
        dnn.readNet(weights, cfg),
        dnn.readNet(Path(cfg), Path(weights)),
        dnn.readNet(model="no suffix", config=cfg),
        dnn.readNet("darknet", values, text),
        dnn.readNet(framework="Darknet", bufferModel=bytearray(values), bufferConfig=text),
        dnn.readNetFromDarknet(np.frombuffer(text, np.uint8), np.frombuffer(values, np.uint8)),
        dnn.readNetFromDarknet(cfgFile=cfg, darknetModel=weights),
        dnn.readNetFromDarknet(bufferCfg=text, bufferModel=values),
    ]
    Path(cfg).unlink()  # a net outlives its files, even at a new size
    Path(weights).unlink()
    for other in nets:
        np.testing.assert_array_equal(heads(other, blob(8, 8))[0], heads(net, blob(8, 8))[0])


def test_set_input_copies_and_scales(net):
    pixels = dnn.blobFromImage(picture(), size=(16, 12), ddepth=cv2.CV_8U)
    want = heads(net, (pixels - np.reshape([1, 2, 3], (3, 1, 1))) / 255)[1]
    net.setInput(pixels, scalefactor=1 / 255, mean=(1, 2, 3))
    pixels[:] = 0
    np.testing.assert_allclose(net.forward(), want, atol=1e-5)
    assert net.getPerfProfile()[0] > 0


def test_inner_layers_can_be_asked_for(files, net):
    net.setInput(blob())
    first, head_input = yolocl.load(*files).forward(blob(), [0, 3])
    np.testing.assert_array_equal(net.forward("leaky_1"), first)
    np.testing.assert_array_equal(net.forward(["permute_4", "conv_3"])[0], head_input.transpose(0, 2, 3, 1))
    with pytest.raises(yolocl.YoloclError, match=r"conv_0 is fused.*ask for leaky_1"):
        net.forward("conv_0")


def test_every_form_of_forward(net):
    net.setInputsNames(["image"])
    net.setInput(blob(), "image")
    first, last = net.forward(["yolo_4", "yolo_7"])
    np.testing.assert_equal(net.forward(None), last)
    for outputs in (net.forward(None, "yolo_4"), net.forward(["yolo_4"], None), net.forwardAndRetrieve(["yolo_4"])[0]):
        np.testing.assert_equal(outputs, (first,))
    for outputs in (net.forward([]), net.forward([np.zeros(1)]), net.forward(outputBlobs=None)):
        np.testing.assert_equal(outputs, (last,))


def test_shapes_work_and_memory_are_counted_as_opencv_counts_them(tmp_path):
    net, shape = dnn.readNet(*write_model(tmp_path, conv(4) + yolo(3, anchors=1))), (2, 3, 4, 6)
    ids, inputs, outputs = net.getLayersShapes(shape)
    assert ids.tolist() == [0, 1, 2, 3, 4, 5]
    want = [[2, 3, 4, 6], [2, 4, 4, 6], [2, 4, 4, 6], [2, 8, 4, 6], [2, 4, 6, 8], [2, 24, 8]]
    assert [each[0].tolist() for each in outputs] == want
    assert [each.tolist() for each in inputs[5]] == [want[4], want[0]]
    flops = [0, 192 * 55, 192, 384 * 9, 0, 60 * (384 + 144)]
    assert [net.getFLOPS(number, shape) for number in range(6)] == flops
    assert net.getFLOPS([shape]) == net.getFLOPS(netInputShape=shape) == sum(flops)
    assert net.getMemoryConsumption(shape) == (4 * (112 + 40 + 2), 4 * (144 + 2 * 192 + 3 * 384))
    assert net.getLayerTypes() == ("Convolution", "Permute", "ReLU", "Region", "__NetInputLayer__")
    assert net.getLayersCount("Convolution") == 2


def test_parameters_can_be_read_but_not_changed(files, net):
    values = np.fromfile(files[1], np.float32)[5:]
    assert net.getParam("conv_0", 1).tolist() == [values[:8].tolist()]
    assert net.getParam(1).tolist() == values[8:224].reshape(8, 3, 3, 3).tolist()
    assert net.getLayer(layerName="yolo_4").blobs[0].tolist() == [[3, 4, 3, 4]]
    with pytest.raises(ValueError, match="read-only"):
        net.getLayer(1).blobs[0][:] = 0


@pytest.mark.filterwarnings("error")
def test_silu_is_swish(tmp_path):
    want = heads(dnn.readNet(*write_model(tmp_path, conv(4, activation="swish") + yolo(3))), blob())
    cfg, weights = write_model(tmp_path, conv(4, activation="swish") + yolo(3))
    cfg.write_text(cfg.read_text().replace("swish", "silu"))
    net = dnn.readNet(cfg, weights)
    np.testing.assert_equal(heads(net, blob()), want)
    assert (net.getLayer(2).name, net.getLayer(2).type) == ("silu_1", "Swish")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("written", ["", "width=15 height=13 channels=3", "width=1 height=1", "width=99999 height=8"])
def test_the_blob_sets_the_size_whatever_the_cfg_says(tmp_path, written):
    layers = conv(4) + conv(4, more="stride=4") + "[upsample] stride=4 [route] layers=-1,0" + yolo(3)
    cfg, weights = write_model(tmp_path, layers)
    want = heads(dnn.readNet(cfg, weights), blob(8, 12))
    cfg.write_text("\n".join(f"[net] {written} {layers}".split()))
    net = dnn.readNet(cfg, weights)
    np.testing.assert_equal(heads(net, blob(8, 12)), want)
    with pytest.raises(yolocl.ModelError, match="The input is 10x12; the nearest sizes that work are 8x12 and 12x12"):
        heads(net, blob(10, 12))


def test_the_manual_mends_scripts_for_older_opencv(net):
    manual = (REPOSITORY / "docs" / "migration.md").read_text(encoding="utf-8")
    old, new = (re.search(rf"(?m)^\{sign}(.*getUnconnectedOutLayers\(\).*)", manual)[1] for sign in "-+")
    scope = {"net": net, "names": net.getLayerNames()}
    with pytest.raises(IndexError):
        exec(old, scope)
    exec(new, scope)
    assert scope["outputs"] == ["yolo_4", "yolo_7"]


def test_classifiers(tmp_path):
    net = dnn.readNet(*write_model(tmp_path, CLASSIFIER))
    assert heads(net, blob(images=2))[0].shape == (2, 9, 1, 1)
    with pytest.raises(yolocl.YoloclError, match="use predict"):
        dnn.DetectionModel(net).detect(picture())
    net = dnn.readNet(*write_model(tmp_path, conv(2) + "[connected] output=5 activation=linear [softmax]"))
    assert heads(net, blob(images=2))[0].shape == (2, 5)
    with pytest.raises(yolocl.YoloclError, match=r"the blob is 8x8, but the weights of model\.cfg fit only 16x12"):
        heads(net, blob(8, 8))


def test_detection_model_gives_whole_pixels_inside_the_frame(files):
    model = dnn.DetectionModel(*files).setInputSize(16, 12).setInputScale(1 / 255).setInputSwapRB(True)
    class_ids, confidences, boxes = model.detect(picture(width=200, height=100), 0.3)
    assert (class_ids.dtype, confidences.dtype, boxes.dtype) == (np.int32, np.float32, np.int32)
    assert confidences.min() >= 0.3
    assert boxes.min() == 0 and (boxes[:, :2] + boxes[:, 2:]).max(axis=0).tolist() == [200, 100]
    by_class = model.detect(picture(width=200, height=100), 0.3, 0.1)[0]
    across = model.setNmsAcrossClasses(True).detect(picture(width=200, height=100), 0.3, 0.1)[0]
    assert len(boxes) > len(by_class) > len(across) > 0
    assert model.detect(picture(), 1.0) == ((), (), ())


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net: net.forward(), "call setInput"),
        (lambda net: net.forward("yolo_82"), "no layer 'yolo_82'; its outputs are yolo_4, yolo_7"),
        (lambda net: net.setInput(picture()), r"must be \[N, 3, H, W\], not \[15, 20, 3\]"),
        (lambda net: net.getFLOPS((3, 12, 16)), r"must be \(N, 3, H, W\)"),
        (lambda net: net.getParam("leaky_1"), "has 0 parameters"),
        (lambda net: dnn.ClassificationModel(net).classify(picture()), "one output, not 2"),
        (lambda net: dnn.SegmentationModel(net).segment(picture()), "a map for each class"),
        (lambda net: net.setInput(None), "not NoneType"),
        (lambda net: net.setInput(blob(), "images"), "none called 'images'"),
        (lambda net: net.setPreferableTarget("cuda"), "DNN_TARGET_"),
        (lambda net: dnn.DetectionModel(net).detect(None), "was the image read"),
        (lambda net: dnn.readNet("model.weights"), "give the cfg too"),
        (lambda net: dnn.readNetFromDarknet("model.cfg"), "give the weights too"),
        (lambda net: dnn.readNetFromDarknet("model.cfg", 7), "a path or a buffer"),
        (lambda net: dnn.readNetFromDarknet("model.weights", "model.cfg"), "swapped"),
        (
            lambda net: dnn.readNetFromDarknet("model.cfg", Path("model.weights").read_bytes()[:99]),
            "^bufferModel has 99",
        ),
        (lambda net: dnn.readNetFromDarknet(b"[net]\nwidth=4\nheight=4\nchannels=3\n[batchnorm]", b""), "yolocl.load"),
    ],
)
def test_mistakes_are_explained(net, mistake, message):
    with pytest.raises(yolocl.YoloclError, match=message):
        mistake(net)


def test_other_names_and_formats_are_opencvs():
    assert dnn.NMSBoxes is cv2.dnn.NMSBoxes and "blobFromImage" in dir(dnn)
    assert not hasattr(dnn, "nothing")
    for read in (dnn.readNet, dnn.DetectionModel):
        with pytest.raises((cv2.error, SystemError)) as caught:  # OpenCV's constructors wrap their errors
            read("missing.onnx")
        assert "missing.onnx" in str(caught.value.__cause__ or caught.value)


def test_install_after_a_plain_import(files):
    script = """
        import sys
        import yolocl
        yolocl.compat.install()
        yolocl.compat.install()
        import cv2
        from cv2.dnn import readNetFromDarknet
        print(readNetFromDarknet(*sys.argv[1:]).getUnconnectedOutLayersNames(), cv2.dnn.DNN_BACKEND_HALIDE)
        print(type(cv2.dnn_DetectionModel(cv2.dnn.readNet(*sys.argv[1:]))).__module__.partition(".")[0])
        try:
            cv2.dnn.readNet("missing.onnx")
        except cv2.error:
            print("OpenCV's")
    """
    assert run_python(script, *files).splitlines() == ["('yolo_4', 'yolo_7') 1", "yolocl", "OpenCV's"]
