"""Closed contours as (n, 2) arrays of (x, y), with the first point not repeated."""

import math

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


def as_complex(points: np.ndarray) -> np.ndarray:
    """x + iy, in which turning and projecting are one multiplication."""
    return np.ascontiguousarray(points, np.float64).view(np.complex128)[:, 0]


def as_points(places: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(places).view(np.float64).reshape(-1, 2)


@njit(cache=True, nogil=True, fastmath=True)
def _distance(x: float, y: float, points: np.ndarray) -> float:
    least = 1e300
    for j in range(len(points)):
        dx, dy = points[j - 1, 0] - points[j, 0], points[j - 1, 1] - points[j, 1]
        px, py = x - points[j, 0], y - points[j, 1]
        share = min(1.0, max(0.0, (px * dx + py * dy) / (dx * dx + dy * dy + 1e-12)))
        least = min(least, (px - share * dx) ** 2 + (py - share * dy) ** 2)
    return math.sqrt(least)


@njit(cache=True, nogil=True, fastmath=True)
def _mean_and_largest(source: np.ndarray, target: np.ndarray) -> tuple[float, float]:
    perimeter = 1e-9
    for i in range(len(source)):
        perimeter += math.hypot(source[i - 1, 0] - source[i, 0], source[i - 1, 1] - source[i, 1])
    spacing = perimeter / int(min(_MOST_PROBES, 16 + perimeter / 4))
    along, probes, total, largest = spacing / 2, 0, 0.0, 0.0
    for i in range(len(source)):
        dx, dy = source[i, 0] - source[i - 1, 0], source[i, 1] - source[i - 1, 1]
        length = math.hypot(dx, dy)
        while along < length:
            x, y = source[i - 1, 0] + dx * along / length, source[i - 1, 1] + dy * along / length
            distance = _distance(x, y, target)
            along, probes = along + spacing, probes + 1
            total, largest = total + distance, max(largest, distance)
        along -= length
    return total / max(1, probes), largest


def separation(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The mean and largest distance between two contours, both ways, at evenly spaced places."""
    first, second = (np.array(points, np.float64, order="C") for points in (first, second))
    there, back = _mean_and_largest(first, second), _mean_and_largest(second, first)
    return (there[0] + back[0]) / 2, max(there[1], back[1])
