"""What light, a lens and a sensor do to a scene."""

from __future__ import annotations

import functools

import cv2
import numpy as np

from .backgrounds import clouds
from .chance import Chance, Pixels


def photograph(chance: Chance, scene: Pixels, most_blur: float) -> Pixels:
    """`most_blur` is in pixels. One picture in twelve stays clean, like a screenshot."""
    if chance.happens(1 / 12):
        return scene
    picture = _expose(chance, _blur(chance, _light(chance, scene), most_blur))
    side = len(picture)
    if chance.happens(0.35):  # a small sensor, whose noise and blocks are then enlarged
        small = round(side / chance.uniform(1, np.clip(most_blur, 1, 2.6)))
        picture = cv2.resize(picture, (small, small))
    if chance.happens(0.7):
        noise = chance.crop(_noise(chance.happens(0.5)), len(picture), len(picture))
        strength = chance.scale(1, 12) / 32
        picture = cv2.addWeighted(picture, 1, noise, strength, -128 * strength)
    if chance.happens(0.3):
        sharpening = chance.uniform(0.3, 1.5)
        picture = cv2.addWeighted(picture, 1 + sharpening, cv2.blur(picture, (5, 5)), -sharpening, 0)
    if chance.happens(0.4):
        _, data = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, chance.whole(20, 90)])
        picture = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
    return cv2.resize(picture, (side, side))


def _light(chance: Chance, scene: Pixels) -> Pixels:
    side = len(scene)
    shade = clouds(chance, side, chance.whole(2, 5), chance.uniform(90, 240), 255)
    if chance.happens(0.2):  # a shadow with an edge
        shadow = clouds(chance, side, 3, 0, 255) > 150
        shade = cv2.blur(np.where(shadow, cv2.convertScaleAbs(shade, alpha=chance.uniform(0.45, 0.8)), shade), (9, 9))
    if chance.happens(0.08):  # the moire of a screen
        wave = 235 + 20 * np.sin(np.arange(side) * chance.scale(0.2, 2.5))
        shade = cv2.multiply(shade, np.tile(wave.astype(np.uint8), (side, 1)), scale=1 / 255)
    lit = cv2.multiply(scene, cv2.cvtColor(shade, cv2.COLOR_GRAY2BGR), scale=1 / 240)
    if chance.happens(0.3):
        glare = np.zeros((64, 64), np.uint8)
        centre, axes = (chance.whole(8, 56), chance.whole(8, 56)), (chance.whole(2, 30), chance.whole(1, 6))
        cv2.ellipse(glare, centre, axes, chance.uniform(0, 180), 0, 360, (chance.whole(60, 200),), -1)
        glow = cv2.resize(cv2.GaussianBlur(glare, (0, 0), chance.uniform(0.7, 4)), (side, side))
        lit = cv2.add(lit, cv2.cvtColor(glow, cv2.COLOR_GRAY2BGR))
    return lit


def _blur(chance: Chance, picture: Pixels, most: float) -> Pixels:
    if chance.happens(0.25):
        return picture
    amount = chance.scale(0.4, max(most, 0.5))
    if chance.happens(0.75):
        return cv2.GaussianBlur(picture, (0, 0), amount)
    reach = min(5, round(1.5 * amount))  # a shaking hand
    trail = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    offset = chance.whole(0, 2 * reach)
    cv2.line(trail, (0, offset), (2 * reach, 2 * reach - offset), (1,))
    return cv2.filter2D(picture, -1, (trail if chance.happens(0.5) else trail.T) / trail.sum())


def _expose(chance: Chance, picture: Pixels) -> Pixels:
    """Tint, saturation, haze and brightness."""
    saturation = chance.pick((0, 0.5, 1, 1, 1.3))
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    gains = chance.uniform(0.45, 1.25) * np.exp(chance.normal(0, chance.pick((0, 0.05, 0.18)), (3, 1)))
    haze = chance.pick((0, 0, 1)) * chance.uniform(0, 0.45)
    return cv2.transform(picture, np.hstack([mix * gains * (1 - haze), gains * haze * 200]))


@functools.cache
def _noise(coloured: bool) -> Pixels:
    """With a mean of 128 and a deviation of 32."""
    values = Chance(0).normal(128, 32, (768, 768, 3 if coloured else 1))
    return np.ascontiguousarray(np.broadcast_to(values.clip(0, 255).astype(np.uint8), (768, 768, 3)))
