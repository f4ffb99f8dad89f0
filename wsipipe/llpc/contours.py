"""Closed contours as (n, 2) arrays of (x, y), with the first point not repeated."""

from collections.abc import Sequence

import cv2
import numpy as np

from wsipipe.llpc.rings import Rings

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


def _distances(
    sources: Sequence[np.ndarray], targets: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and largest distance from evenly spaced probes on each source to its target."""
    corners, vertices = Rings([len(s) for s in sources]), as_complex(np.concatenate(sources))
    edges = vertices[corners.next] - vertices
    lengths = np.abs(edges) + 1e-9
    starts, perimeters = lengths.cumsum() - lengths, corners.sums(lengths)
    probes = Rings(np.minimum(_MOST_PROBES, 12 + perimeters / 8).astype(int))
    along = (probes.place + 0.5) * (perimeters / probes.counts)[probes.owner]
    along += starts[corners.bounds[probes.owner]]
    edge = np.searchsorted(starts, along) - 1
    places = vertices[edge] + edges[edge] * ((along - starts[edge]) / lengths[edge])
    # OpenCV works in float32, so each pair is moved next to the origin.
    local = probes.split(as_points(places - vertices[corners.bounds[probes.owner]]))
    signed = []
    for points, source, target in zip(local, sources, targets, strict=True):
        polygon = (target - source[0]).astype(np.float32)
        signed += [cv2.pointPolygonTest(polygon, xy, True) for xy in points.tolist()]
    distances = np.abs(signed)
    return probes.means(distances), np.maximum.reduceat(distances, probes.bounds[:-1])


def separations(firsts: Sequence[np.ndarray], seconds: Sequence[np.ndarray]) -> np.ndarray:
    """For each pair of contours, the mean and the largest distance between them, both ways."""
    if not len(firsts):
        return np.empty((0, 2))
    there, back = _distances(firsts, seconds), _distances(seconds, firsts)
    return np.column_stack([(there[0] + back[0]) / 2, np.maximum(there[1], back[1])])
