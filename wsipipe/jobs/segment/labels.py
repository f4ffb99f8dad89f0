"""Paints labels.ome.zarr. Each shard of each level is drawn by one task, from the blocks' masks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from wsipipe.files.storage import remove, write_bytes
from wsipipe.geometry import Box
from wsipipe.jobs.segment.stitch import read_numbered
from wsipipe.jobs.segment.work import SlideJob, StoredBlock
from wsipipe.nuclei.grid import Grid
from wsipipe.nuclei.masks import Masks
from wsipipe.results.layout import FORMAT_VERSION, LABELS
from wsipipe.slides import ngff

CHUNK_PX, SHARD_PX = 1024, 4096


class Shard(NamedTuple):
    """One file of a level, at (`row`, `column`), and the blocks whose nuclei may lie in it."""

    level: int
    row: int
    column: int
    blocks: list[StoredBlock]


def create_labels(job: SlideJob, grid: Grid) -> None:
    # A task that Dask repeats late must not wipe the shards that were painted since.
    if (created := job.scratch / "labels-created").exists():
        return
    about = {"format_version": FORMAT_VERSION, "level0_px_per_px": grid.label_downsample}
    remove(job.staged / LABELS)
    ngff.create_multiscale(
        job.staged / LABELS,
        shape=grid.label_box.shape,
        mpp=grid.label_mpp,
        kind="labels",
        name="nuclei",
        origin_um=job.slide().origin_um,
        chunk_px=CHUNK_PX,
        shard_px=SHARD_PX,
        attributes={"wsipipe": about},
    )
    write_bytes(created, b"")


def _by_square(
    blocks: Sequence[StoredBlock], grid: Grid, level: int, side_px: int
) -> dict[tuple[int, int], list[StoredBlock]]:
    """For each (row, column) of a level's squares of `side_px`, the blocks that overlap it."""
    reached = defaultdict(list)
    for stored in blocks:
        window = stored.block.window.scaled(grid.upscale).clipped(grid.label_box)
        top, left, bottom, right = window.resampled(1 / (side_px << level))
        for place in product(range(top, bottom), range(left, right)):
            reached[place].append(stored)
    return reached


def list_shards(grid: Grid, blocks: Sequence[StoredBlock]) -> list[Shard]:
    """Coarse levels come first: their few shards each read many blocks, and take longest."""
    levels = range(len(ngff.level_shapes(grid.label_box.shape, CHUNK_PX)))
    return [
        Shard(level, *place, under)
        for level in reversed(levels)
        for place, under in _by_square(blocks, grid, level, SHARD_PX).items()
    ]


def paint_shards(job: SlideJob, grid: Grid, shards: Sequence[Shard]) -> None:
    """Paint chunk by chunk, so that each is compressed while it is in the processor's cache."""

    @lru_cache(maxsize=12)
    def read(stored: StoredBlock) -> tuple[Masks, np.ndarray, np.ndarray]:
        block = read_numbered(job, stored)
        return block.masks, block.ids, block.arrays["boxes"]

    def chunks(shard: Shard) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
        canvas, across = np.empty((CHUNK_PX, CHUNK_PX), np.uint32), SHARD_PX // CHUNK_PX
        reached = _by_square(shard.blocks, grid, shard.level, CHUNK_PX)
        for (row, column), blocks in sorted(reached.items()):
            if (row // across, column // across) != (shard.row, shard.column):
                continue
            box = Box(row, column, row + 1, column + 1).scaled(CHUNK_PX)
            fine = box.scaled(2**shard.level)
            canvas.fill(0)
            is_blank = True
            for masks, ids, (top, left, bottom, right) in map(read, blocks):
                in_reach = (right > fine.left) & (left < fine.right)
                in_reach &= (bottom > fine.top) & (top < fine.bottom)
                if in_reach.any():
                    masks.paint(canvas, box, ids * in_reach, level=shard.level)
                    is_blank = False
            if not is_blank:
                yield (row % across, column % across), canvas

    for shard in shards:
        ngff.write_label_shard(
            job.staged / LABELS,
            shard.level,
            (shard.row, shard.column),
            chunks(shard),
            shape=grid.label_box.shape,
            chunk_px=CHUNK_PX,
            shard_px=SHARD_PX,
        )
