"""A typical cv2.dnn script, which knows nothing of yolocl: `opencv_script.py CFG WEIGHTS IMAGE WIDTH HEIGHT OUT`."""

import json
import sys

import cv2
import numpy as np

cfg, weights, image_path, width, height, out = sys.argv[1:]
size = int(width), int(height)
image = cv2.imread(image_path)

net = cv2.dnn.readNetFromDarknet(cfg, weights)
net.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
net.setPreferableTarget(cv2.dnn.DNN_TARGET_CPU)
names = net.getLayerNames()
outputs = [names[i - 1] for i in net.getUnconnectedOutLayers()]
net.setInput(cv2.dnn.blobFromImage(image, 1 / 255, size, swapRB=True, crop=False))
heads = net.forward(outputs)

boxes, confidences, class_ids = [], [], []
for row in np.vstack(heads):
    class_id = np.argmax(row[5:])
    if row[5 + class_id] > 0.3:
        x, y, w, h = row[:4] * np.array([image.shape[1], image.shape[0]] * 2)
        boxes.append([int(x - w / 2), int(y - h / 2), int(w), int(h)])
        confidences.append(float(row[5 + class_id]))
        class_ids.append(int(class_id))
found = [[class_ids[i], confidences[i], *boxes[i]] for i in cv2.dnn.NMSBoxes(boxes, confidences, 0.3, 0.4)]

net.setInput(cv2.dnn.blobFromImages([image, image[::-1]], 1, (96, 64), swapRB=True), scalefactor=1 / 255)
batch = net.forward(net.getUnconnectedOutLayersNames())

model = cv2.dnn_DetectionModel(cv2.dnn.readNet(weights, cfg))
model.setInputParams(size=size, scale=1 / 255, swapRB=True)
detected = {"all": model.detect(image), "by class": model.detect(image, 0.3, 0.4)}
model.setNmsAcrossClasses(True)
detected["across classes"] = model.detect(image, confThreshold=0.3, nmsThreshold=0.4)

shape = 2, 3, 64, 96
ids, *shapes = net.getLayersShapes(shape)
report = {
    "counts": [[net.getFLOPS(i, shape), *net.getMemoryConsumption(i, shape)] for i in ids.tolist()],
    "shapes": [[[blob.tolist() for blob in blobs] for blobs in side] for side in shapes],
    "blobs": [[[*blob.shape, float(blob.flat[-1])] for blob in net.getLayer(name).blobs] for name in names],
    "types": net.getLayerTypes(),
    "layers": [[name, net.getLayer(net.getLayerId(name)).type] for name in names],
    "outputs": outputs,
    "boxes": {"script": found} | {key: np.column_stack(value).tolist() for key, value in detected.items()},
}
np.savez(out, *heads, *batch, report=json.dumps(report))
