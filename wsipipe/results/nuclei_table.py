"""nuclei.parquet: GeoParquet 1.1 with a row for each nucleus, written a block at a time.

No column is listed here. The table has whatever the model and `jobs/segment/measure.py` give.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from wsipipe.files.storage import replacing
from wsipipe.nuclei.grid import Grid
from wsipipe.nuclei.masks import Columns, Masks
from wsipipe.nuclei.measure import shape_columns
from wsipipe.nuclei.outlines import to_wkb, trace
from wsipipe.results.layout import FORMAT_VERSION

# Without "crs": null, readers would take the pixels for longitude and latitude.
_GEO = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {"geometry": {"encoding": "WKB", "geometry_types": [], "crs": None}},
}
_ABOUT = {"format_version": FORMAT_VERSION, "frame": "level-0 pixels from the slide's top left"}
_METADATA = {"geo": json.dumps(_GEO), "wsipipe": json.dumps(_ABOUT)}


def as_arrow(values: np.ndarray) -> pa.Array:
    """One of `Columns` as an Arrow array. Empty text and masked values become null.

    `pa.array` would import pandas where that is installed, which takes longer than a small image.
    """
    if values.ndim == 2:
        kind = pa.list_(pa.from_numpy_dtype(values.dtype), values.shape[1])
        return pa.Array.from_buffers(kind, len(values), [None], children=[as_arrow(values.ravel())])
    if values.dtype.kind in "UO":
        texts = [text.encode() for text in values.tolist()]
        ends = np.cumsum([0, *map(len, texts)], dtype=np.int32)
        kind, parts = pa.string(), [_bits(np.diff(ends) > 0), ends, b"".join(texts)]
    else:
        data = _bits(values) if values.dtype == bool else np.ascontiguousarray(values)
        known = _bits(~np.ma.getmaskarray(values)) if np.ma.is_masked(values) else None
        kind, parts = pa.from_numpy_dtype(values.dtype), [known, data]
    buffers = [None if part is None else pa.py_buffer(part) for part in parts]
    return pa.Array.from_buffers(kind, len(values), buffers)


def _bits(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, bitorder="little")


def _outline_columns(masks: Masks, grid: Grid) -> dict[str, pa.Array]:
    """The columns that follow from a nucleus's pixels: its place, shape and outline."""
    outlines = trace(masks)
    x, y = (masks.centres_px() * grid.label_downsample).T
    shape = shape_columns(masks, outlines, grid.label_mpp)
    numbers = {"x": x, "y": y} | {name: values.astype(np.float32) for name, values in shape.items()}
    offsets, wkb = to_wkb(outlines, grid.label_downsample)
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(wkb)]
    geometry = pa.Array.from_buffers(pa.binary(), len(masks), buffers)
    return {name: as_arrow(values) for name, values in numbers.items()} | {"geometry": geometry}


def measured_rows(columns: Columns) -> pa.Table:
    """What a block knows of its nuclei from the model and from the slide's pixels."""
    return pa.Table.from_arrays([as_arrow(values) for values in columns.values()], list(columns))


def finished_rows(
    measured: pa.Table, masks: Masks, ids: np.ndarray, truncated: np.ndarray, grid: Grid
) -> pa.Table:
    """Add what is known only once the blocks are stitched. Rows whose id is 0 are dropped.

    The masks lie on the slide's label grid. Outlines are made this late because they are bulky.
    """
    kept = ids > 0
    measured = measured.filter(as_arrow(kept))
    arrays = {"id": as_arrow(ids[kept])} | _outline_columns(masks.select(kept), grid)
    arrays |= zip(measured.column_names, measured.columns, strict=True)
    arrays["truncated"] = as_arrow(truncated[kept])
    names = sorted(arrays, key=lambda name: name == "geometry")
    return pa.Table.from_arrays([arrays[name] for name in names], names, metadata=_METADATA)


@contextmanager
def nuclei_writer(path: UPath, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """Each table written is one row group, so that a region's reader can skip the others."""
    texts = [field.name for field in schema if field.type == pa.string()]
    options = {"compression": "zstd", "use_dictionary": texts, "write_statistics": ["id", "x", "y"]}
    with replacing(path) as file, pq.ParquetWriter(file, schema, **options) as writer:
        yield writer
