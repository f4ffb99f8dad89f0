"""Writes a slide's table, tissue map and pictures, and makes its run.json."""

import platform
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from importlib.metadata import distributions
from typing import Any

import numpy as np

from wsipipe import __version__
from wsipipe.errors import SlideError
from wsipipe.files.storage import redacted, write_json
from wsipipe.jobs.segment.plan import planned_search, planned_tissue
from wsipipe.jobs.segment.table import write_table
from wsipipe.jobs.segment.work import Arrays, SlideJob, StoredBlock
from wsipipe.nuclei.focus import blurred_cells, focus_cell_px
from wsipipe.nuclei.grid import Grid
from wsipipe.results.layout import FORMAT_VERSION, RUN
from wsipipe.results.report.slide_pictures import draw_slide_pictures
from wsipipe.results.summary import cell_type_columns, cells_of, summarise
from wsipipe.results.tissue_map import BLURRED, FOLDED, LOST, PEN, SHARP, TissueMap
from wsipipe.slides.tissue.find import Tissue

_LIBRARIES = ("distributed", "numba", "numpy", "openvino", "tifffile", "torch", "zarr")
_NOTABLE_UPSAMPLING = 1.1


def _with_ground_of(nuclei: Arrays, tissue: Tissue) -> Tissue:
    has_nucleus = np.zeros_like(tissue.mask)
    has_nucleus[cells_of(nuclei, tissue.downsample, has_nucleus.shape)] = True
    return tissue.with_ground_of(has_nucleus)


def _tissue_codes(tissue: Tissue, grid: Grid, gathered: Arrays) -> np.ndarray:
    codes = tissue.mask.view(np.uint8) * np.uint8(SHARP)
    cell_px = focus_cell_px(grid.slide_mpp * grid.downsample)
    blurred = blurred_cells(gathered["focus"], grid.box.resampled(1 / cell_px).shape)
    scale = tissue.downsample / grid.downsample / cell_px
    rows, columns = ((np.arange(cells) * scale).astype(int) for cells in codes.shape)
    codes[tissue.mask & blurred[rows][:, columns]] = BLURRED
    codes[tissue.folded] = FOLDED  # a fold is often blurred too, as it lies above the focal plane
    codes[tissue.under_pen] = PEN
    codes.flat[gathered["lost_cells"]] = LOST
    return codes


@cache
def _versions() -> dict[str, str]:
    ours = {"wsipipe": __version__, "python": platform.python_version()}
    return ours | {name: d.version for name in _LIBRARIES for d in distributions(name=name)}


def record_slide(
    job: SlideJob, grid: Grid, blocks: Sequence[StoredBlock], table_parts: int
) -> dict[str, Any]:
    slide, (tissue, thumbnail) = job.slide(), planned_tissue(job)
    searched, colour = planned_search(job)
    gathered, counts, precisions = write_table(job, grid, blocks, table_parts)
    # A function's types come in the order of the blocks, which must not show in the results.
    cell_types = {name: counts[name] for name in job.model.cell_types or sorted(counts)}
    codes = _tissue_codes(_with_ground_of(gathered, tissue), grid, gathered)
    shape, roi = (grid.height_px, grid.width_px), searched.roi
    tissue_map = TissueMap(codes, tissue.downsample, shape, grid.slide_mpp, roi)
    lost_mm2 = int(gathered["lost_px"].sum()) * (grid.slide_mpp * grid.downsample / 1000) ** 2
    if lost_mm2 and not tissue_map.analysed.any():
        raise SlideError(f"{slide}: all its tissue is damaged. Copy the slide again.")
    row, remarks = summarise(gathered, tissue_map, grid, lost_mm2)
    row |= {"stain": colour.stain} | cell_type_columns(cell_types)
    if grid.downsample * _NOTABLE_UPSAMPLING < 1:
        remarks.append(f"Upsampled {1 / grid.downsample:.2f} times, so small nuclei may be missed.")
    message = " ".join([*remarks, *slide.notes])
    run = {
        "format_version": FORMAT_VERSION,
        "name": job.name,
        "key": job.key,
        "frame": "(x, y) in level-0 pixels from the slide's top left corner",
        "slide": slide.describe(),
        "settings": job.settings.model_dump() | {"roi": job.roi and redacted(job.roi)},
        "model": {"name": job.model.name, "sha256": job.model.sha256, "cell_types": [*cell_types]},
        "colour": colour._asdict(),
        "precision": sorted(precisions),
        "grid": asdict(grid),
        "label_downsample": grid.label_downsample,
        "tissue_downsample": tissue.downsample,
        "versions": _versions(),
        "summary": row | {"mpp": slide.mpp, "mpp_source": slide.mpp_source, "message": message},
        "roi_outline": None if roi is None else roi.wkt,
    }
    tissue_map.write(job.staged)
    write_json(job.staged / RUN, run)
    draw_slide_pictures(job.staged, slide, thumbnail, gathered)
    return run
