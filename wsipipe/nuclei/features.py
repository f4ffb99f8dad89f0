"""Each nucleus's mean of a coarse map of features."""

import numpy as np
from numba import njit

from wsipipe.nuclei.masks import Masks


def mean_features(masks: Masks, feature_map: np.ndarray, cell_px: int) -> np.ndarray:
    """(N, channels) means, rounded to whole numbers, of a uint8 (channels, rows, columns) map.

    One cell of the map is `cell_px` of the masks' pixels wide, a power of two. The sums are of
    whole numbers, so a nucleus gets the same mean in every block that sees the same map around it.
    """
    return _mean_features(masks.starts, masks.runs, feature_map, cell_px.bit_length() - 1)


@njit(cache=True, nogil=True)
def _mean_features(
    starts: np.ndarray, runs: np.ndarray, feature_map: np.ndarray, shift: int
) -> np.ndarray:
    channels, _, width = feature_map.shape
    means, planes = (
        np.empty((len(starts) - 1, channels), np.uint8),
        feature_map.reshape(channels, -1),
    )
    # The pixels of the present nucleus in each cell. Only the cells in `touched` are not zero.
    covered, touched = np.zeros(planes.shape[1], np.int32), np.empty(planes.shape[1] + 1, np.uint32)
    totals = np.empty(channels, np.int64)
    for nucleus in range(len(means)):
        count = area = 0
        for run in range(starts[nucleus], starts[nucleus + 1]):
            row, first, last = runs[run, 0] >> shift, runs[run, 1], runs[run, 2]
            area += last - first
            for column in range(first >> shift, (last - 1 >> shift) + 1):
                cell = touched[count] = np.uint32(row * width + column)
                count += covered[cell] == 0
                covered[cell] += min(last, column + 1 << shift) - max(first, column << shift)
        totals[:] = 0
        for cell in touched[:count]:
            pixels, covered[cell] = covered[cell], 0
            for channel in range(channels):
                totals[channel] += pixels * planes[channel, cell]
        for channel in range(channels):
            means[nucleus, channel] = int(totals[channel] / area + 0.5)
    return means
