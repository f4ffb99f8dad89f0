"""The instance step of the `votes` family: each pixel votes for the centre that it points to.

The network gives four maps: the logit of being in a nucleus, the logit of being its centre, and the
step down and across to that centre. Every operation here looks only at a nucleus and its
surroundings, so the result doesn't depend on where a block's edges fall.
"""

import math

import cv2
import numpy as np
from numba import njit

from wsipipe.nuclei.masks import Found, Masks
from wsipipe.nuclei.pieces import one_piece_each

OFFSET_UNIT_PX = 4.0
LOGIT_STEPS = 12
MAP_SCALES = np.array([LOGIT_STEPS, LOGIT_STEPS, OFFSET_UNIT_PX, OFFSET_UNIT_PX], np.float32)
"""From the network's maps to int8 ones, which hold steps in whole pixels."""

_HOPS = 3
_CLIMB_PX = 2
_FRINGE_LOGIT = 2.5
_MIDDLE_PX, _MIDDLE_SHARE = 0.5, 0.25
"""The radius of a nucleus's middle is that many pixels, plus that share of its own radius."""
_BINOMIAL = np.array([1, 4, 6, 4, 1], np.float32)
_PROBABILITY = 1 / (1 + np.exp(-np.arange(-128, 128) / LOGIT_STEPS))


