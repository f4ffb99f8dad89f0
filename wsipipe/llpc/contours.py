"""Closed contours as (n, 2) arrays of (x, y), with the first point not repeated."""

from statistics import fmean

import cv2
import numpy as np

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


def _distances(source: np.ndarray, target: np.ndarray) -> list[float]:
    ring = as_complex(np.concatenate([source, source[:1]]))
    ends = np.concatenate([[0], np.abs(ring[1:] - ring[:-1]).cumsum()])
    count = int(min(_MOST_PROBES, 12 + ends[-1] / 8))
    probes = np.interp(np.arange(0.5, count) * (ends[-1] / count), ends, ring - ring[0])
    polygon = (target - source[0]).astype(np.float32)
    return [abs(cv2.pointPolygonTest(polygon, xy, True)) for xy in as_points(probes).tolist()]


def separation(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The mean and largest distance between two contours, both ways, at evenly spaced places."""
    there, back = _distances(first, second), _distances(second, first)
    return (fmean(there) + fmean(back)) / 2, max(there + back)
