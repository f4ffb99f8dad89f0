"""The shape and stain of each nucleus."""

import numpy as np
from numba import njit

from wsipipe.nuclei.masks import Masks
from wsipipe.nuclei.outlines import Outlines
from wsipipe.slides.colour.stains import OPTICAL_DENSITY

_STAIRCASE_EXCESS = 1.055
"""How much longer a line of steps in eight directions is than a smooth one, on average."""


def mean_density(masks: Masks, rgb: np.ndarray, upscale: int) -> np.ndarray:
    """(N, 3) optical densities in red, green and blue. Masks are in `rgb`'s frame, but finer."""
    return _mean_density(masks.starts, masks.runs, rgb, OPTICAL_DENSITY, upscale)


def shape_columns(masks: Masks, outlines: Outlines, mpp: float) -> dict[str, np.ndarray]:
    """Axes are those of the ellipse with equal moments; angles turn from +x towards +y."""
    xx, yy, xy = _moments(masks.starts, masks.runs).T
    middle, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    length_px, solidity = _ring_measures(*outlines).T
    return {
        "area_um2": masks.areas_px() * mpp**2,
        "perimeter_um": length_px * mpp / _STAIRCASE_EXCESS,
        "major_axis_um": 4 * mpp * np.sqrt(middle + spread),
        "minor_axis_um": 4 * mpp * np.sqrt(middle - spread),
        "eccentricity": np.sqrt(2 * spread / (middle + spread)),
        "solidity": solidity,
        "orientation_deg": np.degrees(np.arctan2(2 * xy, xx - yy) / 2),
    }


@njit(cache=True, nogil=True)
def _mean_density(
    starts: np.ndarray, runs: np.ndarray, rgb: np.ndarray, density: np.ndarray, upscale: int
) -> np.ndarray:
    means, shift = np.empty((len(starts) - 1, 3)), upscale // 2  # dividing is slow
    for instance in range(len(means)):
        red = green = blue = 0.0
        count = 0
        for run in range(starts[instance], starts[instance + 1]):
            line, first = rgb[runs[run, 0] >> shift], runs[run, 1] >> shift
            for column in range(np.uint32(first), np.uint32(max(runs[run, 2] >> shift, first + 1))):
                red += density[line[column, 0]]
                green += density[line[column, 1]]
                blue += density[line[column, 2]]
                count += 1
        means[instance, 0], means[instance, 1] = red / count, green / count
        means[instance, 2] = blue / count
    return means


@njit(cache=True, nogil=True)
def _moments(starts: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Variance in x and in y, and covariance, with each pixel a unit square."""
    moments = np.empty((len(starts) - 1, 3))
    for instance in range(len(moments)):
        origin = starts[instance]
        area = sx = sy = xx = yy = xy = 0.0
        for run in range(origin, starts[instance + 1]):
            length, y = runs[run, 2] - runs[run, 1], runs[run, 0] - runs[origin, 0]
            x = runs[run, 1] - runs[origin, 1] + length / 2
            area, sx, sy = area + length, sx + length * x, sy + length * y
            xx += length * (x * x + length * length / 12)
            yy += length * (y * y + 1 / 12)
            xy += length * x * y
        moments[instance, 0] = xx / area - (sx / area) ** 2
        moments[instance, 1] = yy / area - (sy / area) ** 2
        moments[instance, 2] = xy / area - sx * sy / area**2
    return moments


@njit(cache=True, nogil=True)
def _area_under_hull(heights: np.ndarray) -> float:
    """The area under the least concave line over `heights`; minus infinity marks a gap."""
    hull, size = np.empty(len(heights), np.int64), 0
    for at in range(len(heights)):
        if heights[at] == -np.inf:
            continue
        while size > 1:
            a, b = hull[size - 2], hull[size - 1]
            if (heights[b] - heights[a]) * (at - a) > (heights[at] - heights[a]) * (b - a):
                break
            size -= 1
        hull[size], size = at, size + 1
    area = 0.0
    for at in range(1, size):
        area += (hull[at] - hull[at - 1]) * (heights[hull[at]] + heights[hull[at - 1]]) / 2
    return area


@njit(cache=True, nogil=True)
def _ring_measures(
    vertices: np.ndarray, ring_starts: np.ndarray, first_rings: np.ndarray
) -> np.ndarray:
    """Each outline's length in pixels, and its area over its convex hull's."""
    measures = np.empty((len(first_rings) - 1, 2))
    for instance in range(len(measures)):
        first, last = ring_starts[first_rings[instance]], ring_starts[first_rings[instance + 1]]
        top = bottom = vertices[first, 1]
        for vertex in range(first, last):
            top, bottom = min(top, vertices[vertex, 1]), max(bottom, vertices[vertex, 1])
        reach = np.full((2, bottom - top + 1), -np.inf)
        length = area = 0.0
        for ring in range(first_rings[instance], first_rings[instance + 1]):
            for vertex in range(ring_starts[ring] + 1, ring_starts[ring + 1]):
                x, y = vertices[vertex, 0], vertices[vertex, 1] - top
                dx, dy = x - vertices[vertex - 1, 0], y + top - vertices[vertex - 1, 1]
                length += np.sqrt(dx * dx + dy * dy)
                area += (x - dx / 2) * dy
                reach[0, y], reach[1, y] = max(reach[0, y], x), max(reach[1, y], -x)
        measures[instance, 0] = length / 2
        measures[instance, 1] = area / (_area_under_hull(reach[0]) + _area_under_hull(reach[1]))
    return measures