@njit(cache=True, nogil=True)
def unpacked_maps(packed: np.ndarray) -> np.ndarray:
    """int8 (4, H, W) maps from the network's (16, H / 2, W / 2): 2 × 2 pixels of each."""
    _, height, width = packed.shape
    maps = np.empty((4, 2 * height, 2 * width), np.int8)
    for pair in range(8):
        for row in range(height):
            left, right = packed[2 * pair, row], packed[2 * pair + 1, row]
            line = maps[pair // 2, 2 * row + pair % 2]
            for column in range(width):
                line[2 * column], line[2 * column + 1] = left[column], right[column]
    return maps


def instances_from_votes(
    maps: np.ndarray, *, foreground: float, min_area_px: float, upscale: int, doubt: float = 0
) -> Found:
    """Nuclei on a grid `upscale` (1 or 2) times as fine as the maps, whatever their confidence.

    `maps` is int8 (4, H, W), in the units of `MAP_SCALES`. `foreground` is a probability. A pixel's
    logit falls by `doubt` for each pixel by which its step misses the middle of its nucleus, which
    opens the gaps between crowded nuclei.
    """
    logits, centres, down, across = maps
    level = round(LOGIT_STEPS * math.log(foreground / (1 - foreground)))
    is_near = logits > level - round(LOGIT_STEPS * _FRINGE_LOGIT)
    pixels = np.flatnonzero(is_near).view(np.uint64)
    ends, votes = _vote(pixels, logits, is_near, down, across, level)
    # Whole weights keep the sums exact, so that ties break alike in every block.
    votes = cv2.sepFilter2D(votes, cv2.CV_16S, _BINOMIAL, _BINOMIAL, borderType=cv2.BORDER_CONSTANT)
    owners, peaks = _elect(pixels, ends, votes)
    confidence, areas_px = _confidence(pixels, logits, centres, owners, peaks, level)
    if doubt:
        middles_px = (_MIDDLE_PX + _MIDDLE_SHARE * np.sqrt(areas_px / np.pi)).astype(np.float32)
        logits = _doubted(pixels, maps, owners, peaks, middles_px, doubt * LOGIT_STEPS)
    masks, ids = Masks.from_runs(*one_piece_each(*_runs(logits, owners, level, upscale)))
    found = Found(masks, {"confidence": confidence[ids]})
    return found.select(masks.areas_px() >= min_area_px * upscale**2)


@njit(cache=True, nogil=True)
def _vote(
    pixels: np.ndarray,
    logits: np.ndarray,
    is_near: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    level: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Follow each pixel's step three times. Returns where each ends, and a map of the arrivals.

    `pixels` are flat indices. Only those above `level`, the foreground, count as votes.
    """
    height, width = logits.shape
    targets, flat_logits = np.empty(logits.size, np.int32), logits.ravel()
    for row in range(height):
        line = targets[row * width : (row + 1) * width]
        for column in range(width):
            y = min(max(row + down[row, column] * is_near[row, column], 0), height - 1)
            x = min(max(column + across[row, column] * is_near[row, column], 0), width - 1)
            line[column] = y * width + x
    ends, votes = np.empty(len(pixels), np.uint32), np.zeros(logits.size, np.uint8)
    for index, pixel in enumerate(pixels):
        end = np.uint32(pixel)
        for _ in range(_HOPS):
            end = np.uint32(targets[end])
        ends[index] = end
    for index, end in enumerate(ends):
        votes[end] = min(votes[end] + (flat_logits[pixels[index]] > level), 255)
    return ends, votes.reshape(logits.shape)


@njit(cache=True, nogil=True)
def _summit(votes: np.ndarray, start: int) -> int:
    height, width = votes.shape
    while True:
        row, column = divmod(start, width)
        best, most = start, votes[row, column]
        for y in range(max(row - _CLIMB_PX, 0), min(row + _CLIMB_PX + 1, height)):
            for x in range(max(column - _CLIMB_PX, 0), min(column + _CLIMB_PX + 1, width)):
                if votes[y, x] > most or (votes[y, x] == most > 0 and y * width + x < best):
                    best, most = y * width + x, votes[y, x]
        if best == start:
            return start
        start = best


@njit(cache=True, nogil=True)
def _elect(
    pixels: np.ndarray, ends: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Climb from where each pixel ended to a peak of the votes. Each peak is one nucleus.

    Returns a map of each pixel's nucleus, its "owner", numbered from 1, and each owner's peak.
    """
    flat_votes, peaks = votes.ravel(), [0]
    owners, owner_of_end = np.zeros(votes.size, np.int32), np.zeros(votes.size, np.int32)
    for index, end in enumerate(ends):
        if owner_of_end[end] == 0 and flat_votes[end] > 0:
            peak = _summit(votes, np.int64(end))  # type: ignore[arg-type]
            if owner_of_end[peak] == 0:
                owner_of_end[peak] = len(peaks)
                peaks.append(peak)
            owner_of_end[end] = owner_of_end[peak]
        owners[pixels[index]] = owner_of_end[end]
    return owners.reshape(votes.shape), np.array(peaks)


@njit(cache=True, nogil=True)
def _confidence(
    pixels: np.ndarray,
    logits: np.ndarray,
    centres: np.ndarray,
    owners: np.ndarray,
    peaks: np.ndarray,
    level: int,
) -> tuple[np.ndarray, np.ndarray]:
    """By owner: the geometric mean of its foreground and centre probabilities, and its area."""
    flat_logits, flat_owners = logits.ravel(), owners.ravel()
    sums, areas = np.zeros(len(peaks)), np.zeros(len(peaks), np.int64)
    for pixel in pixels:
        logit, owner = flat_logits[pixel], np.uint32(flat_owners[pixel])
        sums[owner] += _PROBABILITY[logit + 128] * (logit > level)
        areas[owner] += logit > level
    confidence = np.empty(len(peaks), np.float32)
    for at, peak in enumerate(peaks):
        row, column = divmod(peak, logits.shape[1])
        centre = centres[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2].max()
        confidence[at] = np.sqrt(sums[at] / max(areas[at], 1) * _PROBABILITY[centre + 128])
    return confidence, areas


@njit(cache=True, nogil=True)
def _doubted(
    pixels: np.ndarray,
    maps: np.ndarray,
    owners: np.ndarray,
    peaks: np.ndarray,
    middles_px: np.ndarray,
    loss_per_px: float,
) -> np.ndarray:
    """The logits, lowered where a pixel's first step ends outside its nucleus's middle."""
    (_, height, width), flat_owners = maps.shape, owners.ravel()
    logits, down, across = maps[0].copy().ravel(), maps[2].ravel(), maps[3].ravel()
    peak_rows, peak_columns = peaks // width, peaks % width
    firsts = np.searchsorted(pixels, (np.arange(height + 1) * width).astype(np.uint64))
    for row in range(height):
        for pixel in pixels[firsts[row] : firsts[row + 1]]:
            owner, column = np.uint32(flat_owners[pixel]), np.int64(pixel) - row * width
            dy = row + down[pixel] - peak_rows[owner]
            dx = column + across[pixel] - peak_columns[owner]
            missed_px = max(np.sqrt(np.float32(dy * dy + dx * dx)) - middles_px[owner], 0)
            loss = int(loss_per_px * missed_px + 0.5) * (owner > 0)
            logits[pixel] = max(logits[pixel] - loss, -128)
    return logits.reshape(height, width)


@njit(cache=True, nogil=True)
def _fine_row(
    near: np.ndarray, far: np.ndarray, owners: np.ndarray, level: int, line: np.ndarray
) -> None:
    """Fill one row at twice the size: a pixel's owner where the logit is above `level`, else 0.

    `near` and `far` are the two rows of logits between which it is interpolated.
    """
    blend = np.empty(len(near) + 2, np.int16)
    for column in range(len(near)):
        blend[column + 1] = 3 * near[column] + far[column]
    blend[0], blend[-1] = blend[1], blend[-2]
    for column in range(len(near)):
        own = 3 * blend[column + 1] - 16 * level
        line[2 * column] = owners[column] * (own + blend[column] > 0)
        line[2 * column + 1] = owners[column] * (own + blend[column + 2] > 0)


@njit(cache=True, nogil=True)
def _runs(
    logits: np.ndarray, owners: np.ndarray, level: int, upscale: int
) -> tuple[np.ndarray, np.ndarray]:
    """The output as runs, background included, with each run's owner.

    A nucleus ends where the foreground logit crosses `level`.
    """
    height, width = len(logits), upscale * logits.shape[1]
    found, count = np.empty((height * 256, 4), np.int32), 0
    line, cuts = np.empty(width, np.int32), np.zeros(width + 1, np.int32)
    for fine_row in range(upscale * height):
        row = fine_row // upscale
        if upscale == 1:
            for column in range(width):
                line[column] = owners[row, column] * (logits[row, column] > level)
        else:
            beside = min(max(row + 2 * (fine_row % 2) - 1, 0), height - 1)
            _fine_row(logits[row], logits[beside], owners[row], level, line)
        # Without a branch, which the processor would guess wrongly at every cut.
        runs = np.uint64(1)
        for column in range(width - 1):
            cuts[runs] = column + 1
            runs += np.uint64(line[column + 1] != line[column])
        cuts[runs] = width
        if count + width > len(found):
            found = np.concatenate((found, np.empty((len(found) + width, 4), np.int32)))
        for run in range(np.int64(runs)):
            found[count, 0], found[count, 1] = line[cuts[run]], fine_row
            found[count, 2], found[count, 3] = cuts[run], cuts[run + 1]
            count += 1
    return found[:count, 0].copy(), found[:count, 1:].copy()
