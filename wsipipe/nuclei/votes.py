"""Instances from the `fast` network's maps: each pixel votes for the centre it points to.

Every step looks only at a nucleus and its surroundings, so the result doesn't depend on where a
block's edges fall.
"""

import cv2
import numpy as np
from numba import njit

from wsipipe.nuclei.masks import Found, Masks
from wsipipe.nuclei.pieces import one_piece_each

OFFSET_UNIT_PX = 4.0

_HOPS = 3
_CLIMB_PX = 2
_FRINGE_LOGIT = 2.5
_BINOMIAL = np.array([1, 4, 6, 4, 1], np.float32)


def instances_from_votes(
    maps: np.ndarray, *, foreground: float, min_area_px: float, upscale: int
) -> Found:
    """Nuclei on a grid `upscale` (1 or 2) times as fine as the maps, whatever their confidence.

    `maps` is the network's output seen as float32 (4, H/2, 2, W/2, 2), which is a view of it
    both before and after its pixel shuffle. `foreground` is a probability.
    """
    level = np.float32(np.log(foreground / (1 - foreground)))
    logits, pointers = _point(maps, level - np.float32(_FRINGE_LOGIT))
    ends, votes = _vote(logits, pointers, level)
    # Whole weights keep the sums exact, so that ties break alike in every block.
    votes = cv2.sepFilter2D(votes, cv2.CV_16S, _BINOMIAL, _BINOMIAL, borderType=cv2.BORDER_CONSTANT)
    owners, peaks = _elect(ends, votes)
    confidence = _confidence(maps, logits, owners, peaks, level)
    masks, ids = Masks.from_runs(*one_piece_each(*_runs(logits, owners, level, upscale)))
    return Found(masks, confidence[ids]).select(masks.areas_px() >= min_area_px * upscale**2)


@njit(cache=True, nogil=True)
def _point(maps: np.ndarray, floor: np.float32) -> tuple[np.ndarray, np.ndarray]:
    """The foreground logits, and the flat index that each pixel points to; -1 on background."""
    height, width = 2 * maps.shape[1], 2 * maps.shape[3]
    logits = np.empty((height, width), np.float32)
    pointers = np.empty(height * width, np.int32)
    for row in range(height):
        for column in range(width):
            y, i, x, j = row >> 1, row & 1, column >> 1, column & 1
            logits[row, column] = logit = maps[0, y, i, x, j]
            pointer = -1
            if logit > floor:
                to_row = row + int(np.rint(maps[2, y, i, x, j] * OFFSET_UNIT_PX))
                to_column = column + int(np.rint(maps[3, y, i, x, j] * OFFSET_UNIT_PX))
                pointer = min(max(to_row, 0), height - 1) * width
                pointer += min(max(to_column, 0), width - 1)
            pointers[row * width + column] = pointer
    return logits, pointers


@njit(cache=True, nogil=True)
def _vote(
    logits: np.ndarray, pointers: np.ndarray, level: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """Where each pixel ends after a few hops, and how many foreground pixels end at each."""
    flat_logits = logits.ravel()
    ends, votes = np.empty_like(pointers), np.zeros(len(pointers), np.uint8)
    for pixel in range(len(pointers)):
        end = pointers[pixel]
        if end >= 0:
            for _ in range(_HOPS - 1):
                end = pointers[end] if pointers[end] >= 0 else end
            if flat_logits[pixel] > level and votes[end] < 255:
                votes[end] += 1
        ends[pixel] = end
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
def _elect(ends: np.ndarray, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's owner, from 1, and each owner's peak of the votes. Overwrites `ends`."""
    flat_votes = votes.ravel()
    owner_of_end, peaks = np.zeros_like(ends), [0]
    for pixel in range(len(ends)):
        end = ends[pixel]
        if end < 0 or flat_votes[end] == 0:
            ends[pixel] = 0
            continue
        if owner_of_end[end] == 0:
            peak = _summit(votes, np.int64(end))  # type: ignore[arg-type]
            if owner_of_end[peak] == 0:
                owner_of_end[peak] = len(peaks)
                peaks.append(peak)
            owner_of_end[end] = owner_of_end[peak]
        ends[pixel] = owner_of_end[end]
    return ends.reshape(votes.shape), np.array(peaks)


@njit(cache=True, nogil=True)
def _confidence(
    maps: np.ndarray, logits: np.ndarray, owners: np.ndarray, peaks: np.ndarray, level: np.float32
) -> np.ndarray:
    """The geometric mean of an owner's mean foreground and its peak's centre probability."""
    height, width = logits.shape
    sums, areas = np.zeros(len(peaks)), np.zeros(len(peaks))
    for row in range(height):
        for column in range(width):
            owner = owners[row, column]
            if owner > 0 and logits[row, column] > level:
                sums[owner] += 1 / (1 + np.exp(-logits[row, column]))
                areas[owner] += 1
    confidence = np.empty(len(peaks), np.float32)
    for owner, peak in enumerate(peaks):
        row, column = divmod(peak, width)
        centre = -np.inf
        for y in range(max(row - 1, 0), min(row + 2, height)):
            for x in range(max(column - 1, 0), min(column + 2, width)):
                centre = max(centre, maps[1, y >> 1, y & 1, x >> 1, x & 1])
        confidence[owner] = np.sqrt(sums[owner] / max(areas[owner], 1) / (1 + np.exp(-centre)))
    return confidence


@njit(cache=True, nogil=True)
def _runs(
    logits: np.ndarray, owners: np.ndarray, level: np.float32, upscale: int
) -> tuple[np.ndarray, np.ndarray]:
    """Owners and runs that cover the output, background too, cut where the logits cross."""
    height, width = logits.shape
    found, count, lean = np.empty((height * 64, 4), np.int32), 0, upscale - 1
    for fine_row in range(upscale * height):
        if count + upscale * width > len(found):
            found = np.concatenate((found, np.empty((len(found) + upscale * width, 4), np.int32)))
        row = fine_row // upscale
        near = logits[row]
        far = logits[min(max(row + 2 * (fine_row % upscale) - lean, 0), height - 1)]
        current = -1
        for column in range(width):
            candidate = owners[row, column]
            if candidate == 0 and current == 0:
                continue
            for half in range(upscale):
                beside = min(max(column + 2 * half - lean, 0), width - 1)
                blend = 9 * near[column] + 3 * (near[beside] + far[column]) + far[beside]
                owner = candidate if blend > 16 * level else 0
                if owner != current:
                    if current >= 0:
                        found[count - 1, 3] = upscale * column + half
                    found[count, 0], found[count, 1] = owner, fine_row
                    found[count, 2], found[count, 3] = upscale * column + half, upscale * width
                    current, count = owner, count + 1
    return found[:count, 0].copy(), found[:count, 1:].copy()
