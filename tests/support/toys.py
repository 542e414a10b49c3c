"""Toy models whose answers are known, and images for them. Nothing here imports yolocl."""

import struct
from pathlib import Path

import cv2
import numpy as np

TRUNK = "[net]\nwidth=8\nheight=8\nchannels=3\n[avgpool]\n[convolutional]\nfilters={}\nsize=1\nactivation=linear\n"
RED_OR_BLUE = [[6, 0, -6], [-6, 0, 6]]  # from the mean of R, G and B to the two classes


def write_model(stem, cfg, bias, kernel):
    Path(f"{stem}.cfg").write_text(cfg)
    Path(f"{stem}.names").write_text("red\nblue\n")
    values = np.concatenate([bias, np.ravel(kernel)]).astype("<f4")
    Path(f"{stem}.weights").write_bytes(struct.pack("<3iq", 0, 2, 5, 0) + values.tobytes())


def write_toys():
    """Writes red.png, blue.jpg (both 80x40), and the models `toy` and `sorter` into the working folder.

    `toy` finds one box, the middle half of the image, and names it by the image's colour. `sorter` is a classifier.
    """
    head = "[yolo]\nmask=0\nnum=1\nanchors=4,4\nclasses=2\n"
    write_model("toy", TRUNK.format(7) + head, [0, 0, 0, 0, 9, -2, -2], [[0, 0, 0]] * 5 + RED_OR_BLUE)
    write_model("sorter", TRUNK.format(2) + "[softmax]\n", [0, 0], RED_OR_BLUE)
    cv2.imwrite("red.png", np.full((40, 80, 3), (0, 0, 255), np.uint8))
    cv2.imwrite("blue.jpg", np.full((40, 80, 3), (255, 0, 0), np.uint8))


def coco_annotations(file_name):
    """For a copy of red.png, with the box that `toy` finds."""
    return {
        "images": [{"id": 1, "file_name": file_name, "width": 80, "height": 40}],
        "categories": [{"id": 1, "name": "red"}, {"id": 2, "name": "blue"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [20, 10, 40, 20], "area": 800}],
    }
