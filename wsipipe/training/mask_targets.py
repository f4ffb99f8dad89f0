"""What the `fast` network should output for a crop, from its instance masks or its clicks."""

from typing import NamedTuple

import cv2
import numpy as np

from wsipipe.nuclei.votes import OFFSET_UNIT_PX

_TYPICAL_AREA_UM2 = 25
_CLICK_SIGMA_UM = 1.3
_SURE_BACKGROUND_UM = 9


class Targets(NamedTuple):
    """float32 maps on the network's grid. A weight of zero leaves a pixel out of that loss."""

    foreground: np.ndarray
    foreground_weight: np.ndarray
    centre: np.ndarray
    centre_weight: np.ndarray
    offsets: np.ndarray
    offset_weight: np.ndarray


def from_masks(fine_labels: np.ndarray, mpp: float) -> Targets:
    """`fine_labels` has twice the resolution of the network's grid, whose pixel is `mpp`."""
    rows, columns = np.divmod(np.flatnonzero(fine_labels > 0), fine_labels.shape[1])
    ids = fine_labels[rows, columns].astype(np.intp)
    count = int(fine_labels.max()) + 1
    area = np.bincount(ids, minlength=count).clip(1)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(ids, values, count) / area

    y, x = (rows - 0.5) / 2, (columns - 0.5) / 2
    centre_y, centre_x = mean(y), mean(x)
    dy, dx = y - centre_y[ids], x - centre_x[ids]
    # The added variance keeps the peak of a sliver wider than a pixel.
    yy, xx, xy = mean(dy * dy) + 1, mean(dx * dx) + 1, mean(dy * dx)

    quarters = np.stack([fine_labels[i::2, j::2] for i in (0, 1) for j in (0, 1)])
    labels = quarters.max(axis=0).astype(np.intp)
    inside = labels > 0
    grid_y, grid_x = np.indices(labels.shape)
    dy, dx = (centre_y[labels] - grid_y) * inside, (centre_x[labels] - grid_x) * inside
    spread = xx[labels] * dy**2 - 2 * xy[labels] * dy * dx + yy[labels] * dx**2
    centre = np.exp(-spread / (yy * xx - xy**2)[labels] * 0.8) * inside

    # Each nucleus counts once in a score, so the pixels of a small one matter more.
    smallness = np.sqrt(_TYPICAL_AREA_UM2 / (area * (mpp / 2) ** 2)).clip(0.4, 2)
    weight = (smallness[labels] * inside).astype(np.float32)
    near_weight = cv2.dilate(weight, np.ones((3, 3), np.uint8))
    near_weight[near_weight == 0] = 0.7
    foreground = (quarters > 0).mean(axis=0)
    offsets = np.stack([dy, dx]) / OFFSET_UNIT_PX
    maps = foreground, near_weight, centre, near_weight, offsets, weight * foreground
    return Targets(*(m.astype(np.float32) for m in maps))


def from_clicks(points_px: np.ndarray, side_px: int, mpp: float) -> Targets:
    """Clicks, as (x, y), say where centres are and little about outlines."""
    centres_px, reach_px = np.arange(side_px, dtype=np.float32) + 0.5, _SURE_BACKGROUND_UM / mpp
    near = points_px[(np.abs(points_px - side_px / 2) < side_px / 2 + reach_px).all(axis=1)]
    across, down = (centres_px - near.T[..., None].astype(np.float32)) ** 2
    distance_um = mpp * np.sqrt((down[:, :, None] + across[:, None]).min(axis=0, initial=np.inf))
    clicked = distance_um < 1
    known = clicked | (distance_um > _SURE_BACKGROUND_UM)
    centre = np.exp(-(distance_um**2) / (2 * _CLICK_SIGMA_UM**2))
    nothing = np.zeros_like(centre)
    maps = clicked, known * 0.7, centre, nothing + 0.7, np.stack([nothing] * 2), nothing
    return Targets(*(m.astype(np.float32) for m in maps))
