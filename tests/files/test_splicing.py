"""Columns that are copied between Parquet files come out as they went in."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsipipe.files.parquet.footer import footer_bytes, read_footer
from wsipipe.files.parquet.splicing import concatenate, splice


def written(table, sizes, **options):
    with pq.ParquetWriter(file := io.BytesIO(), table.schema, **options) as writer:
        for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
            writer.write_table(table.slice(start, size))
    return file


@given(
    sizes=st.lists(st.integers(0, 300), max_size=20),
    options=st.fixed_dictionaries(
        {
            "compression": st.sampled_from(["zstd", "none"]),
            "use_dictionary": st.booleans(),
            "write_page_index": st.booleans(),
            "data_page_size": st.sampled_from([64, 1 << 20]),
        }
    ),
)
def test_spliced_columns_equal_their_sources(sizes, options):
    numbers = np.arange(sum(sizes)) - 7.5
    old = pa.table(
        {
            "x": numbers,
            "type": pa.array(["old"] * len(numbers), pa.string()),
            "features": pa.FixedSizeListArray.from_arrays(numbers.repeat(3), 3),
            "pair": pa.StructArray.from_arrays([numbers, numbers > 0], ["a", "b"]),
            "dropped": numbers,
        },
        metadata={"geo": "{}"},
    )
    new = pa.table(
        {
            "type": pa.array([None if n % 3 < 1 else "µ" for n in numbers], pa.string()),
            "y": -numbers,
        }
    )
    expected = old.drop_columns("dropped").set_column(1, "type", new[0]).add_column(0, "y", new[1])
    sources = [written(table, sizes, **options) for table in (new, old)]
    splice(target := io.BytesIO(), expected.schema, sources)
    assert pq.read_table(target).equals(expected)
    assert pq.read_schema(target).metadata == old.schema.metadata
    assert sources[1].getvalue().endswith(footer_bytes(read_footer(sources[1])))


@given(parts=st.lists(st.lists(st.integers(1, 99), max_size=3), min_size=1, max_size=5))
def test_joined_files_keep_their_rows_groups_and_statistics(parts):
    sizes = [size for part in parts for size in part]
    numbers = np.arange(sum(sizes))
    table = pa.table({"id": numbers, "type": numbers.astype(str)}, metadata={"geo": "{}"})
    starts = np.cumsum([0, *map(sum, parts)])
    files = (written(table.slice(at), part) for at, part in zip(starts, parts, strict=False))
    concatenate(target := io.BytesIO(), files)
    joined = pq.ParquetFile(target)
    assert joined.read().equals(table) and joined.schema_arrow.metadata == {b"geo": b"{}"}
    groups = map(joined.metadata.row_group, range(joined.num_row_groups))
    assert [group.column(0).statistics.max + 1 for group in groups] == np.cumsum(sizes).tolist()


def test_files_with_other_columns_are_not_joined():
    files = [written(pa.table({name: [1]}), [1]) for name in "xy"]
    with pytest.raises(ValueError, match="different columns"):
        concatenate(io.BytesIO(), files)
