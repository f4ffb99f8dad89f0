"""Voronoi cells of clicked points, and the label that they give."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

BACKGROUND, NUCLEUS, IGNORED = 0, 1, 2

_DOT_RADIUS_UM = 0.5


class Cells(NamedTuple):
    """For each pixel, the index of the nearest click and the distance to it."""

    owner: np.ndarray
    distance_um: np.ndarray

    @classmethod
    def around(cls, points_px: np.ndarray, shape: tuple[int, ...], mpp: float) -> "Cells":
        """`points_px` are one or more (x, y) inside the image, in any arrangement."""
        seeds = np.full(shape[:2], -1, np.int32)
        columns, rows = points_px.astype(int).T
        seeds[rows, columns] = np.arange(len(points_px))
        nearest = ndimage.distance_transform_edt(
            seeds < 0, return_distances=False, return_indices=True
        )
        down = (nearest[0] - np.arange(shape[0], dtype=np.int32)[:, None]).astype(np.float32)
        across = (nearest[1] - np.arange(shape[1], dtype=np.int32)).astype(np.float32)
        distance_um = np.sqrt(down * down + across * across) * np.float32(mpp)
        return cls(seeds[nearest[0], nearest[1]], distance_um)

    def edges(self) -> np.ndarray:
        """Pixels with a 4-neighbour in another cell. The image's frame is no edge."""
        edges = np.zeros(self.owner.shape, bool)
        for marks, owner in ((edges, self.owner), (edges.T, self.owner.T)):
            differs = owner[1:] != owner[:-1]
            marks[1:] |= differs
            marks[:-1] |= differs
        return edges


def voronoi_label(cells: Cells) -> np.ndarray:
    """uint8: NUCLEUS in a dot at each click, BACKGROUND on the cells' edges, else IGNORED."""
    label = np.full(cells.owner.shape, IGNORED, np.uint8)
    label[cells.edges()] = BACKGROUND
    label[cells.distance_um <= _DOT_RADIUS_UM] = NUCLEUS
    return label
