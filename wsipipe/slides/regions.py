"""Morphology on boolean masks, through OpenCV. Radii and areas are in pixels."""

import cv2
import numpy as np


def _disc(radius: int) -> np.ndarray:
    shape = cv2.MORPH_ELLIPSE if radius > 2 else cv2.MORPH_RECT
    return cv2.getStructuringElement(shape, (2 * radius + 1,) * 2)


def dilated(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _disc(radius)).view(bool)


def eroded(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), _disc(radius)).view(bool)


def local_range(plane: np.ndarray) -> np.ndarray:
    """The largest less the smallest value among each pixel's 3 × 3 neighbours."""
    return cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, _disc(1))


def with_seeds(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected parts of `mask` that hold a seed."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    is_kept = np.zeros(count, bool)
    is_kept[labels[seeds & mask]] = True
    return is_kept[labels]


def small_parts(mask: np.ndarray, max_area: float) -> np.ndarray:
    """The 4-connected parts of `mask` of at most `max_area`."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    is_small = stats[:, cv2.CC_STAT_AREA] <= max_area
    is_small[0] = False
    return is_small[labels]
