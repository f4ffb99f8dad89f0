"""Writes nuclei.parquet. Many workers each encode a part, and the parts are joined as they are."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO, NamedTuple

import numpy as np
from upath import UPath

from wsipipe.files.parquet.splicing import concatenate
from wsipipe.files.storage import replacing
from wsipipe.jobs.segment.measure import no_rows
from wsipipe.jobs.segment.stitch import read_numbered
from wsipipe.jobs.segment.work import Arrays, SlideJob, StoredBlock, read_arrays, write_arrays
from wsipipe.nuclei.grid import Grid
from wsipipe.results.layout import NUCLEI
from wsipipe.results.nuclei_table import nuclei_writer
from wsipipe.results.summary import count_cell_types

_OF_NUCLEI = ("x", "y", "area_um2", "confidence", "solidity")
_NOTHING: Arrays = {
    **dict.fromkeys(_OF_NUCLEI, np.empty(0, np.float32)),
    "truncated": np.empty(0, bool),
    "focus": np.empty((0, 5), np.int64),
    "lost_px": np.empty(0, np.int64),
    "lost_cells": np.empty(0, np.int64),
}


class Digest(NamedTuple):
    """What the summary and the pictures need of a table, and of the blocks behind it."""

    arrays: Arrays
    cell_types: Counter[str]
    precisions: set[str]


def _write(job: SlideJob, grid: Grid, blocks: Sequence[StoredBlock], path: UPath) -> Digest:
    gathered: dict[str, list[np.ndarray]] = {name: [empty] for name, empty in _NOTHING.items()}
    cell_types, precisions = Counter[str](), set()
    numbered = (read_numbered(job, stored) for stored in blocks)
    with_rows = ((block, block.rows(job, grid).combine_chunks()) for block in numbered)
    first = list(islice(with_rows, 1))  # its columns are those of the whole table
    with nuclei_writer(path, (first[0][1] if first else no_rows(grid, job.model)).schema) as writer:
        for block, rows in chain(first, with_rows):
            precisions.add(block.arrays["precision"].tobytes().decode())
            for name in ("focus", "lost_px", "lost_cells"):
                gathered[name].append(np.atleast_1d(block.arrays[name]))
            if block.ids.any():
                writer.write_table(rows)
                cell_types.update(count_cell_types(rows))
                gathered["truncated"].append(block.truncated[block.ids > 0])
                for name in _OF_NUCLEI:
                    gathered[name].append(np.from_dlpack(rows[name].chunk(0)).astype(np.float32))
    return Digest(_joined(gathered), cell_types, precisions)


def _joined(gathered: dict[str, list[np.ndarray]]) -> Arrays:
    return {name: np.concatenate(gathered.pop(name)) for name in list(gathered)}


def write_part(job: SlideJob, grid: Grid, part: int, blocks: Sequence[StoredBlock]) -> None:
    arrays, cell_types, precisions = _write(job, grid, blocks, job.scratch / f"table-{part}")
    texts = np.frombuffer(json.dumps([cell_types, [*precisions]]).encode(), np.uint8)
    write_arrays(job.scratch / f"digest-{part}", arrays | {"texts": texts})


def write_table(job: SlideJob, grid: Grid, blocks: Sequence[StoredBlock], parts: int) -> Digest:
    """From the `parts` that `write_part` left or, if there are none, straight from the blocks."""
    if not parts:
        return _write(job, grid, blocks, job.staged / NUCLEI)

    def opened() -> Iterator[IO[bytes]]:
        for part in range(parts):
            with (job.scratch / f"table-{part}").open("rb") as file:
                yield file

    with replacing(job.staged / NUCLEI) as target:
        concatenate(target, opened())
    gathered, cell_types, precisions = defaultdict(list), Counter[str](), set()
    for part in range(parts):
        arrays = read_arrays(job.scratch / f"digest-{part}")
        counts, used = json.loads(arrays.pop("texts").tobytes())
        cell_types.update(counts)
        precisions.update(used)
        for name, values in arrays.items():
            gathered[name].append(values)
    return Digest(_joined(gathered), cell_types, precisions)
