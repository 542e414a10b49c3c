import importlib.util
import os
import subprocess
import sys
import tempfile

import cv2
import numpy as np
import pytest

import yolocl
from tests.support.conformance import REPOSITORY
from tests.support.models import picture, write_model
from tests.support.server import serving

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")

# Ray leaves threads and signal handlers behind, so it gets a process of its own.
JOB = """
import os, sys
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")  # the second means loopback only
import ray, yolocl

cfg, weights, photos, folder = sys.argv[1:]
ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20, _temp_dir=folder)
assert ray.util.get_node_ip_address() == "127.0.0.1"
ray.data.read_binary_files(photos, include_paths=True, override_num_blocks=4).map_batches(
    yolocl.RayDetector,
    fn_constructor_kwargs={"model": cfg, "weights": weights, "device": "reference", "column": "bytes"},
    compute=ray.data.ActorPoolStrategy(size=1),
    batch_size=1,
).write_parquet(f"{photos}/../found")
"""


def rows_of(found):
    return [{**row._asdict(), "xyxy": list(row.xyxy)} for row in found]


def test_on_a_local_cluster(tmp_path):
    cfg, weights = write_model(tmp_path)
    (photos := tmp_path / "photos").mkdir()
    for seed in range(3):
        cv2.imwrite(str(photos / f"{seed}.png"), picture(seed, width=20 + seed))
    (photos / "bad.png").write_text("<html>")
    # Without this file in its home, Ray asks the clouds' metadata addresses where it is, even with statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with serving() as proxy, tempfile.TemporaryDirectory() as folder:  # a short path, for Ray's sockets
        confined = {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "no_proxy": "127.0.0.1,localhost"}
        confined |= {"http_proxy": proxy.url, "https_proxy": proxy.url}
        command = [sys.executable, "-c", JOB, cfg, weights, photos, folder]
        job = subprocess.run(
            command, cwd=REPOSITORY, env=os.environ | confined, capture_output=True, text=True, timeout=300
        )
    assert (job.returncode, proxy.requests) == (0, []), job.stderr
    table = pytest.importorskip("pyarrow.parquet").read_table(tmp_path / "found")
    *good, bad = sorted(table.to_pylist(), key=lambda row: row["path"])
    model = yolocl.load(cfg, weights, device="reference")
    assert [row["detections"] for row in good] == [rows_of(model.detect(photos / f"{seed}.png")) for seed in range(3)]
    assert good[0]["detections"] and good[0]["error"] is None
    assert (bad["detections"], bad["error"]) == ([], "bytes: this is an HTML page, not an image")


def test_rgb_arrays_and_paths(tmp_path):
    files = write_model(tmp_path)
    cv2.imwrite(path := str(tmp_path / "a.png"), picture())
    detector = yolocl.RayDetector(*files, device="reference", thresh=0.3)
    wanted = rows_of(yolocl.load(*files, device="reference").detect(picture(), thresh=0.3))
    for images in (picture()[None, :, :, ::-1], np.array([path])):
        result = detector({"image": images, "id": [7]})
        assert (list(result), result["detections"].to_pylist()) == (["id", "detections", "error"], [wanted])
    with pytest.raises(yolocl.YoloclError, match="no column 'image'; give one of bytes"):
        detector({"bytes": []})
