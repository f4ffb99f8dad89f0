"""Outlines that run through the middle of each boundary pixel's edge.

Such a ring never touches itself or another, even around one pixel or across a diagonal, so every
polygon is valid. The pixels whose centres it encloses are exactly the mask.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from wsipipe.nuclei.masks import Masks

_WKB_HEADER_BYTES = 13


class Outlines(NamedTuple):
    """Closed rings of int32 (x, y) in half pixels, outer ones and holes alike.

    Ring r is `vertices[ring_starts[r]:ring_starts[r + 1]]`. Instance i has the rings from
    `first_rings[i]` up to `first_rings[i + 1]`.
    """

    vertices: np.ndarray
    ring_starts: np.ndarray
    first_rings: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        """Where each instance's vertices start."""
        return self.ring_starts[self.first_rings]


def trace(masks: Masks) -> Outlines:
    return Outlines(*_trace(masks.starts, masks.runs, masks.boxes()))


def to_wkb(outlines: Outlines, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Well-known binary in pixels times `scale`: byte offsets by instance, and the bytes."""
    coordinates = (outlines.vertices * (scale / 2)).astype("<f8", copy=False)
    starts = outlines.starts
    counts = np.diff(starts)
    headers = np.ones(len(counts), "u1, <u4, <u4, <u4")
    headers["f1"], headers["f3"] = 3, counts
    offsets = np.append(0, np.cumsum(_WKB_HEADER_BYTES + 16 * counts))
    data = _interleave(headers.view(np.uint8), coordinates.ravel().view(np.uint8), offsets)
    several_rings = np.flatnonzero(np.diff(outlines.first_rings) > 1)
    if not len(several_rings):
        return offsets, data
    import shapely  # Holes and parts are rare, so a small job is usually spared the import.

    sizes, pieces, done = np.diff(offsets), [], 0
    for instance in several_rings:
        first, last = outlines.first_rings[instance : instance + 2]
        rings = np.split(coordinates, outlines.ring_starts[first : last + 1])[1:-1]
        wkb = shapely.build_area(shapely.MultiLineString(rings)).wkb
        pieces += [data[done : offsets[instance]], np.frombuffer(wkb, np.uint8)]
        sizes[instance], done = len(wkb), offsets[instance + 1]
    return np.append(0, np.cumsum(sizes)), np.concatenate([*pieces, data[done:]])


@njit(cache=True, nogil=True)
def _interleave(headers: np.ndarray, bodies: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    data = np.empty(offsets[-1], np.uint8)
    for instance in range(len(offsets) - 1):
        record = data[offsets[instance] : offsets[instance + 1]]
        header = headers[instance * _WKB_HEADER_BYTES :]
        body = bodies[offsets[instance] - instance * _WKB_HEADER_BYTES :]
        for byte in range(_WKB_HEADER_BYTES):
            record[byte] = header[byte]
        record = record[_WKB_HEADER_BYTES:]
        for byte in range(len(record)):
            record[byte] = body[byte]
    return data


@njit(cache=True, nogil=True)
def _follow(pixels: np.ndarray, row: int, column: int, vertices: np.ndarray, count: int) -> int:
    """Walk up a pixel's left edge and on round its ring, with the mask on the right hand."""
    first, y, x, dy, dx, last_dy, last_dx = count, row, column, -1, 0, 0, 0
    while True:
        if dy == -1:
            pixels[y, x] = 2  # This left edge has been walked, so it starts no other ring.
        if pixels[y + (dy - dx - 1) // 2, x + (dx + dy - 1) // 2]:
            next_dy, next_dx = -dx, dy
        elif pixels[y + (dy + dx - 1) // 2, x + (dx - dy - 1) // 2]:
            next_dy, next_dx = dy, dx
        else:
            next_dy, next_dx = dx, -dy
        # The middle of an edge is a corner unless the edges before and after it are parallel.
        if next_dy != last_dy or next_dx != last_dx:
            vertices[count, 0], vertices[count, 1] = 2 * x - dx, 2 * y - dy
            count += 1
        last_dy, last_dx, dy, dx = dy, dx, next_dy, next_dx
        y, x = y + dy, x + dx
        if y == row and x == column and dy == -1:
            vertices[count, 0], vertices[count, 1] = vertices[first, 0], vertices[first, 1]
            return count + 1


@njit(cache=True, nogil=True)
def _trace(
    starts: np.ndarray, runs: np.ndarray, boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # A run has at most one ring of its own, and at most eight corners lie beside it.
    vertices = np.empty((10 * len(runs), 2), np.int32)
    ring_starts, first_rings = np.zeros(len(runs) + 1, np.int64), np.zeros(len(starts), np.int64)
    rings = 0
    for instance in range(len(boxes)):
        top, left = boxes[instance, 0] - 1, boxes[instance, 1] - 1
        pixels = np.zeros((boxes[instance, 2] - top + 1, boxes[instance, 3] - left + 1), np.uint8)
        for run in range(starts[instance], starts[instance + 1]):
            for column in range(runs[run, 1] - left, runs[run, 2] - left):
                pixels[runs[run, 0] - top, column] = 1
        for run in range(starts[instance], starts[instance + 1]):
            row, column = runs[run, 0] - top, runs[run, 1] - left
            if pixels[row, column] == 1 and not pixels[row, column - 1]:
                ring_starts[rings + 1] = _follow(pixels, row, column, vertices, ring_starts[rings])
                rings += 1
        for vertex in range(ring_starts[first_rings[instance]], ring_starts[rings]):
            vertices[vertex, 0] += 2 * left
            vertices[vertex, 1] += 2 * top
        first_rings[instance + 1] = rings
    return vertices[: ring_starts[rings]], ring_starts[: rings + 1], first_rings
