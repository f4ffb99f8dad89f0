"""Many closed contours laid end to end, so that one array operation serves them all."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numba import njit

_FILTER_REACH = 8


@njit(cache=True, nogil=True, fastmath=True)
def _low_pass(values: np.ndarray, bounds: np.ndarray, scales: np.ndarray) -> np.ndarray:
    smooth = values.copy()
    for ring in range(len(scales)):
        start, end = bounds[ring], bounds[ring + 1]
        total = 1.0
        for step in range(1, int(_FILTER_REACH * scales[ring]) + 1):
            phase = step / (math.sqrt(2) * scales[ring])
            weight = math.exp(-phase) * (math.cos(phase) + math.sin(phase))
            total += 2 * weight
            for at in range(start, end):
                behind = at - step if at - step >= start else at - step + end - start
                ahead = at + step if at + step < end else at + step - end + start
                smooth[at] += weight * (values[behind] + values[ahead])
        for at in range(start, end):
            smooth[at] *= 1 / total
    return smooth


class Rings:
    """The layout of arrays that hold `counts[i]` values for ring i, one ring after another."""

    def __init__(self, counts: Sequence[int] | np.ndarray) -> None:
        self.counts = np.asarray(counts)
        self.bounds = np.concatenate([[0], self.counts.cumsum()])
        self.owner = np.repeat(np.arange(len(counts)), counts)
        self.place = np.arange(self.bounds[-1]) - self.bounds[self.owner]
        self.next, self.previous = (
            self.bounds[self.owner] + (self.place + step) % self.counts[self.owner]
            for step in (1, -1)
        )

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[start:end] for start, end in pairwise(self.bounds.tolist())]

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.bounds[:-1])

    def means(self, values: np.ndarray) -> np.ndarray:
        return self.sums(values) / self.counts

    def medians(self, values: np.ndarray) -> np.ndarray:
        flat = (part.ravel() for part in self.split(values))
        return np.array([np.partition(part, len(part) // 2)[len(part) // 2] for part in flat])

    def low_pass(self, curves: np.ndarray, samples: float | np.ndarray) -> np.ndarray:
        """Drop wiggles shorter than about 6 × `samples`, as a smoothing spline does.

        Unlike a blur, it doesn't shrink a circle. A ring's two longest waves are always kept.
        """
        return _low_pass(curves, self.bounds, np.minimum(samples, self.counts / 13))
