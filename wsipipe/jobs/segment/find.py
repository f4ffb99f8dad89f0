"""The block task: from a slide's compressed bytes to its nuclei's masks and measurements."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wsipipe.jobs.segment.measure import block_rows
from wsipipe.jobs.segment.plan import planned_search
from wsipipe.jobs.segment.survey import Searched, takes_balanced_pixels
from wsipipe.jobs.segment.work import Arrays, SlideJob, StoredBlock
from wsipipe.models.function_model import FunctionModel
from wsipipe.models.segmenter import Segmenter, find_in
from wsipipe.nuclei.focus import focus_sums
from wsipipe.nuclei.grid import Block, Grid
from wsipipe.nuclei.masks import Masks
from wsipipe.nuclei.parts import wanted_cells
from wsipipe.results.nuclei_table import as_arrow
from wsipipe.slides.colour.glass import balanced
from wsipipe.slides.colour.profile import Colour
from wsipipe.slides.slide import Slide


class BlockResult(NamedTuple):
    """`rows` has a row for each mask. `arrays` tell of the block's focus, damage and precision."""

    masks: Masks
    rows: pa.Table
    arrays: Arrays
    seconds: dict[str, float]


def find_in_block(
    slide: Slide, block: Block, grid: Grid, searched: Searched, colour: Colour, segmenter: Segmenter
) -> BlockResult:
    """Segment and measure one block. It reads only the block's window, and writes nothing."""
    window, started_s = block.window, time.perf_counter()
    raw, lost = slide.read(window, grid.downsample)
    rgb = balanced(raw, colour.glass)
    read_s = time.perf_counter()
    seen = rgb if takes_balanced_pixels(segmenter) else raw
    wanted = wanted_cells(block, grid, searched.cells, searched.downsample)
    found = find_in(segmenter, seen, window, grid, wanted)
    found_s = time.perf_counter()
    found = found.select(searched.holds(found.masks.centres_px() * grid.label_downsample))
    rows, is_carbon = block_rows(found, rgb, window, grid, colour)
    if is_carbon.any() and not isinstance(segmenter, FunctionModel):  # which may be seeking it
        found, rows = found.select(~is_carbon), rows.filter(as_arrow(~is_carbon))
    arrays = _damage(lost, block, grid, searched) | {
        "focus": focus_sums(rgb, window, block.core, grid.slide_mpp * grid.downsample),
        "precision": np.frombuffer(segmenter.precision.encode(), np.uint8),
    }
    seconds = {
        "read": read_s - started_s,
        "model": found_s - read_s,
        "measure": time.perf_counter() - found_s,
    }
    return BlockResult(found.masks, rows, arrays, seconds)


def _damage(lost: np.ndarray | None, block: Block, grid: Grid, searched: Searched) -> Arrays:
    """How many searched pixels of the core are lost, and the cells that are half lost or more."""
    if lost is None:
        return {"lost_px": np.array(0), "lost_cells": np.empty(0, np.int64)}
    seen = block.core.clipped(block.window)
    rows, columns = np.nonzero(lost[seen.relative_to(block.window).slices])
    points_px = (np.column_stack([columns + seen.left, rows + seen.top]) + 0.5) * grid.downsample
    cell_xy = (points_px[searched.holds(points_px)] / searched.downsample).astype(int)
    flat = np.ravel_multi_index(cell_xy.T[::-1], searched.cells.shape, mode="clip")
    cells, counts = np.unique(flat, return_counts=True)
    half_cell_px = (searched.downsample / grid.downsample) ** 2 / 2
    return {"lost_px": np.array(len(flat)), "lost_cells": cells[counts >= half_cell_px]}


def find_nuclei(job: SlideJob, grid: Grid, blocks: Sequence[StoredBlock]) -> dict[str, float]:
    """Segment and save each block, and return the seconds that each part of that took."""
    slide, segmenter, (searched, colour) = job.slide(), job.model.load(), planned_search(job)
    seconds: Counter[str] = Counter()
    for stored in blocks:
        result = find_in_block(slide, stored.block, grid, searched, colour, segmenter)
        started_s = time.perf_counter()
        stored.write(job, result.masks, result.rows, result.arrays)
        seconds.update(result.seconds | {"save": time.perf_counter() - started_s})
    return dict(seconds)
