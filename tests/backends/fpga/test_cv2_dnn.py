import numpy as np

from tests.support.models import picture, write_model
from yolocl.compat import dnn


def test_cv2_dnn_runs_on_the_circuit(emulator, tmp_path, monkeypatch):
    files, outputs = write_model(tmp_path), []
    for device in ("reference", "fpga"):
        monkeypatch.setenv("YOLOCL_DEVICE", device)
        net = dnn.readNet(*files)
        net.setPreferableTarget(dnn.DNN_TARGET_CUDA_FP16)
        net.setInput(dnn.blobFromImage(picture(), 1 / 255, (16, 12)))
        outputs.append(net.forward())
        assert [model.backend for model in net._session._models.values()] == [device]
    np.testing.assert_allclose(outputs[1], outputs[0], atol=1e-4)
