"""Resampling in which a pixel depends on its place on the slide, never on the box asked for.

Each new pixel is the mean of the old ones over its own footprint. Where footprints cut through
old pixels, the running sum is interpolated with a cubic, so sharpness hardly varies with phase.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

_WEIGHT_BITS = 14
_STRIP_ROWS = 64


class Taps(NamedTuple):
    """For each new row (or column), the old ones that it mixes, and weights that sum to 2**14."""

    rows: np.ndarray
    weights: np.ndarray

    @property
    def span(self) -> tuple[int, int]:
        return int(self.rows[0, 0]), int(self.rows[-1, -1]) + 1


def shrunk(image: np.ndarray, by: int) -> np.ndarray:
    """The mean of each `by` × `by` square. The last row and column fill incomplete squares."""
    if by == 1:
        return image
    below, beside = -image.shape[0] % by, -image.shape[1] % by
    if below or beside:
        image = cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    size = image.shape[1] // by, image.shape[0] // by
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def taps_for(start: int, stop: int, step: float, length: int) -> Taps:
    """Taps for new rows `start` to `stop`, each covering `step` of the `length` old rows."""
    edges = np.arange(start, stop + 1)[:, None] * step
    rows = np.floor(edges[:-1]).astype(np.int64) + np.arange(-1, math.ceil(step) + 2)
    shares = (_share_before(edges[1:] - rows) - _share_before(edges[:-1] - rows)) / step
    running = np.rint(shares.cumsum(axis=1) * 2**_WEIGHT_BITS)  # so that weights sum exactly
    return Taps(rows.clip(0, length - 1), np.diff(running, prepend=0).astype(np.int32))


def _share_before(x: np.ndarray) -> np.ndarray:
    """How much of the pixel that covers 0..1 lies before x: a Catmull-Rom step."""
    x = x.clip(-1, 2)
    t = x - np.floor(x)
    inside = t * (1 + t * (3 - 2 * t)) / 2
    return np.select(
        [x < 0, x < 1, x < 2], [t * t * (t - 1) / 2, inside, 1 + t * (1 - t) * (1 - t) / 2], 1.0
    )


def resampled(rgb: np.ndarray, down: Taps, across: Taps) -> np.ndarray:
    """Apply the taps to an image that covers exactly their spans.

    It works in strips that fit the processor's cache. Each is mixed down its rows, transposed,
    mixed again and transposed back.
    """
    from wsipipe.slides.sampling.mixing import mixed_rows  # Numba is slow to import

    result = np.empty((len(down.rows), len(across.rows), 3), np.uint8)
    rgb = np.ascontiguousarray(rgb)
    rows, columns = (taps.rows - taps.span[0] for taps in (down, across))
    for first in range(0, len(rows), _STRIP_ROWS):
        own = slice(first, first + _STRIP_ROWS)
        strip = cv2.transpose(mixed_rows(rgb, rows[own], down.weights[own], _WEIGHT_BITS))
        cv2.transpose(mixed_rows(strip, columns, across.weights, _WEIGHT_BITS), result[own])
    return result


def touched(mask: np.ndarray, down: Taps, across: Taps) -> np.ndarray:
    """Which new pixels take anything from a marked old one."""
    for taps in (down, across):
        hit = np.zeros((len(taps.rows), mask.shape[1]), bool)
        for rows, weights in zip(taps.rows.T, taps.weights.T, strict=True):
            hit |= mask[rows - taps.span[0]] & (weights != 0)[:, None]
        mask = hit.T
    return mask
