"""Closed contours as (n, 2) arrays of (x, y), with the first point not repeated."""

import numpy as np
from numba import njit

_MOST_PROBES = 256


def without_repeats(points: np.ndarray) -> np.ndarray:
    return points[edge_vectors(points).any(axis=1)]


def edge_vectors(points: np.ndarray) -> np.ndarray:
    """From each point to the next."""
    return np.concatenate([points[1:], points[:1]]) - points


def edge_lengths(points: np.ndarray) -> np.ndarray:
    return np.hypot(*edge_vectors(points).T)


def at_shares(points: np.ndarray, edge_weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The places at `shares` (0 to 1) of the way round, where each edge takes its weight."""
    ends = np.concatenate([[0], edge_weights.cumsum()])
    places = np.interp(shares * ends[-1], ends, as_complex(np.concatenate([points, points[:1]])))
    return as_points(places)


def as_complex(points: np.ndarray) -> np.ndarray:
    """x + iy, in which turning and projecting are one multiplication."""
    return np.ascontiguousarray(points, np.float64).view(np.complex128)[:, 0]


def as_points(places: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(places).view(np.float64).reshape(-1, 2)


@njit(cache=True, nogil=True, fastmath=True)
def _distances(probes: np.ndarray, points: np.ndarray) -> np.ndarray:
    squares = np.empty(len(probes))
    for i in range(len(probes)):
        least = 1e300
        for j in range(len(points)):
            dx, dy = points[j, 0] - points[j - 1, 0], points[j, 1] - points[j - 1, 1]
            x, y = probes[i, 0] - points[j - 1, 0], probes[i, 1] - points[j - 1, 1]
            share = min(1.0, max(0.0, (x * dx + y * dy) / (dx * dx + dy * dy + 1e-12)))
            least = min(least, (x - share * dx) ** 2 + (y - share * dy) ** 2)
        squares[i] = least**0.5
    return squares


def _distances_from(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    lengths = edge_lengths(source)
    count = int(min(_MOST_PROBES, 16 + lengths.sum() / 2))
    probes = at_shares(source, lengths, np.arange(count) / count)
    return _distances(probes, np.ascontiguousarray(target, np.float64))


def separation(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The mean and largest distance between two contours, both ways, at evenly spaced places."""
    there, back = _distances_from(first, second), _distances_from(second, first)
    return float(there.mean() + back.mean()) / 2, float(max(there.max(), back.max()))
