"""Counts one slide's stored nuclei, as a whole or in any area."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from wsipipe.annotations.areas import Area, united
from wsipipe.results.rows import Row
from wsipipe.results.slide_result import SlideResult, is_inside
from wsipipe.results.study import epithelium
from wsipipe.results.study.columns import DECIMALS, IMMUNE_DISTANCE
from wsipipe.results.study.epithelium import EPITHELIAL, IMMUNE, ZONES
from wsipipe.results.study.hot_spot import DENSEST_SQUARE_UM, densest_square, most_positive_circle
from wsipipe.results.study.options import StudyOptions
from wsipipe.results.study.regions import frame_of, shared_area
from wsipipe.results.study.scoring import UNMEASURED, percent
from wsipipe.results.study.selection import Selection
from wsipipe.results.study.tally import Spread, Tally
from wsipipe.results.tissue_map import LOST, Coverage, TissueMap

_NOTHING = shapely.Polygon()


class Contents(NamedTuple):
    """What lies in an area, or on the whole slide if that is None.

    `indices` are its nuclei's in the Selection. `areas_mm2` has the analysed tissue, the lost
    tissue and, if the slide has them, the tissue in each of the ZONES.
    """

    area: Area | None
    indices: np.ndarray
    areas_mm2: list[float]


class SlideCounter:
    """Reads a slide's nuclei once, and then tallies any number of areas.

        counter = SlideCounter(result, StudyOptions(dab_threshold=0.2))
        counter.tally_of(counter.contents(area)).figures()

    Nuclei in `excluded` are no neighbours in the spatial figures, and no part of the whole slide.
    An area that is passed to `contents` must have had `excluded` cut out of it already.
    """

    def __init__(
        self, result: SlideResult, options: StudyOptions, excluded: Area = _NOTHING
    ) -> None:
        self.result, self.options, self.excluded = result, options, excluded
        self.whole_area = None if excluded.is_empty else frame_of(result) - excluded
        self.nuclei = Selection(result, options)
        self.tissue = TissueMap.read(result.folder, result.run)
        self._measures = {"area_um2": self.nuclei.column("area_um2")}
        for name in ("eccentricity", "solidity"):
            # Rounded values repeat, which keeps the tallies of a large cohort small.
            self._measures[name] = self.nuclei.column(name).round(DECIMALS[name])
        self._masks = [self.tissue.analysed, self.tissue.codes == LOST]
        self._immune_zones: np.ndarray | None = None
        if {EPITHELIAL, IMMUNE} <= set(result.cell_types):
            self._relate_immune_to_epithelial()
        self._coverage = Coverage(self.tissue, *self._masks)

    def _relate_immune_to_epithelial(self) -> None:
        """Neighbours are sought over the whole slide, so a region's border does not hide any."""
        nuclei = self.nuclei
        is_usable = nuclei.within_limits & ~is_inside(self.excluded, nuclei.x, nuclei.y)
        is_epithelial, is_immune = (nuclei.has_type(t) & is_usable for t in (EPITHELIAL, IMMUNE))
        if nuclei.cell_type in (None, IMMUNE):
            zones = epithelium.zone_map(
                self.tissue, nuclei.x[is_epithelial], nuclei.y[is_epithelial]
            )
            self._masks += [self._masks[0] & (zones == zone) for zone in range(len(ZONES))]
            under_nuclei = zones[epithelium.cells_under(self.tissue, nuclei.x, nuclei.y)]
            self._immune_zones = np.where(is_immune, under_nuclei, len(ZONES))
        if nuclei.cell_type in (None, EPITHELIAL):
            places_um = np.column_stack([nuclei.x, nuclei.y]) * self.result.mpp
            distances_um = np.full(len(places_um), np.nan, np.float32)
            distances_um[is_epithelial] = epithelium.nearest_distances(
                places_um[is_epithelial], places_um[is_immune]
            )
            self._measures[IMMUNE_DISTANCE] = distances_um.round(DECIMALS[IMMUNE_DISTANCE])

    def contents(self, area: Area | None = None) -> Contents:
        """Of an area, or of the whole slide."""
        area = self.whole_area if area is None else area
        return Contents(area, self.nuclei.inside(area), self._areas_mm2(area))

    def joined(self, parts: Sequence[Contents]) -> Contents:
        """Of several areas together, in which what they share counts once."""
        if len(parts) == 1:
            return parts[0]
        areas = [part.area for part in parts if part.area is not None]
        area, is_inside_any = united(areas), np.zeros(len(self.nuclei.x), bool)
        for part in parts:
            is_inside_any[part.indices] = True
        overlap_px = shapely.area(areas).sum() - area.area
        sums_mm2 = np.sum([part.areas_mm2 for part in parts], axis=0).tolist()
        areas_mm2 = sums_mm2 if overlap_px < 0.5 else self._areas_mm2(area)
        return Contents(area, np.flatnonzero(is_inside_any), areas_mm2)

    def tally_of(self, contents: Contents) -> Tally:
        nuclei, (area, inside, (tissue_mm2, lost_mm2, *zones_mm2)) = self.nuclei, contents
        counted = inside[nuclei.chosen[inside]]
        tally = Tally(
            {
                "nuclei": len(counted),
                "excluded_nuclei": int(nuclei.of_type[inside].sum()) - len(counted),
                "tissue_mm2": tissue_mm2,
                "lost_mm2": lost_mm2,
            },
            types=self._types(inside[nuclei.within_limits[inside]], tissue_mm2),
            spreads={name: Spread.of(values[counted]) for name, values in self._measures.items()},
            hot_spot=self._hot_spot(counted, area),
        )
        if area is not None:
            tally.totals["region_mm2"] = area.area * (self.result.mpp / 1000) ** 2
        if self._immune_zones is not None:
            immune = np.bincount(self._immune_zones[counted], minlength=len(ZONES))[: len(ZONES)]
            tally.zones = dict(zip(ZONES, np.column_stack([immune, zones_mm2]), strict=True))
        if nuclei.grades is not None:
            grades, kinds = nuclei.grades[counted], len(self.options.dab_threshold) + 1
            tally.grades = np.bincount(grades[grades != UNMEASURED], minlength=kinds)
        return tally

    def _areas_mm2(self, area: Area | None) -> list[float]:
        if area is not None:
            return list(self._coverage.areas_mm2(area))
        summary = self.result.summary
        zones_mm2 = map(self.tissue.area_mm2, self._masks[2:])
        return [summary["tissue_mm2"], summary["lost_mm2"], *zones_mm2]

    def _types(self, indices: np.ndarray, tissue_mm2: float) -> dict[str, np.ndarray]:
        names = self.result.cell_types
        _, *counts = np.bincount(self.nuclei.type_codes[indices] + 1, minlength=len(names) + 1)
        return {
            name: np.array([count, len(indices), tissue_mm2])
            for name, count in zip(names, counts, strict=True)
            if self.nuclei.cell_type in (None, name)
        }

    def _hot_spot(self, counted: np.ndarray, area: Area | None) -> Row:
        if self.options.dab_threshold and self.nuclei.grades is None:
            return {}
        if "x" not in (spot := find_hot_spot(self.nuclei, counted)):
            return spot
        outline = hot_spot_outline(spot, self.result.mpp)
        within = outline if area is None else shared_area(outline, area)
        spot["tissue_mm2"] = round(self._coverage.areas_mm2(within)[0], 6)
        return spot | {axis: round(spot[axis], 1) for axis in "xy"}


