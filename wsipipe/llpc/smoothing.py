"""Smoothing a contour by local linear fits, point by point or piece by piece (Liu et al.)."""

import math

import numpy as np
from numba import njit

from wsipipe.llpc.contours import as_complex, as_points

_PIECE_OVERLAP = 1
"""n_d: points at each end of a piece that are fitted but not sampled."""


@njit(cache=True, nogil=True, fastmath=True)
def _fitted(places: np.ndarray, centres: np.ndarray, targets: np.ndarray, reach: int) -> np.ndarray:
    """For each centre, the weighted line through its group, at the group's point `target`.

    The line is fitted in the frame of the chord from the group's first point to its last.
    """
    size, bandwidth = 2 * reach + 1, max(reach / 2, 1.0)
    group, fitted = np.empty(size, np.complex128), np.empty(len(centres), np.complex128)
    for i in range(len(centres)):
        first = places[(centres[i] - reach) % len(places)]
        chord = places[(centres[i] + reach) % len(places)] - first
        length = abs(chord)
        if length == 0:
            fitted[i] = places[(centres[i] - reach + targets[i]) % len(places)]
            continue
        direction, folds = chord * (1 / length), False
        for j in range(size):
            group[j] = (
                places[(centres[i] - reach + j) % len(places)] - first
            ) * direction.conjugate()
            folds |= j < size - 1 and group[j].real >= length
        if folds:
            for j in range(size):
                group[j] = complex(j * length / (size - 1), group[j].imag)
        along = group[targets[i]].real
        s0 = s1 = s2 = t0 = t1 = 0.0
        for j in range(size):
            x, y = group[j].real - along, group[j].imag
            weight = math.exp(-0.5 * (x / bandwidth) ** 2)
            s0, s1, s2 = s0 + weight, s1 + weight * x, s2 + weight * x * x
            t0, t1 = t0 + weight * y, t1 + weight * x * y
        determinant = s0 * s2 - s1 * s1
        across = (s2 * t0 - s1 * t1) / determinant if determinant > 1e-9 else t0 / s0
        fitted[i] = first + complex(along, across) * direction
    return fitted


def _reach(points: np.ndarray, group_size: int) -> int:
    """A group spans at most half of the contour, which it would otherwise collapse."""
    return max(1, min((group_size - 1) // 2, len(points) // 4))


def smooth_locally(points: np.ndarray, group_size: int) -> np.ndarray:
    """Give each point a fit of its own, so that the curve has no seams."""
    reach, centres = _reach(points, group_size), np.arange(len(points))
    return as_points(_fitted(as_complex(points), centres, np.full_like(centres, reach), reach))


def smooth_piecewise(points: np.ndarray, group_size: int) -> np.ndarray:
    """Fit overlapping pieces, and stitch their middles together."""
    reach = _reach(points, group_size)
    half_piece = max(1, reach - _PIECE_OVERLAP)
    indices = np.arange(len(points))
    centres = indices - indices % (2 * half_piece) + half_piece
    return as_points(_fitted(as_complex(points), centres, indices - centres + reach, reach))
