"""Finds a slide's nuclei by place. Centres stay in memory, and outlines are read as needed."""

from functools import partial

import numpy as np
import pyarrow as pa
import shapely

from wsipipe.results.row_groups import RowGroups
from wsipipe.results.slide_result import SlideResult
from wsipipe.viewer.memo import Memo

_KEPT_GROUPS = 12  # of about 3 MB each; a screen of outlines touches at most nine
_CLICK_SLACK_UM = 1.5


class Nuclei:
    """A nucleus is known by its row in nuclei.parquet. Places are in level-0 pixels."""

    def __init__(self, result: SlideResult) -> None:
        self.mpp, self.groups = result.mpp, RowGroups(result)
        # float32 halves the memory, and still places a centre within a twentieth of a pixel.
        columns = result.arrays("x", "y", "major_axis_um")
        self.x, self.y, length_um = (values.astype(np.float32) for values in columns)
        # No part of an outline lies further than this from its centre, even on a bent nucleus.
        self._reach_px = np.nan_to_num(length_um) / self.mpp + 1
        self._outlines = Memo(_KEPT_GROUPS)
        filled = np.flatnonzero(np.diff(self.groups.starts))
        self._firsts, self._ends = self.groups.starts[filled], self.groups.starts[filled + 1]
        self._lows = [
            np.minimum.reduceat(v - self._reach_px, self._firsts) for v in (self.x, self.y)
        ]
        self._highs = [
            np.maximum.reduceat(v + self._reach_px, self._firsts) for v in (self.x, self.y)
        ]

    def touching(self, left: float, top: float, right: float, bottom: float) -> np.ndarray:
        """The rising rows of the nuclei that may reach into a rectangle."""
        (lefts, tops), (rights, bottoms) = self._lows, self._highs
        is_near = (lefts <= right) & (rights >= left) & (tops <= bottom) & (bottoms >= top)
        rows = [np.empty(0, np.int64)]
        for first, end in zip(self._firsts[is_near], self._ends[is_near], strict=True):
            x, y, reach = (values[first:end] for values in (self.x, self.y, self._reach_px))
            across = (x + reach >= left) & (x - reach <= right)
            rows.append(first + np.flatnonzero(across & (y + reach >= top) & (y - reach <= bottom)))
        return np.concatenate(rows)

    def outlines(self, rows: np.ndarray) -> np.ndarray:
        """Shapely polygons, for rising rows."""
        wkb: list[bytes] = []
        for group, held in self.groups.by_group(rows):
            table: pa.Table = self._outlines.get(
                group, partial(self.groups.read, group, ["geometry"])
            )
            wkb += table[0].take(held).to_pylist()
        return shapely.from_wkb(np.array(wkb, object))

    def at(self, x: float, y: float) -> tuple[int, shapely.Geometry] | None:
        """The row and outline of the nucleus under a click, or just beside it."""
        slack_px = _CLICK_SLACK_UM / self.mpp
        rows = self.touching(x - slack_px, y - slack_px, x + slack_px, y + slack_px)
        outlines = self.outlines(rows)
        distances = shapely.distance(outlines, shapely.Point(x, y))
        if not len(rows) or distances.min() > slack_px:
            return None
        return int(rows[distances.argmin()]), outlines[distances.argmin()]
