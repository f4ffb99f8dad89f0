"""What the Gaussian branches should output."""

from collections.abc import Sequence

import numpy as np


def gaussian_targets(points_px: np.ndarray, side_px: int, radii_px: Sequence[float]) -> np.ndarray:
    """float32 (k, side, side): a bell of deviation r / 3, up to r from the nearest (x, y)."""
    radii = np.array(radii_px, np.float32)[:, None, None]
    reach_px = side_px / 2 + radii.max(initial=0)
    near = points_px[np.abs(points_px - side_px / 2).max(axis=1) < reach_px]
    across, down = np.square(np.arange(side_px) + 0.5 - near.T[..., None], dtype=np.float32)
    squared = (down[:, :, None] + across[:, None]).min(axis=0, initial=np.inf) / radii**2
    return np.exp(-4.5 * np.minimum(squared, 1)) * (squared < 1)
