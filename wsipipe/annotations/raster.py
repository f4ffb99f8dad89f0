"""Between areas and pixels. A pixel belongs to an area when its centre does."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from wsipipe.annotations.areas import Area, Parts, parts_of, polygons_of, repaired, united

LARGEST_IMAGE_PIXELS = 2**28
_MOST_BOXES_OVER_A_PIXEL = 50
_LARGEST_TRACED_PIXELS = 2**25


def row_runs(area: Area, shape: tuple[int, int]) -> NDArray[np.int64]:
    """The (row, first column, end column) of each run of the area's pixels, in reading order.

    A centre on a top or left edge is inside and one on a bottom or right edge is not, so that
    areas that touch share no pixel and leave none out.
    """
    rings = shapely.get_rings(shapely.get_parts(area))
    vertices, ring = shapely.get_coordinates(rings, return_index=True)
    is_edge = ring[:-1] == ring[1:]
    (x0, y0), (x1, y1) = vertices[:-1][is_edge].T - 0.5, vertices[1:][is_edge].T - 0.5
    first, end = np.ceil(np.sort([y0, y1], axis=0)).clip(0, shape[0]).astype(np.int64)
    counts = end - first
    edge = np.repeat(np.arange(len(counts)), counts)
    rows = np.arange(len(edge)) - (np.cumsum(counts) - counts - first)[edge]
    crossings = x0[edge] + (rows - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    columns = np.ceil(crossings.round(9)).clip(0, shape[1]).astype(np.int64)
    order = np.lexsort((columns, rows))
    runs = np.column_stack([rows[order][::2], columns[order].reshape(-1, 2)])
    return runs[runs[:, 1] < runs[:, 2]]


def paint(areas: Sequence[Area], shape: tuple[int, int]) -> NDArray[np.uint32]:
    """Give area i the value i + 1. Later areas cover earlier ones, but never hide one wholly."""
    labels = np.zeros(shape, np.uint32)
    runs = [row_runs(area, shape).tolist() for area in areas]

    def fill(index: int) -> None:
        for row, start, end in runs[index]:
            labels[row, start:end] = index + 1

    def shows(index: int) -> bool:
        return any(index + 1 in labels[row, start:end] for row, start, end in runs[index])

    for index in range(len(areas)):
        fill(index)
    for index in sorted(range(len(areas)), key=lambda index: -areas[index].area):
        if not shows(index):
            fill(index)
    return labels


def trace(mask: NDArray[np.bool_], left: int, top: int) -> Parts:
    """Outlines along the pixels' edges, so that painting them gives exactly the mask again."""
    import cv2

    if not mask.any():
        return ()
    if mask.size > _LARGEST_TRACED_PIXELS and (half := len(mask) // 2):
        # Tracing takes ten bytes a pixel, so a vast mask is done in halves.
        parts = trace(mask[:half], left, top) + trace(mask[half:], left, top + half)
        return parts_of(shapely.simplify(united(polygons_of(parts)), 0))
    # OpenCV follows pixel centres; at twice the size, each lies next to one corner of a pixel.
    doubled = mask.astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    corners = [(contour[:, 0] + 1) // 2 + np.array([left, top], float) for contour in contours]
    rings = [ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)] for ring in corners]
    parents = tree[0, :, 3]
    pieces = {index: [rings[index]] for index in np.flatnonzero(parents < 0)}
    for index in np.flatnonzero(parents >= 0):
        pieces[parents[index]].append(rings[index])
    parts = tuple(map(tuple, pieces.values()))
    polygons = polygons_of(parts)
    if shapely.is_valid(polygons).all():
        return parts
    return parts_of(united(map(repaired, polygons)))  # pixels that touch at a corner only


def trace_labels(labels: NDArray[np.integer]) -> Iterator[tuple[int, Parts]]:
    """Each value above zero, in rising order, with its outlines."""
    rows, columns = np.nonzero(labels)
    order = np.argsort(labels[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    values, starts = np.unique(labels[rows, columns], return_index=True)
    tops, lefts = np.minimum.reduceat(rows, starts), np.minimum.reduceat(columns, starts)
    bottoms, rights = np.maximum.reduceat(rows, starts), np.maximum.reduceat(columns, starts)
    if ((bottoms - tops) * (rights - lefts)).sum() > _MOST_BOXES_OVER_A_PIXEL * labels.size:
        raise ValueError("its values are scattered like a photograph's, not gathered in objects")
    for value, top, left, bottom, right in zip(values, tops, lefts, bottoms, rights, strict=True):
        yield int(value), trace(labels[top : bottom + 1, left : right + 1] == value, left, top)
