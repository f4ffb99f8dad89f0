"""One slide's stored results: its table, label image and pictures of regions."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from upath import UPath

from wsipipe.errors import ResultError, UsageError
from wsipipe.files.source import Source
from wsipipe.files.storage import Location, redacted
from wsipipe.geometry import Box
from wsipipe.results import layout

if TYPE_CHECKING:
    import dask.array
    from PIL.Image import Image

    from wsipipe.slides.slide import Slide

_BATCH_ROWS = 16_384
_LARGEST_PLOT_PX = 2048
_FEW_NUCLEI = 2000
_REACH_UM = 25
"""How far outside a picture a nucleus's centre may be, and its outline still be drawn."""
_NUDGE_PX = 1e-6, 1.618e-6
"""Points are moved by this (x, y) before a test, so that none lies exactly on a drawn edge."""


def is_inside(area: shapely.Geometry, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which points are in an area. One on a border belongs to just one of the two sides."""
    shapely.prepare(area)
    return shapely.contains_xy(area, np.float64(_NUDGE_PX[0]) + x, np.float64(_NUDGE_PX[1]) + y)


class SlideResult:
    """The results of one slide. Get one from `open_result`.

    Coordinates are (x, y) in level-0 pixels from the slide's top left corner. `run` is the
    content of run.json, and `summary` the slide's row of counts.csv.
    """

    def __init__(self, folder: UPath) -> None:
        self.folder, self.name = folder, folder.name
        try:
            self.run: dict[str, Any] = json.loads((folder / layout.RUN).read_bytes())
            layout.check_format(self.run, folder / layout.RUN)
        except (FileNotFoundError, ValueError, KeyError):
            raise self._unreadable(layout.RUN) from None
        self.summary: dict[str, Any] = {"status": "ok", "message": ""} | self.run["summary"]
        slide = self.run["slide"]
        self.width, self.height, self.mpp = slide["width"], slide["height"], slide["mpp"]
        self.label_downsample: float = self.run["label_downsample"]
        self.manifest_cells: dict[str, str] = {}
        self.source: Source | None = None
        self.slide_moved_to: Location | None = None

    def __repr__(self) -> str:
        status, nuclei = self.summary["status"], self.summary["nuclei"]
        return f"<SlideResult {self.name}: {status}, {nuclei:,} nuclei>"

    def _unreadable(self, file_name: str) -> ResultError:
        path = redacted(self.folder / file_name)
        return ResultError(f"{path}: missing or damaged. Remove its folder and segment it again.")

    def table(
        self, columns: Sequence[str] | None = None, *, within: shapely.Geometry | None = None
    ) -> pa.Table:
        """A row for each nucleus, or for each whose centre is `within` a shapely area.

        `geometry` holds outlines as WKB, and is most of the table's size.
        """
        return pa.concat_tables(self.batches(columns, within=within))

    def arrays(self, *columns: str, within: shapely.Geometry | None = None) -> list[np.ndarray]:
        """Columns of `table`, as NumPy arrays. A missing number is NaN, and missing text None."""
        return [_as_numpy(column) for column in self.table(columns, within=within).columns]

    @cached_property
    def schema(self) -> pa.Schema:
        """The table's columns and their types."""
        return next(self.batches()).schema

    @cached_property
    def cell_types(self) -> list[str]:
        """The types that the model or `classify` chose from; empty if nuclei have no types."""
        chooser = self.run.get("classifier") or self.run.get("model", {})
        return list(chooser.get("cell_types") or ())

    def type_codes(self) -> np.ndarray:
        """For each row of `table`, its type's place in `cell_types`, or -1 if it has no type."""
        if not self.cell_types:
            return np.full(self.summary["nuclei"], -1, np.int16)
        coded = self.table(["cell_type"])[0].combine_chunks().dictionary_encode("encode")
        places = {name: place for place, name in enumerate(self.cell_types)}
        codes = np.array([places.get(name, -1) for name in coded.dictionary.to_pylist()], np.int16)
        return codes[_as_numpy(pa.chunked_array([coded.indices]))]

    def batches(
        self, columns: Sequence[str] | None = None, *, within: shapely.Geometry | None = None
    ) -> Iterator[pa.Table]:
        """`table` in at least one piece, reading only the parts of the file that are needed."""
        try:
            with (self.folder / layout.NUCLEI).open("rb") as file:
                yield from _batches(pq.ParquetFile(file), columns, within)
        except (FileNotFoundError, pa.ArrowInvalid):
            raise self._unreadable(layout.NUCLEI) from None

    def labels(self, level: int = 0) -> "dask.array.Array":
        """Each pixel's nucleus id, or 0, as a lazy uint32 (rows, columns) array.

        A pixel is `label_downsample * 2**level` level-0 pixels wide.
        """
        import dask.array

        from wsipipe.slides.ngff import open_level

        array = open_level(self.folder / layout.LABELS, level)
        return dask.array.from_array(array, chunks=_LARGEST_PLOT_PX, name=False)

    def outlines_near(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """The ids and shapely outlines of the nuclei that may show in a box of level-0 pixels."""
        rows = self.table(["id", "geometry"], within=self._around(box))
        return _as_numpy(rows["id"]), _outlines(rows)

    def open_slide(self, location: Location | None = None) -> "Slide":
        """The slide that was segmented, from where it was then, or from its new `location`."""
        from wsipipe.slides.slide import Slide

        slide = Slide.open(location or self.slide_moved_to or self.run["slide"]["path"])
        if (slide.width, slide.height) != (self.width, self.height):
            slide.close()
            raise ResultError(f"{slide}: not the size of {self.name}. Give the right slide.")
        return slide

    def plot(
        self,
        x: float = 0,
        y: float = 0,
        width: float | None = None,
        height: float | None = None,
        *,
        slide: Location | None = None,
    ) -> "Image":
        """A picture of a region with its outlines and a scale bar, at most 2048 px wide.

        (x, y) is its top left corner, and by default it reaches the slide's far edges. Outlines
        have their cell type's colour, with a legend. Give `slide` if the slide has moved since it
        was segmented.
        """
        from PIL.Image import fromarray

        right = self.width if width is None else x + width
        bottom = self.height if height is None else y + height
        box = Box(*map(round, (y, x, bottom, right))).clipped(Box(0, 0, self.height, self.width))
        if box.is_empty:
            raise UsageError(f"{self.name}: no such region in {self.width} × {self.height} px.")
        with self.open_slide(slide) as opened:
            return fromarray(self.draw(opened, box))

    def draw(self, slide: "Slide", box: Box) -> np.ndarray:
        """The RGB of `plot`, from a slide that is open already."""
        from wsipipe.results.report import drawing
        from wsipipe.results.report.colours import type_colour

        downsample = 2 ** ((max(box.shape) - 1) // _LARGEST_PLOT_PX).bit_length()
        shown = box.resampled(1 / downsample)
        rgb = slide.read(shown, downsample).rgb.copy()
        origin = shown.left * downsample, shown.top * downsample
        colours = {name: type_colour(name) for name in self.cell_types}
        for outlines, types in self._typed_outlines_near(box):
            for name in dict.fromkeys(types):
                rings = drawing.rings_of(outlines[types == name])
                colour = colours.get(name, drawing.GREEN)
                drawing.draw_outlines(rgb, rings, colour, origin=origin, zoom=1 / downsample)
        drawing.draw_legend(rgb, colours)
        return drawing.draw_scale_bar(rgb, self.mpp * downsample)

    def _typed_outlines_near(self, box: Box) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In batches. A small image's are read only once, since its report draws it thrice."""
        if self.summary["nuclei"] > _FEW_NUCLEI:
            return map(_typed_outlines, self.batches(self._drawn_columns, within=self._around(box)))
        outlines, types = self._all_typed_outlines
        left, top, right, bottom = shapely.bounds(outlines).T
        near = (right >= box.left) & (left <= box.right) & (bottom >= box.top) & (top <= box.bottom)
        return iter([(outlines[near], types[near])])

    @property
    def _drawn_columns(self) -> list[str]:
        return ["geometry", "cell_type"] if self.cell_types else ["geometry"]

    @cached_property
    def _all_typed_outlines(self) -> tuple[np.ndarray, np.ndarray]:
        return _typed_outlines(self.table(self._drawn_columns))

    def _around(self, box: Box) -> shapely.Polygon:
        top, left, bottom, right = box.grown(round(_REACH_UM / self.mpp))
        return shapely.box(left, top, right, bottom)


def _outlines(rows: pa.Table) -> np.ndarray:
    return shapely.from_wkb(np.array(rows["geometry"].to_pylist(), object))


def _typed_outlines(rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    has_types = "cell_type" in rows.column_names
    types = rows["cell_type"].to_pylist() if has_types else [None] * len(rows)
    return _outlines(rows), np.array(types, object)


def _as_numpy(column: pa.ChunkedArray) -> np.ndarray:
    # Arrow's own conversions import pandas if it is installed, which would delay every worker.
    if pa.types.is_fixed_size_list(column.type):
        values = pa.chunked_array([chunk.flatten() for chunk in column.chunks])
        return _as_numpy(values).reshape(-1, column.type.list_size)
    if column.null_count or not pa.types.is_primitive(column.type):
        return column.to_numpy()
    if column.type == pa.bool_():
        return _as_numpy(column.cast(pa.uint8())).view(bool)
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks])


def _batches(
    file: pq.ParquetFile, columns: Sequence[str] | None, within: shapely.Geometry | None
) -> Iterator[pa.Table]:
    schema = file.schema_arrow
    wanted = list(columns or schema.names)
    if unknown := set(wanted) - set(schema.names):
        raise UsageError(f"No column {min(unknown)!r}. Choose from {', '.join(schema.names)}.")
    chosen = pa.schema(map(schema.field, wanted), schema.metadata)
    yield pa.Table.from_arrays([pa.nulls(0, field.type) for field in chosen], schema=chosen)
    needed = wanted if within is None else list({*wanted, "x", "y"})
    for group in range(file.num_row_groups):
        if within is not None and not _may_hold(file.metadata.row_group(group), schema, within):
            continue
        for batch in file.iter_batches(_BATCH_ROWS, [group], needed, use_threads=False):
            if within is not None:
                inside = is_inside(within, *(np.from_dlpack(batch[axis]) for axis in "xy"))
                bits = pa.py_buffer(np.packbits(inside, bitorder="little"))
                batch = batch.filter(pa.Array.from_buffers(pa.bool_(), len(inside), [None, bits]))
            yield pa.Table.from_batches([batch.select(wanted)])


def _may_hold(group: pq.RowGroupMetaData, schema: pa.Schema, area: shapely.Geometry) -> bool:
    x, y = (group.column(schema.get_field_index(axis)).statistics for axis in "xy")
    if x is None or y is None or not (x.has_min_max and y.has_min_max):
        return group.num_rows > 0
    return area.intersects(shapely.box(x.min - 1, y.min - 1, x.max + 1, y.max + 1))
