"""Smoothing a contour by local linear fits, point by point or piece by piece (Liu et al.)."""

import numpy as np

from wsipipe.llpc.contours import as_complex, as_points

_PIECE_OVERLAP = 1
"""n_d: points at each end of a piece that are fitted but not sampled."""


def _fitted(points: np.ndarray, centres: np.ndarray, targets: np.ndarray, reach: int) -> np.ndarray:
    """For each centre, the weighted line through its group, at the group's point `target`.

    The line is fitted in the frame of the chord from the group's first point to its last.
    Arrays have a column for each group.
    """
    groups = as_complex(points).take(centres + np.arange(-reach, reach + 1)[:, None], mode="wrap")
    chords = groups[-1] - groups[0] + 1e-9
    directions = chords / np.abs(chords)
    turned = (groups - groups[0]) * directions.conj()
    along, across = turned.real.astype(np.float32), turned.imag.astype(np.float32)
    folds_back = (along[:-1] >= along[-1]).any(axis=0)
    along[:, folds_back] = np.arange(len(along))[:, None] / (2 * reach) * along[-1, folds_back]
    at = along[targets, np.arange(len(targets))]
    x = along - at
    weights = np.exp(x * x * (-0.5 / max(reach / 2, 1) ** 2))
    moments = weights * x
    s0, s1, s2 = weights.sum(axis=0), moments.sum(axis=0), (moments * x).sum(axis=0) + 1e-6
    t0, t1 = (weights * across).sum(axis=0), (moments * across).sum(axis=0)
    heights = (s2 * t0 - s1 * t1) / (s0 * s2 - s1 * s1)
    return as_points(groups[0] + (at + 1j * heights) * directions)


def _reach(points: np.ndarray, group_size: int) -> int:
    """A group spans at most half of the contour, which it would otherwise collapse."""
    return max(1, min((group_size - 1) // 2, len(points) // 4))


def smooth_locally(points: np.ndarray, group_size: int) -> np.ndarray:
    """Give each point a fit of its own, so that the curve has no seams."""
    reach, centres = _reach(points, group_size), np.arange(len(points))
    return _fitted(points, centres, np.full_like(centres, reach), reach)


def smooth_piecewise(points: np.ndarray, group_size: int) -> np.ndarray:
    """Fit overlapping pieces, and stitch their middles together."""
    reach = _reach(points, group_size)
    half_piece = max(1, reach - _PIECE_OVERLAP)
    indices = np.arange(len(points))
    centres = indices - indices % (2 * half_piece) + half_piece
    return _fitted(points, centres, indices - centres + reach, reach)
