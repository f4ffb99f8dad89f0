"""Cuts a block into the parts that the network must see, so that it skips the glass between them.

Each part costs its own halo, so a cut pays only where it leaves out more than that.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from wsipipe.geometry import Box
from wsipipe.nuclei.grid import Block, Grid

_CUT_EVERY_PX, _MOST_CUTS = 128, 18
_PART_COST_PX = 250_000
"""The time that one more run of the network takes, beyond its pixels, as a number of pixels."""


class Part(NamedTuple):
    """The network sees `seen`, and its maps are kept in `kept`. No pixel is kept by two parts."""

    seen: Box
    kept: Box


def wanted_cells(block: Block, grid: Grid, searched: np.ndarray, downsample: float) -> np.ndarray:
    """For each period of a block's window: whether this block must get the nuclei there right.

    Those are the periods in or next to its core that touch the coarse mask `searched`.
    """
    period_px, window = grid.period_px, block.window
    near_core = block.core.grown(period_px).clipped(window)
    scale = grid.downsample / downsample
    under = near_core.resampled(scale)
    touched = searched[under.slices]
    for side, start in zip(near_core.slices, under[:2], strict=True):
        edges = (np.arange(side.start, side.stop + 1, period_px) * scale - start).round(7)
        firsts, lasts = (
            each.astype(int).clip(0, len(touched)) for each in (edges[:-1], np.ceil(edges[1:]))
        )
        sums = np.insert(touched.cumsum(axis=0), 0, 0, axis=0)
        touched = (sums[lasts] > sums[firsts]).T  # rows first, then columns
    wanted = np.zeros([side // period_px for side in window.shape], bool)
    wanted[near_core.relative_to(window).resampled(1 / period_px).slices] = touched
    return wanted


def parts_of(wanted: np.ndarray, cell_px: int, halo_px: int) -> list[Part]:
    """The cheapest parts that see every wanted cell of a window with a whole halo around it.

    `wanted` has a boolean for each square of `cell_px`, which is the network's period. Boxes are in
    pixels from the window's corner.
    """
    step = max(_CUT_EVERY_PX // cell_px, -(-max(wanted.shape) // _MOST_CUTS), 1)
    halo, whole, parts = -(-halo_px // cell_px), Box(0, 0, *wanted.shape), []
    bounds = _bounds(wanted, step)
    cuts = _cheapest_cuts(bounds, whole.shape, halo, _PART_COST_PX / cell_px**2)
    pending = [Box(0, 0, cuts.shape[2] - 1, cuts.shape[3] - 1)]
    while pending:
        box = pending.pop()
        if (cut := int(cuts[box])) > 0:
            pending += [box._replace(bottom=cut), box._replace(top=cut)]
        elif cut < 0:
            pending += [box._replace(right=-cut), box._replace(left=-cut)]
        elif not (held := Box(*bounds[box].tolist())).is_empty:
            seen = held.grown(halo).clipped(whole)
            parts.append(Part(seen.scaled(cell_px), seen.clipped(box.scaled(step)).scaled(cell_px)))
    return parts


@njit(cache=True, nogil=True)
def _bounds(wanted: np.ndarray, step: int) -> np.ndarray:
    """For each box [top, left, bottom, right] of the lattice, the box around its wanted cells."""
    height, width = wanted.shape
    rows, columns = -(-height // step), -(-width // step)
    bounds = np.zeros((rows, columns, rows + 1, columns + 1, 4), np.int32)
    bounds[..., 0], bounds[..., 1] = height, width
    for y, x in np.argwhere(wanted):
        own = bounds[y // step, x // step, y // step + 1, x // step + 1]
        own[0], own[1] = min(own[0], y), min(own[1], x)
        own[2], own[3] = max(own[2], y + 1), max(own[3], x + 1)
    for tall, wide in np.ndindex(rows, columns):
        for top, left in np.ndindex(rows - tall, columns - wide):
            bottom, right = top + tall + 1, left + wide + 1
            # Two smaller boxes that cover this one: without its last row or column, and its first.
            down, across = min(tall, 1), min(wide, 1) * (tall == 0)
            one = bounds[top, left, bottom - down, right - across]
            other = bounds[top + down, left + across, bottom, right]
            own = bounds[top, left, bottom, right]
            own[0], own[1] = min(one[0], other[0]), min(one[1], other[1])
            own[2], own[3] = max(one[2], other[2]), max(one[3], other[3])
    return bounds


@njit(cache=True, nogil=True)
def _cheapest_cuts(
    bounds: np.ndarray, shape: tuple[int, int], halo: int, part_cost: float
) -> np.ndarray:
    """For each box of the lattice: the row to cut it at, minus the column, or 0 to leave it whole.

    Small boxes are solved first, so that a cut's cost is the sum of two known ones.
    """
    rows, columns = bounds.shape[:2]
    cuts, costs = np.zeros(bounds.shape[:4], np.int32), np.zeros(bounds.shape[:4])
    for tall, wide in np.ndindex(rows, columns):
        for top, left in np.ndindex(rows - tall, columns - wide):
            bottom, right = top + tall + 1, left + wide + 1
            held = bounds[top, left, bottom, right]
            if held[2] <= held[0]:
                continue
            down = min(held[2] + halo, shape[0]) - max(held[0] - halo, 0)
            across = min(held[3] + halo, shape[1]) - max(held[1] - halo, 0)
            least, best = down * across + part_cost, 0
            for row in range(top + 1, bottom):
                cost = costs[top, left, row, right] + costs[row, left, bottom, right]
                if cost < least:
                    least, best = cost, row
            for column in range(left + 1, right):
                cost = costs[top, left, bottom, column] + costs[top, column, bottom, right]
                if cost < least:
                    least, best = cost, -column
            costs[top, left, bottom, right], cuts[top, left, bottom, right] = least, best
    return cuts
