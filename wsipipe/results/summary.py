"""A slide's row in counts.csv: its count, and the measures of how far to trust it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from wsipipe.nuclei.grid import Grid
from wsipipe.results.tissue_map import BLURRED, FOLDED, PEN, TissueMap

COLUMNS = (
    "slide",
    "status",
    "nuclei",
    "tissue_mm2",
    "nuclei_per_mm2",
    "mpp",
    "mpp_source",
    "median_area_um2",
    "blurred_mm2",
    "sparse_mm2",
    "lost_mm2",
    "truncated_nuclei",
    "seam_density_ratio",
    "stain",
    "pen_mm2",
    "folded_mm2",
    "roi",
    "message",
)

SPARSE_PER_MM2 = 50
_SPARSE_SQUARE_UM = 500
_SEAM_BAND_UM = 12
_LEAST_SEAM_NUCLEI = 30
_NOTABLE_SHARE = 0.2
_NOTABLE_PEN_OR_FOLD_SHARE = 0.05
_USUAL_MEDIAN_UM2 = (12, 70)
"""Most tissues give 20 to 40, and large-celled tumours 60. Half or twice the µm/px moves it far."""
_LEAST_SIZED_NUCLEI = 30


def count_cell_types(rows: pa.Table) -> dict[str, int]:
    """How many of the nuclei have each `cell_type`. Those without one are left out."""
    counted = rows["cell_type"].value_counts().to_pylist()
    return {each["values"]: each["counts"] for each in counted if each["values"] is not None}


def cell_type_columns(counts: Mapping[str, int]) -> dict[str, int]:
    """A `TYPE_nuclei` column for each type. One named "truncated" must not replace that figure."""
    columns = (f"{name}_nuclei" for name in counts)
    return {
        f"type_{column}" if column in COLUMNS else column: count
        for column, count in zip(columns, counts.values(), strict=True)
    }


def cells_of(
    nuclei: dict[str, np.ndarray], downsample: float, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each nucleus in a map whose cells are `downsample` px wide."""
    rows, columns = (
        (nuclei[axis] / downsample).astype(np.int32).clip(max=cells - 1)
        for axis, cells in zip("yx", shape, strict=True)
    )
    return rows, columns


