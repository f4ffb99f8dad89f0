"""Colour augmentation in optical density: other labs' stains, and other scanners."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from wsipipe.slides.colour.stains import EOSIN, HAEMATOXYLIN, OPTICAL_DENSITY

_FROM_STAINS = np.stack([HAEMATOXYLIN, EOSIN, np.cross(HAEMATOXYLIN, EOSIN)])
_TO_STAINS = np.linalg.inv(_FROM_STAINS)
COLOUR_NOISE_SHARE = 0.12
_EXTREME_SHARE = 0.14
_PALEST, _DENSEST = 0.22, 3.2


def random_factor(rng: Generator, spread: float, size: int | None = None) -> np.ndarray:
    return np.exp(rng.uniform(-spread, spread, size))


def log_uniform(rng: Generator, least: float, most: float) -> float:
    return math.exp(rng.uniform(math.log(least), math.log(most)))


def smooth_noise(shape: tuple[int, ...], grain_px: float, rng: Generator) -> np.ndarray:
    """float32 noise with a deviation of about 1, whose blobs are about `grain_px` wide."""
    coarse = rng.standard_normal([math.ceil(side / grain_px) + 2 for side in shape[:2]], np.float32)
    enlarged = cv2.resize(coarse, None, fx=grain_px, fy=grain_px, interpolation=cv2.INTER_CUBIC)
    return 1.2 * enlarged[: shape[0], : shape[1]]


def from_density(density: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(np.exp(density * -math.log(10), dtype=np.float32), alpha=255)


def restain(rgb: np.ndarray, rng: Generator, strength: float) -> np.ndarray:
    """Change the amount and hue of each stain, the contrast and the white point."""
    stains = _FROM_STAINS * random_factor(rng, 0.3 * strength, 3)[:, None]
    stains[:2] += rng.normal(0, 0.05 * strength, (2, 3))
    mixing = _TO_STAINS @ stains * random_factor(rng, 0.35 * strength)
    if rng.random() < _EXTREME_SHARE * strength:
        mixing = mixing * log_uniform(rng, _PALEST, _DENSEST)
    density = cv2.transform(cv2.LUT(rgb, OPTICAL_DENSITY), mixing.T).clip(1e-6)
    contrast = float(random_factor(rng, 0.2 * strength))
    density = 0.4 * np.exp(np.log(density / 0.4) * contrast)
    return from_density(density + rng.normal(0, 0.02 * strength, 3).astype(np.float32))


def in_grey(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def rescan(
    rgb: np.ndarray, rng: Generator, colour_noise_share: float = COLOUR_NOISE_SHARE
) -> np.ndarray:
    """Soften or sharpen, blur the colours, add noise and compress, as another scanner would."""
    if rng.random() < 0.35:
        soft = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.4, 1.1))
        sharpening = rng.uniform(0.2, 1) if rng.random() < 0.35 else -1
        rgb = cv2.addWeighted(rgb, 1 + sharpening, soft, -sharpening, 0)
    if rng.random() < 0.4:
        planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)
        planes[..., 1:] = cv2.GaussianBlur(planes[..., 1:], (0, 0), rng.uniform(0.5, 1.4))
        rgb = cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)
    if rng.random() < 0.15:
        rgb = (rgb + rng.normal(0, rng.uniform(1, 5), rgb.shape)).clip(0, 255).astype(np.uint8)
    if (kind := rng.random()) < 0.3:
        rgb = _compressed(rgb[..., ::-1], int(rng.integers(55, 95)))[..., ::-1]
    elif kind < 0.3 + colour_noise_share:
        # Aperio compresses red, green and blue apart, which leaves coloured noise.
        planes = _compressed(np.vstack(cv2.split(rgb)), int(rng.integers(30, 85)))
        rgb = np.dstack(np.vsplit(planes, 3))
    return rgb


def _compressed(image: np.ndarray, quality: int) -> np.ndarray:
    packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_UNCHANGED))
