"""Between rings of vertices and valid shapely areas."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import MultiPolygon, Polygon

Vertices = NDArray[np.float64]
"""An (N, 2) array of (x, y). A ring does not repeat its first vertex."""

Parts = tuple[tuple[Vertices, ...], ...]
"""The separate pieces of a shape. A piece of an area is its outer ring, then its holes."""

Area: TypeAlias = Polygon | MultiPolygon

TO_CENTRE_PX = 0.5
"""From a pixel's index to its centre, for formats that give indices."""
LARGEST_COORDINATE_PX = 4e6
_ELLIPSE_VERTICES = 128
_NOTHING = Polygon()


def as_vertices(pairs: Sequence[Sequence[object]] | NDArray[np.generic]) -> Vertices:
    """Raises ValueError or TypeError unless each item starts with two finite numbers."""
    if len(pairs) == 0:
        return np.empty((0, 2))
    with np.errstate(invalid="ignore"):  # NaN is refused below
        vertices = np.array(pairs, dtype=float)
    if vertices.ndim != 2 or vertices.shape[1] < 2:
        raise ValueError("the coordinates are not pairs of x and y")
    if not (np.abs(vertices[:, :2]) <= LARGEST_COORDINATE_PX).all():
        raise ValueError("a coordinate is missing, infinite or beyond any slide")
    return vertices[:, :2]


def opened(ring: Vertices) -> Vertices:
    return ring[:-1] if len(ring) > 1 and (ring[0] == ring[-1]).all() else ring


def closed(ring: Vertices) -> Vertices:
    return np.concatenate([ring, ring[:1]])


def rounded(vertices: Vertices) -> list[list[float]]:
    """For writing. Six decimals lose nothing drawn, and hide the float noise of moving shapes."""
    return vertices.round(6).tolist()


def whole_pixels(vertices: Vertices) -> Vertices:
    """Halves all go the same way, so that a shape keeps its size."""
    return np.floor(vertices + 0.5)


def rectangle(corners: Vertices) -> Vertices:
    (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
    return as_vertices([[left, top], [right, top], [right, bottom], [left, bottom]])


def is_upright(ring: Vertices) -> bool:
    """Whether the ring is a rectangle with its sides along the axes."""
    return len(ring) == 4 and bool((ring == np.roll(ring, 1, axis=0)).any(axis=1).all())


def ellipse(corners: Vertices) -> Vertices:
    """The ring of the upright ellipse that fills the box around `corners`."""
    low, _, high, _ = rectangle(corners)
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
    return (low + high) / 2 + (high - low) / 2 * np.column_stack([np.cos(angles), np.sin(angles)])


def turned(ring: Vertices, degrees: float) -> Vertices:
    """The ring turned clockwise, as seen on the image, about the middle of its box."""
    if not np.isfinite(degrees):
        raise ValueError(f"its rotation is {degrees}")
    if not degrees % 360:
        return ring
    centre, angle = (ring.min(axis=0) + ring.max(axis=0)) / 2, np.radians(degrees)
    cos, sin = np.cos(angle), np.sin(angle)
    return as_vertices((centre + (ring - centre) @ np.array([[cos, sin], [-sin, cos]])).round(9))


def polygons_of(parts: Parts) -> list[Polygon]:
    """The parts as they were drawn, valid or not. Rings that can't enclose anything are skipped."""
    return [
        Polygon(part[0], [hole for hole in part[1:] if len(hole) >= 3])
        for part in parts
        if part and len(part[0]) >= 3
    ]


def repaired(polygon: Area) -> Area:
    """Every loop of a self-crossing outline counts as inside."""
    if polygon.is_valid:
        return polygon
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def united(areas: Iterable[Area]) -> Area:
    filled = [area for area in areas if not area.is_empty]
    if len(filled) > 1:
        return shapely.union_all(filled)
    return filled[0] if filled else _NOTHING


def parts_of(area: Area) -> Parts:
    return tuple(
        tuple(shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(piece))
        for piece in _pieces(area)
    )


def without_holes(area: Area) -> list[Polygon]:
    """Pieces that cover exactly the same ground, cut through each hole."""
    whole, pending = [], _pieces(area)
    while pending:
        piece = pending.pop()
        if not piece.interiors:
            whole.append(piece)
            continue
        # Cutting at the median hole halves the work that is left.
        bounds = shapely.bounds(shapely.get_rings(piece)[1:])
        cut = np.sort(bounds[:, 0] + bounds[:, 2])[len(bounds) // 2] / 2
        left, top, right, bottom = piece.bounds
        for side in (left - 1, right + 1):
            pending += _pieces(piece.intersection(shapely.box(side, top - 1, cut, bottom + 1)))
    return whole


def _pieces(geometry: shapely.Geometry) -> list[Polygon]:
    return [piece for piece in shapely.get_parts(geometry) if piece.area > 0]
