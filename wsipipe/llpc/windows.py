"""Reading only the pixels around a contour, so that the image may be a whole slide."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from wsipipe.geometry import Box

_LARGEST_SPAN_PX = 512


class Pixels(NamedTuple):
    """An image's extent, and a function that gives the uint8 RGB of any box inside it."""

    box: Box
    read: Callable[[Box], np.ndarray]

    @classmethod
    def of(cls, rgb: np.ndarray) -> "Pixels":
        return cls(Box(0, 0, *rgb.shape[:2]), lambda box: rgb[box.slices])


def windows(points: np.ndarray, reach_px: int, image: Box) -> Iterator[tuple[slice, Box]]:
    """Runs of consecutive points, each with a small box of the image that holds its surroundings.

    Runs that lie beyond the image are left out.
    """
    runs = [slice(0, len(points))]
    while runs:
        run = runs.pop()
        xs, ys = points[run].T
        box = Box(int(ys.min()), int(xs.min()), int(ys.max()) + 1, int(xs.max()) + 1)
        # OpenCV resamples fewer than 2**15 rows at once.
        if max(box.shape) > _LARGEST_SPAN_PX or len(xs) >= 2**14:
            middle = (run.start + run.stop) // 2
            runs += [slice(middle, run.stop), slice(run.start, middle)]
        elif not (window := box.grown(reach_px + 1).clipped(image)).is_empty:
            yield run, window
