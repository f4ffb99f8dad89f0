"""`segment_array`: the stages of a slide, in this process, on an image in memory."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wsipipe.jobs.segment import seams
from wsipipe.jobs.segment.find import find_in_block
from wsipipe.jobs.segment.measure import no_rows
from wsipipe.jobs.segment.survey import Survey, survey_slide
from wsipipe.jobs.segment.work import SegmentSettings
from wsipipe.models.choice import Model, ModelChoice, choose_model
from wsipipe.models.engines.devices import Device, Precision
from wsipipe.results.nuclei_table import finished_rows
from wsipipe.settings import validated
from wsipipe.slides.slide import Slide


class Nuclei(NamedTuple):
    """uint32 ids 1..N at the image's size, and a row for each with nuclei.parquet's columns."""

    labels: np.ndarray
    table: pa.Table


def segment_array(
    rgb: Any,
    mpp: float,
    *,
    model: Model = "default",
    find_tissue: bool = True,
    device: Device = "auto",
    precision: Precision = "auto",
    **colour: Any,
) -> Nuclei:
    """Segment a (rows, columns, 3) RGB image of `mpp` µm/px, as `segment` would its file.

    The results are in memory. A Dask or Zarr array is read piece by piece, and a Dask array is
    segmented on the active scheduler. `segment_dask` gives results that need not fit in memory.
    `colour` takes `segment`'s `stain`, `glass`, `haematoxylin_colour` and `dab_colour`.
    """
    values: dict[str, Any] = {"find_tissue": find_tissue, "device": device, "precision": precision}
    if hasattr(rgb, "dask"):
        import dask

        from wsipipe.jobs.segment.lazy.graph import segment_dask

        return Nuclei(*dask.compute(*segment_dask(rgb, mpp, model=model, **values, **colour)))
    settings = validated(SegmentSettings, {"mpp": mpp, **values, **colour}, "segment_array")
    slide, choice = Slide.from_array(rgb, mpp), choose_model(model, device, precision)
    return _segment(slide, survey_slide(slide, choice, settings), choice)


def _segment(slide: Slide, survey: Survey, model: ModelChoice) -> Nuclei:
    grid, blocks = survey.grid, survey.blocks
    labels, tables = np.zeros(grid.label_box.shape, np.uint32), []
    if not blocks:
        return Nuclei(grid.at_level0(labels), no_rows(grid, model))
    found = [
        find_in_block(slide, b, grid, survey.searched, survey.colour, model.load()) for b in blocks
    ]
    rims = {(b.row, b.column): seams.rim_of(found[b.number].masks, b, grid) for b in blocks}
    links = []
    for (row, column), rim in rims.items():
        later = (rims.get((row + dy, column + dx)) for dy, dx in seams.LATER_NEIGHBOURS)
        links.append(seams.link(rim, list(filter(None, later)), grid))
    numbering = seams.settle(links, blocks, grid)
    for number, (masks, rows, *_) in enumerate(found):
        if trimmed := seams.trimmed(number, numbering, lambda other: found[other].masks):
            masks = trimmed
        ids, truncated = seams.ids_of(number, len(masks), numbering)
        masks.paint(labels, grid.label_box, ids)
        tables.append(finished_rows(rows, masks, ids, truncated, grid))
    return Nuclei(grid.at_level0(labels), pa.concat_tables(tables))