def _sparse_mm2(tissue: TissueMap, rows: np.ndarray, columns: np.ndarray) -> float:
    """The tissue in 0.5 mm squares that hold fewer than SPARSE_PER_MM2 nuclei for their tissue."""
    cell_um = tissue.downsample * tissue.slide_mpp
    side = max(1, round(_SPARSE_SQUARE_UM / cell_um))
    cells = tissue.analysed
    for axis in (0, 1):
        cells = np.add.reduceat(cells, np.arange(0, cells.shape[axis], side), axis, np.int32)
    counts = np.zeros(cells.shape)
    np.add.at(counts, (rows // side, columns // side), 1)
    least = np.floor(cells * (cell_um / 1000) ** 2 * SPARSE_PER_MM2)
    sparse = (counts < least).repeat(side, 0).repeat(side, 1)
    return tissue.area_mm2(tissue.analysed & sparse[: len(tissue.codes), : tissue.codes.shape[1]])


def _seam_ratio(tissue: TissueMap, grid: Grid, rows: np.ndarray, columns: np.ndarray) -> Any:
    """The density beside blocks' seams over that elsewhere; None if too few nuclei are there."""
    block_px, band_px = grid.block_px * grid.downsample, _SEAM_BAND_UM / grid.slide_mpp
    centres_px = [(np.arange(cells) + 0.5) * tissue.downsample for cells in tissue.codes.shape]
    down, across = (((c + band_px) % block_px < 2 * band_px) & (c > band_px) for c in centres_px)
    near, analysed = down[:, None] | across, tissue.analysed
    share = (analysed & near).sum() / max(analysed.sum(), 1)
    beside = int(near[rows, columns].sum())
    if min(share, 1 - share) * len(rows) < _LEAST_SEAM_NUCLEI or beside == len(rows):
        return None
    return round(float(beside / share / ((len(rows) - beside) / (1 - share))), 3)


def _remarks_on_size(row: dict[str, Any], mpp: float) -> list[str]:
    median_um2, (least_um2, most_um2) = row["median_area_um2"], _USUAL_MEDIAN_UM2
    if row["nuclei"] < _LEAST_SIZED_NUCLEI or least_um2 <= median_um2 <= most_um2:
        return []
    size, likely_mpp = ("small", 2 * mpp) if median_um2 < least_um2 else ("large", mpp / 2)
    return [
        f"The nuclei are unusually {size} (median {median_um2:.3g} µm²), so {mpp:.3g} µm/px is "
        f"probably wrong. If it should be {likely_mpp:.3g}, use --force-mpp {likely_mpp:.3g}."
    ]


def _remarks(row: dict[str, Any]) -> list[str]:
    remarks, tissue_mm2 = [], row["tissue_mm2"]
    if row["lost_mm2"]:
        remarks.append(
            f"{row['lost_mm2']:.3g} mm² is damaged and was not analysed. Copy the slide again."
        )
    if (pen_mm2 := row["pen_mm2"]) > _NOTABLE_PEN_OR_FOLD_SHARE * (tissue_mm2 + pen_mm2):
        share = pen_mm2 / (tissue_mm2 + pen_mm2)
        remarks.append(f"Pen hides {share:.0%} of the tissue, which was not analysed.")
    if not tissue_mm2:
        return [*remarks, "No tissue was found."]
    if not row["nuclei"]:
        remarks.append("The tissue holds no nuclei. Check its stain, focus and µm/px.")
    elif row["sparse_mm2"] > _NOTABLE_SHARE * tissue_mm2:
        remarks.append(f"{row['sparse_mm2'] / tissue_mm2:.0%} of the tissue holds very few nuclei.")
    if row["blurred_mm2"] > _NOTABLE_SHARE * tissue_mm2:
        remarks.append(f"{row['blurred_mm2'] / tissue_mm2:.0%} of the tissue is out of focus.")
    if row["folded_mm2"] > _NOTABLE_PEN_OR_FOLD_SHARE * tissue_mm2:
        share = row["folded_mm2"] / tissue_mm2
        remarks.append(f"{share:.0%} of the tissue is folded, which raises the density.")
    if row["truncated_nuclei"]:
        remarks.append(f"{row['truncated_nuclei']} objects are larger than the halo, and are cut.")
    return remarks


def summarise(
    nuclei: dict[str, np.ndarray], tissue: TissueMap, grid: Grid, lost_mm2: float
) -> tuple[dict[str, Any], list[str]]:
    """From the columns x, y, area_um2 and truncated: the row's figures, and remarks on them."""
    rows, columns = cells_of(nuclei, tissue.downsample, tissue.codes.shape)
    count, tissue_mm2 = len(rows), tissue.area_mm2(tissue.analysed)
    row = {
        "status": "partial" if lost_mm2 else "ok",
        "nuclei": count,
        "tissue_mm2": round(tissue_mm2, 6),
        "nuclei_per_mm2": round(count / tissue_mm2, 2) if tissue_mm2 else None,
        "median_area_um2": round(float(np.median(nuclei["area_um2"])), 2) if count else None,
        "blurred_mm2": round(tissue.area_mm2(tissue.codes == BLURRED), 6),
        "folded_mm2": round(tissue.area_mm2(tissue.codes == FOLDED), 6),
        "pen_mm2": round(tissue.area_mm2(tissue.codes == PEN), 6),
        "sparse_mm2": round(_sparse_mm2(tissue, rows, columns), 6),
        "lost_mm2": float(f"{lost_mm2:.5g}"),
        "truncated_nuclei": int(nuclei["truncated"].sum()),
        "seam_density_ratio": _seam_ratio(tissue, grid, rows, columns),
    }
    return row, _remarks(row) + _remarks_on_size(row, grid.slide_mpp)
