"""Gradient-guided point correction and point interpolation, after Liu et al. (2022).

Here and in `joint`, a pixel's centre lies on whole coordinates.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import count
from statistics import NormalDist

import cv2
import numpy as np
from numba import njit

from wsipipe.llpc.contours import edge_lengths, edge_vectors, without_repeats
from wsipipe.llpc.rings import Rings
from wsipipe.llpc.windows import Pixels, windows

_GRADIENT_REACH_PX = 2


def edge_strength(channels: np.ndarray) -> np.ndarray:
    """Half the L1 norm of the saturated Sobel gradient, as uint8, for each channel."""
    across, down = (cv2.Sobel(channels, cv2.CV_16S, *order) for order in ((1, 0), (0, 1)))
    return cv2.addWeighted(cv2.convertScaleAbs(across), 0.5, cv2.convertScaleAbs(down), 0.5, 0)


def gradient(rgb: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(edge_strength(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)), (3, 3), 0)


@cache
def _normal_shares(half: int) -> np.ndarray:
    quantiles = np.array([NormalDist().inv_cdf(0.5 + k / (2 * half + 2)) for k in range(half + 1)])
    to_middle = quantiles / (2 * quantiles[-1])
    return np.concatenate([to_middle, 1 - to_middle[-2:0:-1]])


def _shares_of_long_edge(length_px: float, radius_px: int) -> np.ndarray:
    def second_step_px(half: int) -> float:
        first, second, last = (NormalDist().inv_cdf(0.5 + k / (2 * half + 2)) for k in (1, 2, half))
        return (second - first) / (2 * last) * length_px

    return _normal_shares(next(half for half in count(3) if second_step_px(half) < radius_px))


def densify(points: np.ndarray, radius_px: int) -> np.ndarray:
    """Add points to edges longer than the search, closer together near their ends."""
    lengths, vectors = edge_lengths(points), edge_vectors(points)
    pieces, done = [], 0
    for index in np.flatnonzero(lengths > 2 * radius_px):
        shares = _shares_of_long_edge(lengths[index], radius_px)
        pieces += [points[done:index], points[index] + shares[:, None] * vectors[index]]
        done = int(index) + 1
    return np.concatenate([*pieces, points[done:]])


@njit(cache=True, nogil=True)
def _peak(
    strength: np.ndarray, x: int, y: int, chord: np.ndarray, radius_px: int, threshold: float
) -> tuple[int, int]:
    """The pixel of largest weighted gradient along the normal, or (-1, -1) in a weak region."""
    length = math.hypot(chord[0], chord[1])
    if length == 0:
        return -1, -1
    along_x, along_y = chord[0] / length, chord[1] / length
    reach_x, reach_y = int(radius_px * abs(along_y)), int(radius_px * abs(along_x))
    least, most, peak = math.inf, -1.0, (-1, -1)
    for column in range(max(0, x - reach_x), min(strength.shape[1], x + reach_x + 1)):
        for row in range(max(0, y - reach_y), min(strength.shape[0], y + reach_y + 1)):
            dx, dy = column - x, row - y
            if abs(dx * along_x + dy * along_y) < math.sqrt(0.5):
                score = strength[row, column] * math.exp(-2 * (dx * dx + dy * dy) / radius_px**2)
                least = min(least, score)
                if score > most:
                    most, peak = score, (column, row)
    return peak if most - least > threshold else (-1, -1)


def snap(
    contours: Sequence[np.ndarray], pixels: Pixels, radius_px: int, threshold: float
) -> list[np.ndarray]:
    """Move each point alone to the gradient's peak. Points in weak regions stay as they are."""
    rings, points = Rings([len(contour) for contour in contours]), np.concatenate(contours)
    starts = points.clip(0, (pixels.box.right - 1, pixels.box.bottom - 1)).round()
    chords = starts[rings.next] - starts[rings.previous]
    for run, box in windows(starts, radius_px + _GRADIENT_REACH_PX, pixels.box):
        strength = gradient(pixels.read(box))
        inside = (starts[run] - (box.left, box.top)).astype(int).tolist()
        for index, (x, y) in enumerate(inside, run.start):
            column, row = _peak(strength, x, y, chords[index], radius_px, float(threshold))
            if column >= 0:
                points[index] = column + box.left, row + box.top
    return rings.split(points)


def interpolate(points: np.ndarray, gap_px: float) -> np.ndarray:
    """Fill edges longer than two gaps with points a gap apart along their dominant axis."""
    points = without_repeats(points)
    vectors = edge_vectors(points)
    spans = np.abs(vectors).max(axis=1)
    counts = np.where(np.hypot(*vectors.T) > 2 * gap_px, np.ceil(spans / gap_px), 1).astype(int)
    edge = np.repeat(np.arange(len(points)), counts)
    steps = np.arange(len(edge)) - (counts.cumsum() - counts)[edge]
    return points[edge] + (steps * gap_px / spans[edge])[:, None] * vectors[edge]
