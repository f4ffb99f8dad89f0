"""Whole-pixel rectangles on a grid."""

import math
from typing import NamedTuple


class Box(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(0, self.bottom - self.top), max(0, self.right - self.left)

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, by: int) -> "Box":
        return Box(self.top - by, self.left - by, self.bottom + by, self.right + by)

    def scaled(self, by: int) -> "Box":
        return Box(*(side * by for side in self))

    def resampled(self, by: float) -> "Box":
        """The smallest box that covers this one on a grid `by` times as fine."""
        top, left, bottom, right = (round(side * by, 7) for side in self)
        return Box(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))

    def clipped(self, to: "Box") -> "Box":
        top, left = max(self.top, to.top), max(self.left, to.left)
        bottom, right = min(self.bottom, to.bottom), min(self.right, to.right)
        return Box(top, left, max(top, bottom), max(left, right))

    def relative_to(self, outer: "Box") -> "Box":
        top, left = outer.top, outer.left
        return Box(self.top - top, self.left - left, self.bottom - top, self.right - left)

    def tiles(self, side: int) -> list["Box"]:
        """Squares from the top left corner, row by row, that cover each pixel once."""
        return [
            Box(top, left, top + side, left + side).clipped(self)
            for top in range(self.top, self.bottom, side)
            for left in range(self.left, self.right, side)
        ]
