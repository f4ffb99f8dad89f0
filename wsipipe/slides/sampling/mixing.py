"""The inner loop of resampling."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def mixed_rows(rgb: np.ndarray, rows: np.ndarray, weights: np.ndarray, bits: int) -> np.ndarray:
    """Each new row is the sum of its `rows` times its whole `weights`, which add up to 2**bits."""
    old = rgb.reshape(len(rgb), -1)
    new, sums = np.empty((len(rows), old.shape[1]), np.uint8), np.empty(old.shape[1], np.int32)
    shift, last = np.int32(bits & 31), rows.shape[1] - 1
    for row in range(len(rows)):
        sums[:] = 1 << bits >> 1
        for tap in range(0, last + 1, 2):  # two at a time halves the passes over the sums
            one, other = old[rows[row, tap]], old[rows[row, min(tap + 1, last)]]
            a, b = weights[row, tap], np.int32(weights[row, tap + 1] if tap < last else 0)
            for at in range(len(sums)):
                sums[at] += a * one[at] + b * other[at]
        line = new[row]
        for at in range(len(sums)):
            line[at] = min(max(np.int32(sums[at] >> shift), np.int32(0)), np.int32(255))
    return new.reshape(len(rows), rgb.shape[1], rgb.shape[2])
