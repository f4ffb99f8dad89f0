"""Correcting the outlines of an annotation file, so that no valid polygon becomes invalid."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from wsipipe.annotations.areas import Parts, polygons_of, repaired
from wsipipe.annotations.shapes import Annotations, Shape
from wsipipe.llpc import joint, paper
from wsipipe.llpc.contours import edge_lengths, separation, without_repeats
from wsipipe.llpc.settings import Correction
from wsipipe.llpc.smoothing import smooth_locally, smooth_piecewise
from wsipipe.llpc.windows import Pixels

LONGEST_OUTLINE_PX = 2_000_000
_LEAST_AREA_KEPT = 0.9
"""Loops smaller than the rest are tangles. Larger ones are lobes, which must not be lost."""


class Move(NamedTuple):
    """How far a shape moved or, in `note`, why it stayed."""

    mean_px: float = 0
    max_px: float = 0
    note: str = ""


class _LeftAlone(Exception):
    """Says why."""


def _stages(points: np.ndarray, pixels: Pixels, settings: Correction) -> np.ndarray:
    dense, smoothing, radius_px = settings.interpolate, settings.smoothing, settings.radius_px
    if settings.snap and settings.method == "joint":
        snapped = joint.snap(points, pixels, radius_px, dense=dense, smooth=smoothing == "local")
        if snapped is None:
            raise _LeftAlone("no edge in reach")
        if smoothing != "piecewise":
            return snapped
        points = snapped
    elif settings.snap:
        spread = paper.densify(points, radius_px) if dense else points
        points = paper.snap(spread, pixels, radius_px, settings.threshold)
    if dense:
        points = paper.interpolate(points, settings.gap_px)
    if smoothing == "none" or len(points) < 3:
        return points
    smooth = smooth_locally if smoothing == "local" else smooth_piecewise
    return smooth(points, settings.group_size)


def _simplified(points: np.ndarray, tolerance_px: float) -> np.ndarray:
    """Far fewer points keep a file small and its outlines editable."""
    near_origin = (points - points[0]).astype(np.float32)
    return cv2.approxPolyDP(near_origin, tolerance_px, closed=True).reshape(-1, 2) + points[0]


def _untangled(ring: np.ndarray) -> np.ndarray:
    if len(ring) < 3:
        raise _LeftAlone("it would collapse")
    if (polygon := shapely.polygons(ring)).is_valid:
        return ring
    whole = repaired(polygon)
    largest = max(shapely.get_parts(whole), key=shapely.area, default=whole)
    if largest.area <= _LEAST_AREA_KEPT * whole.area:
        raise _LeftAlone("it would cross itself")
    outer = shapely.get_coordinates(largest.exterior)[:-1]
    is_reversed = cv2.contourArea((ring - ring[0]).astype(np.float32), oriented=True) < 0
    return outer[::-1] if largest.exterior.is_ccw == is_reversed else outer


def _corrected_ring(ring: np.ndarray, pixels: Pixels, settings: Correction) -> np.ndarray:
    points, size = without_repeats(ring), (pixels.box.right, pixels.box.bottom)
    if len(points) < 3:
        raise _LeftAlone("fewer than 3 points")
    if edge_lengths(points).sum() > LONGEST_OUTLINE_PX:
        raise _LeftAlone(f"longer than {LONGEST_OUTLINE_PX:,} px")
    low, high = points.min(axis=0), points.max(axis=0)
    if (high <= 0).any() or (low >= size).any():
        raise _LeftAlone("outside the image")
    points = _stages(points - 0.5, pixels, settings) + 0.5
    if settings.interpolate and settings.smoothing != "none" and len(points) > 3:
        points = _simplified(points, settings.simplify_px) if settings.simplify_px else points
    # Formats that put a pixel's centre on the integer end half a pixel sooner.
    points = points.clip(np.minimum(low, 0.5), np.maximum(high, np.subtract(size, 0.5)))
    return _untangled(without_repeats(points.round(2)))


def _rings(parts: Parts) -> Iterator[np.ndarray]:
    return (ring for part in parts for ring in part)


def _is_valid(parts: Parts) -> bool:
    return shapely.MultiPolygon(polygons_of(parts)).is_valid


def _corrected_parts(parts: Parts, pixels: Pixels, settings: Correction) -> tuple[Parts, str]:
    notes = []

    def corrected(ring: np.ndarray) -> np.ndarray:
        try:
            return _corrected_ring(ring, pixels, settings)
        except _LeftAlone as reason:
            notes.append(str(reason))
            return ring

    after = tuple(tuple(map(corrected, part)) for part in parts)
    if sum(map(len, parts)) > 1 and not _is_valid(after) and _is_valid(parts):
        return parts, "its rings would cross"
    return after, "; ".join(dict.fromkeys(notes))


def _corrected_shape(
    shape: Shape, pixels: Pixels, settings: Correction
) -> tuple[list[np.ndarray], Move]:
    if shape.kind != "polygon":
        return [], Move(note="not a polygon")
    parts, note = _corrected_parts(shape.parts, pixels, settings)
    nucleus, nucleus_note = _corrected_parts(shape.nucleus, pixels, settings)
    rings = list(_rings(parts + nucleus))
    pairs = zip(_rings(shape.parts + shape.nucleus), rings, strict=True)
    moves = [(0.0, 0.0) if old is new else separation(old, new) for old, new in pairs]
    means, largest = zip(*moves or [(0.0, 0.0)], strict=True)
    return rings, Move(
        sum(means) / len(means), max(largest), shape.unreadable or note or nucleus_note
    )


def correct_outlines(
    annotations: Annotations, pixels: Pixels, settings: Correction
) -> tuple[Annotations, list[Move]]:
    """The annotations with every polygon corrected, and a Move for each of their shapes."""
    results = [_corrected_shape(shape, pixels, settings) for shape in annotations.shapes]
    corrected = annotations.with_outlines([ring for rings, _ in results for ring in rings])
    return corrected, [move for _, move in results]
