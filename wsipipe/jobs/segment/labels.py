"""Paints labels.ome.zarr. Each shard, at every level, has one writer and is drawn from runs."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from wsipipe.geometry import Box
from wsipipe.jobs.segment.stitch import read_numbered
from wsipipe.jobs.segment.work import SlideJob, StoredBlock
from wsipipe.nuclei.grid import Grid
from wsipipe.results.layout import FORMAT_VERSION, LABELS
from wsipipe.slides import ngff
from wsipipe.storage import remove, write_bytes

CHUNK_PX, SHARD_PX = 1024, 4096


class Shard(NamedTuple):
    """The part of a shard that blocks' windows reach, in its level's pixels, and those blocks."""

    level: int
    box: Box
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
        chunk_px=CHUNK_PX,
        shard_px=SHARD_PX,
        attributes={"wsipipe": about},
    )
    write_bytes(created, b"")


def list_shards(grid: Grid, blocks: Sequence[StoredBlock]) -> list[Shard]:
    """Coarse levels come first: their few shards each read many blocks, and take longest."""
    shards = []
    for level, shape in enumerate(ngff.level_shapes(grid.label_box.shape, CHUNK_PX)):
        reached = defaultdict(list)
        for stored in blocks:
            window = stored.block.window.resampled(grid.upscale / 2**level)
            top, left, bottom, right = window.resampled(1 / SHARD_PX)
            for place in product(range(top, bottom), range(left, right)):
                reached[place].append((stored, window))
        for (row, column), under in reached.items():
            tops, lefts, bottoms, rights = zip(*(window for _, window in under), strict=True)
            box = Box(min(tops), min(lefts), max(bottoms), max(rights)).resampled(1 / CHUNK_PX)
            box = box.scaled(CHUNK_PX).clipped(
                Box(row, column, row + 1, column + 1).scaled(SHARD_PX)
            )
            shards.append(Shard(level, box.clipped(Box(0, 0, *shape)), [each for each, _ in under]))
    return sorted(shards, key=lambda shard: -shard.level)


def paint_shards(job: SlideJob, shards: Sequence[Shard]) -> None:
    levels = {shard.level for shard in shards}
    arrays = {level: ngff.open_level(job.staged / LABELS, level, writable=True) for level in levels}
    for level, box, blocks in shards:
        canvas = np.zeros(box.shape, np.uint32)
        for stored in blocks:
            masks, ids, *_ = read_numbered(job, stored)
            masks.paint(canvas, box, ids, level=level)
        # Zarr's search for empty chunks takes longer than compressing them.
        arrays[level].with_config({"write_empty_chunks": True})[box.slices] = canvas
