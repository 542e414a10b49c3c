"""Things that move, as detections and as videos, and a toy model that finds them."""

import numpy as np

from tests.support.toys import write_model
from yolocl.results.detections import Detections

WIDTH, HEIGHT = 96, 48
NAMES = ["person", "car", "truck"]


def write_spotter():
    """`spotter` puts a box of 16x16 around each red or blue spot. A dim spot has a low confidence."""
    net = f"[net]\nwidth={WIDTH}\nheight={HEIGHT}\nchannels=3\n"
    layers = "[convolutional]\nfilters=7\nsize=7\npad=1\nactivation=linear\n"
    head = "[yolo]\nmask=0\nnum=1\nanchors=16,16\nclasses=2\n"
    by_colour = np.array([[0, 0, 0]] * 4 + [[20, 0, 20], [12, 0, -12], [-12, 0, 12]]) / 49
    write_model("spotter", net + layers + head, [0, 0, 0, 0, -14, 0, 0], np.repeat(by_colour, 49))


def spots(*places):
    """A frame with a spot at each (x, y), red unless a colour follows. Its box's bottom centre is (x, y + 8)."""
    frame = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for x, y, *colour in places:
        frame[y - 3 : y + 4, x - 3 : x + 4] = colour or (0, 0, 255)
    return frame


def walking(number):
    """One spot goes right along y = 10 for 25 frames, then comes back, and so on."""
    return spots((10 + 3 * (25 - abs(number % 50 - 25)), 10))


def standing_at(*things):
    """Detections of 40x80 in 640x480, from (x, y) of the bottom centre, then perhaps a confidence and a class id."""
    rows = np.array([(*thing, *(0.9, 0)[len(thing) - 2 :]) for thing in things], np.float32).reshape(-1, 4)
    x, y, confidence, class_id = rows.T
    names = [NAMES[int(number)] for number in class_id]
    return Detections(
        np.stack([x - 20, y - 80, x + 20, y], 1), confidence, class_id.astype(np.int32), names, (640, 480)
    )
