"""The tasks that stitch a slide's blocks through scratch files. `seams.py` does the work."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from wsipipe.jobs.segment import seams
from wsipipe.jobs.segment.work import Arrays, Plan, SlideJob, StoredBlock, read_arrays, write_arrays
from wsipipe.nuclei.grid import Grid
from wsipipe.nuclei.masks import Masks
from wsipipe.nuclei.stitching import split_key
from wsipipe.results.nuclei_table import finished_rows

Neighbourhood = tuple[StoredBlock, list[StoredBlock]]


def neighbourhoods(blocks: Sequence[StoredBlock]) -> list[Neighbourhood]:
    """Each block with its neighbours that come after it, so that each pair is met once."""
    places = {(each.block.row, each.block.column): each for each in blocks}
    steps = seams.LATER_NEIGHBOURS
    return [
        (each, [n for dy, dx in steps if (n := places.get((row + dy, column + dx)))])
        for (row, column), each in places.items()
    ]


def link_blocks(job: SlideJob, grid: Grid, part: int, batch: Sequence[Neighbourhood]) -> None:
    @lru_cache(maxsize=256)
    def rim(stored: StoredBlock) -> seams.Rim:
        return seams.rim_of(stored.read(job)[0], stored.block, grid)

    links = [seams.link(rim(each), list(map(rim, later)), grid) for each, later in batch]
    write_arrays(job.scratch / f"links-{part}", seams.joined(links))


def number_nuclei(job: SlideJob, plan: Plan, parts: int) -> list[StoredBlock]:
    """Settle the seams, copy each block that gives up pixels, and return where the masks are."""
    if not parts:
        return []
    links = [read_arrays(job.scratch / f"links-{part}") for part in range(parts)]
    numbering = seams.settle(links, [each.block for each in plan.blocks], plan.grid)
    write_arrays(job.scratch / "numbering", numbering)
    read = lru_cache(maxsize=16)(lambda number: plan.blocks[number].read(job))
    final = list(plan.blocks)
    for number in np.unique(split_key(numbering["trims"][:, 0])[0]).tolist():
        masks = seams.trimmed(number, numbering, lambda number: read(number)[0])
        assert masks is not None
        rows = final[number].read_rows(job)
        final[number] = StoredBlock(final[number].block, job.scratch.name, ".trimmed")
        final[number].write(job, masks, rows, read(number)[1])
    return final


class NumberedBlock(NamedTuple):
    """`ids` are slide-wide, and 0 for the instances that another block's version replaces."""

    masks: Masks
    ids: np.ndarray
    truncated: np.ndarray
    arrays: Arrays
    stored: StoredBlock

    def rows(self, job: SlideJob, grid: Grid) -> pa.Table:
        """The table's rows for the nuclei that this block keeps."""
        return finished_rows(self.stored.read_rows(job), self.masks, self.ids, self.truncated, grid)


@lru_cache(maxsize=2)
def _numbering(job: SlideJob) -> Arrays:
    return read_arrays(job.scratch / "numbering")


def read_numbered(job: SlideJob, stored: StoredBlock) -> NumberedBlock:
    masks, arrays = stored.read(job)
    ids, truncated = seams.ids_of(stored.block.number, len(masks), _numbering(job))
    return NumberedBlock(masks, ids, truncated, arrays, stored)
