"""Writes a Parquet file whose columns or rows are copied, still compressed, from other files.

Outlines and features are most of nuclei.parquet. Copying their bytes takes a quarter of the time
that decoding and encoding them does.
"""

import io
from collections.abc import Iterable, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from wsipipe.files.parquet.footer import I64, LIST, MAGIC, STRUCT, Struct, footer_bytes, read_footer

# Field numbers in parquet.thrift, of FileMetaData, RowGroup, ColumnChunk and ColumnMetaData.
_SCHEMA, _FILE_ROWS, _ROW_GROUPS = 2, 3, 4
_CHUNKS, _GROUP_BYTES, _GROUP_ROWS = 1, 2, 3
_UNUSED_OFFSET, _DETAILS = 2, 3
_PATH, _PLAIN_BYTES, _STORED_BYTES = 3, 6, 7
_PAGE_OFFSETS = 9, 11
_BLOOM_FILTER = 14, 15


def splice(target: IO[bytes], schema: pa.Schema, sources: Sequence[IO[bytes]]) -> None:
    """Write `schema`'s columns, each from the first of `sources` that has one of its name.

    The sources must have been written by pyarrow, with the same numbers of rows in their groups.
    """
    pq.ParquetWriter(empty := io.BytesIO(), schema).close()
    groups = []
    target.write(MAGIC)
    for same_rows in zip(*(_items(read_footer(s), _ROW_GROUPS) for s in sources), strict=True):
        (rows,) = {group[_GROUP_ROWS][1] for group in same_rows}
        origins: dict[str, tuple[IO[bytes], list[Struct]]] = {}
        for source, group in zip(sources, same_rows, strict=True):
            origins = {name: (source, c) for name, c in _by_column(group).items()} | origins
        copies = [_copy(c, origins[n][0], target) for n in schema.names for c in origins[n][1]]
        groups.append(_group(copies, rows))
    _finish(target, read_footer(empty), groups)


def concatenate(target: IO[bytes], sources: Iterable[IO[bytes]]) -> None:
    """Write the rows of one or more files that pyarrow wrote with the same columns."""
    first: Struct = {}
    groups = []
    target.write(MAGIC)
    for source in sources:
        footer = read_footer(source)
        first = first or footer
        if footer[_SCHEMA] != first[_SCHEMA]:
            raise ValueError("the parts of the table have different columns")
        for group in _items(footer, _ROW_GROUPS):
            copies = [_copy(chunk[_DETAILS][1], source, target) for chunk in _items(group, _CHUNKS)]
            groups.append(_group(copies, group[_GROUP_ROWS][1]))
    _finish(target, first, groups)


def _group(copies: list[Struct], rows: int) -> Struct:
    chunks = [{_UNUSED_OFFSET: (I64, 0), _DETAILS: (STRUCT, copy)} for copy in copies]
    return {
        _CHUNKS: (LIST, (STRUCT, chunks)),
        _GROUP_BYTES: (I64, sum(copy[_PLAIN_BYTES][1] for copy in copies)),
        _GROUP_ROWS: (I64, rows),
    }


def _finish(target: IO[bytes], footer: Struct, groups: list[Struct]) -> None:
    footer[_FILE_ROWS] = I64, sum(group[_GROUP_ROWS][1] for group in groups)
    footer[_ROW_GROUPS] = LIST, (STRUCT, groups)
    target.write(footer_bytes(footer))


def _items(parent: Struct, field: int) -> list:
    _, (_, items) = parent[field]
    return items


def _by_column(group: Struct) -> dict[str, list[Struct]]:
    """The ColumnMetaData of a row group's chunks. A nested column may have several."""
    columns: dict[str, list[Struct]] = {}
    for chunk in _items(group, _CHUNKS):
        _, details = chunk[_DETAILS]
        columns.setdefault(_items(details, _PATH)[0].decode(), []).append(details)
    return columns


def _copy(details: Struct, source: IO[bytes], target: IO[bytes]) -> Struct:
    """Append a chunk's pages to `target`, and return its ColumnMetaData there."""
    offsets = {field: details[field][1] for field in _PAGE_OFFSETS if field in details}
    # An offset of 0 means that there is no such page.
    start = min(filter(None, offsets.values()), default=0)
    shift = target.tell() - start
    source.seek(start)
    target.write(source.read(details[_STORED_BYTES][1]))
    kept = {field: value for field, value in details.items() if field not in _BLOOM_FILTER}
    return kept | {field: (I64, offset and offset + shift) for field, offset in offsets.items()}