def find_hot_spot(nuclei: Selection, counted: np.ndarray) -> Row:
    """The most positive circle of the `counted` nuclei or, without grades, their densest square.

    The keys are `count`'s columns less `hotspot_`. With too few nuclei, there is no "x" or "y".
    """
    mpp = nuclei.result.mpp
    if nuclei.grades is None:
        if not len(counted):
            return {"nuclei": 0}
        (x, y), held = densest_square(nuclei.x[counted], nuclei.y[counted], DENSEST_SQUARE_UM / mpp)
        return {"nuclei": int(held.sum()), "x": x, "y": y}
    scored = counted[nuclei.grades[counted] != UNMEASURED]
    is_positive = nuclei.grades[scored] > 0
    if not (circle := most_positive_circle(nuclei.x[scored], nuclei.y[scored], is_positive, mpp)):
        return {}
    cells, positive = int(circle.held.sum()), int(is_positive[circle.held].sum())
    return {
        "nuclei": cells,
        "x": circle.x,
        "y": circle.y,
        "positive": positive,
        "positive_percent": percent(positive, cells),
        "radius_um": round(circle.radius_px * mpp, 2),
    }


def hot_spot_outline(hot_spot: Row, mpp: float) -> shapely.Polygon:
    """The circle or square of a tally's `hot_spot`, in level-0 pixels; empty if it has none."""
    if "x" not in hot_spot:
        return _NOTHING
    centre = shapely.Point(hot_spot["x"], hot_spot["y"])
    if "radius_um" in hot_spot:
        return centre.buffer(hot_spot["radius_um"] / mpp)
    return centre.buffer(DENSEST_SQUARE_UM / 2 / mpp, cap_style="square")
