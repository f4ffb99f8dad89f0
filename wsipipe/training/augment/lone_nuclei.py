"""Lone oval nuclei on an even ground, as in mucus, cartilage, colloid or a smear.

The labelled sets hold almost none, and without them a network takes such nuclei for specks of ink.
"""

import cv2
import numpy as np
from numpy.random import Generator

from wsipipe.slides.colour.stains import EOSIN, HAEMATOXYLIN
from wsipipe.training.augment.colour import from_density, log_uniform, random_factor, smooth_noise
from wsipipe.training.augment.immunostain import BROWNS, COUNTERSTAINS, between

_RADII_UM, _GIANT_RADII_UM = (2.2, 7), (7, 16)
_PURPLES = np.array([HAEMATOXYLIN, [0.45, 0.8, 0.35]])
_PINKS = np.array([EOSIN, [0.2, 0.85, 0.4]])
_TANS = np.array([BROWNS[1], [0.1, 0.33, 0.94]])


def lone_nuclei(side_px: int, mpp: float, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """uint8 RGB, and int32 labels at twice its size."""
    labels = _scattered(2 * side_px, mpp / 2, rng)
    count, shape = int(labels.max()) + 1, (side_px, side_px)
    ground = between((_PINKS, _TANS, _TANS, COUNTERSTAINS)[rng.integers(4)], rng)
    is_brown_ground = ground[2] > ground[1]
    # A stained ground and a grainy inside are what tell these from blue ink on bare glass.
    ground = ground * log_uniform(rng, 0.05, 0.8 if is_brown_ground else 0.4)
    blue = between(COUNTERSTAINS if rng.random() < 0.6 else _PURPLES, rng) * log_uniform(
        rng, 0.25, 1
    )
    colours = blue * random_factor(rng, 0.2, count)[:, None] + rng.uniform(0, 0.6) * ground
    if not is_brown_ground and rng.random() < 0.6:
        is_brown = rng.random(count) < rng.random()
        colours[is_brown] = between(BROWNS, rng) * log_uniform(rng, 0.6, 2.5)
    colours[0] = ground
    density = cv2.resize(colours.astype(np.float32)[labels], shape, interpolation=cv2.INTER_AREA)
    grain = np.exp(smooth_noise(shape, rng.uniform(1.5, 6), rng) * rng.uniform(0.02, 0.2))
    rgb = from_density(density * grain[..., None])
    return cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.3, 1)), labels


def _scattered(side_px: int, mpp: float, rng: Generator) -> np.ndarray:
    """Ovals that don't touch. Some images get none."""
    labels, taken = np.zeros((side_px, side_px), np.int32), np.empty((0, 3))
    typical_px = log_uniform(rng, *(_GIANT_RADII_UM if rng.random() < 0.2 else _RADII_UM)) / mpp
    for x, y in rng.uniform(0, side_px, (max(0, int(rng.integers(-3, 22))), 2)):
        stretch = rng.uniform(1, 1.35)
        radii = typical_px * random_factor(rng, 0.15) * np.array([stretch, 1 / stretch])
        if (np.hypot(taken[:, 0] - x, taken[:, 1] - y) > taken[:, 2] + radii[0] + 2).all():
            taken = np.vstack([taken, [x, y, radii[0]]])
            oval = (x, y), tuple(2 * radii), rng.uniform(0, 180)
            cv2.ellipse(labels, oval, (len(taken),), cv2.FILLED)
    return labels
