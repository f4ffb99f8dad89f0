"""tissue.png: which parts of a slide were analysed, on a coarse grid."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from upath import UPath

from wsipipe.errors import ResultError
from wsipipe.files.storage import write_bytes
from wsipipe.results.layout import TISSUE

if TYPE_CHECKING:
    from wsipipe.annotations.areas import Area

PEN, LOST, BLURRED, FOLDED, SHARP = 32, 64, 160, 208, 255
"""Tissue hidden by pen, damage, and three kinds of analysed tissue. Glass is 0."""


@dataclass(frozen=True)
class TissueMap:
    """`codes` has a value for each cell of `downsample` level-0 pixels.

    With a `roi`, the cells on its outline are kept whole, and areas count only their inner part.
    Release 0.1.0 kept no outline and cut the map along cells, so its ROIs are `measured_in_cells`.
    """

    codes: np.ndarray
    downsample: float
    slide_shape: tuple[int, int]
    slide_mpp: float
    roi: "Area | None" = None
    measured_in_cells: bool = False

    @classmethod
    def read(cls, folder: UPath, run: dict[str, Any]) -> "TissueMap":
        content = np.frombuffer((folder / TISSUE).read_bytes(), np.uint8)
        if not len(content) or (codes := cv2.imdecode(content, cv2.IMREAD_GRAYSCALE)) is None:
            raise ResultError(f"{folder / TISSUE}: is damaged. Delete it and run `segment` again.")
        slide, roi = run["slide"], None
        if run.get("roi_outline"):
            import shapely

            roi = shapely.from_wkt(run["roi_outline"])
        shape = slide["height"], slide["width"]
        in_cells = roi is None and bool(run["settings"].get("roi"))
        return cls(codes, run["tissue_downsample"], shape, slide["mpp"], roi, in_cells)

    def write(self, folder: UPath) -> None:
        write_bytes(folder / TISSUE, cv2.imencode(".png", self.codes)[1].tobytes())

    @property
    def analysed(self) -> np.ndarray:
        return self.codes > LOST

    def area_mm2(self, cells: np.ndarray) -> float:
        if not cells.any():
            return 0.0
        if self.roi is not None:
            return Coverage(self, cells).areas_mm2(self.roi)[0]
        # The last row and column overhang the slide, and count only as far as it goes.
        heights_mm, widths_mm = (
            np.diff((np.arange(count + 1) * self.downsample).clip(max=side)) * self.slide_mpp / 1000
            for count, side in zip(cells.shape, self.slide_shape, strict=True)
        )
        return float(heights_mm @ np.einsum("ij,j->i", cells, widths_mm))


class Coverage:
    """Measures how much of any drawn area each of some masks covers, to the level-0 pixel."""

    def __init__(self, tissue: TissueMap, *masks: np.ndarray) -> None:
        self._tissue, self._masks = tissue, np.stack(masks)
        counter = np.min_scalar_type(self._masks.shape[2])
        self._cells_to_the_left = self._masks.cumsum(axis=2, dtype=counter) - self._masks

    def areas_mm2(self, area: "Area") -> list[float]:
        """A value for each mask. What lies outside the map's ROI is left out."""
        import shapely

        from wsipipe.annotations.raster import row_runs

        tissue, (height, width) = self._tissue, self._tissue.slide_shape
        if tissue.roi is not None and area is not tissue.roi:
            area = area & tissue.roi
        cell_px = tissue.downsample
        step_px = cell_px if tissue.measured_in_cells else 1
        steps = math.ceil(height / step_px), math.ceil(width / step_px)
        runs_px = row_runs(shapely.transform(area, lambda xy: xy / step_px), steps) * step_px
        tops_px, ends = runs_px[:, :1], runs_px[:, 1:].clip(max=width) / cell_px
        columns = ends.astype(int).clip(max=self._masks.shape[2] - 1)
        cells = np.s_[:, (tops_px / cell_px).astype(int), columns]
        # What a run covers is what lies left of its end, less what lies left of its start.
        left = self._cells_to_the_left[cells] + self._masks[cells] * (ends - columns)
        areas_px = np.diff(left) * cell_px * (height - tops_px).clip(max=step_px)
        return (areas_px.sum(axis=(1, 2)) * (tissue.slide_mpp / 1000) ** 2).tolist()
