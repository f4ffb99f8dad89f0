"""The graph's tasks. Its shape is fixed before any pixel is seen, so a block of glass is None."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wsipipe.errors import SlideError
from wsipipe.geometry import Box
from wsipipe.jobs.segment import seams
from wsipipe.jobs.segment.find import find_in_block
from wsipipe.jobs.segment.lazy.pixels import Pieces
from wsipipe.jobs.segment.measure import no_rows
from wsipipe.jobs.segment.survey import Searched, survey_slide
from wsipipe.jobs.segment.work import Arrays, SegmentSettings
from wsipipe.models.choice import ModelChoice
from wsipipe.nuclei.grid import Block, Grid
from wsipipe.nuclei.masks import Masks
from wsipipe.results.nuclei_table import finished_rows
from wsipipe.slides.colour.profile import Colour
from wsipipe.slides.slide import Slide

Place = tuple[int, int]
"""A block's row and column."""

_RESAMPLING_REACH_PX = 3


class BlockPlan(NamedTuple):
    """What the blocks need of the survey."""

    grid: Grid
    blocks: dict[Place, Block]
    searched: Searched
    colour: Colour


class PackedMasks(NamedTuple):
    """A block's masks in a sixth of the space, since all blocks' are held until ids are given."""

    number: int
    starts: np.ndarray
    steps: bytes

    @classmethod
    def of(cls, number: int, masks: Masks) -> "PackedMasks":
        # Each run is much like the one before it, so the steps between them compress well.
        steps = np.diff(np.ascontiguousarray(masks.runs.T, np.int32), prepend=np.int32(0))
        return cls(number, masks.starts, pa.compress(steps.tobytes(), "zstd", asbytes=True))

    def unpacked(self) -> Masks:
        steps = pa.decompress(self.steps, 12 * int(self.starts[-1]), "zstd")
        runs = np.frombuffer(steps, np.int32).reshape(3, -1).cumsum(axis=1, dtype=np.int32)
        return Masks(self.starts, np.ascontiguousarray(runs.T))


class Numbered(NamedTuple):
    """A block's final masks, with `seams.ids_of` them."""

    masks: PackedMasks
    ids: np.ndarray
    truncated: np.ndarray


def as_slide(pixels: Any, mpp: float | None, coarser: dict[int, Any] | None = None) -> Slide:
    return pixels if isinstance(pixels, Slide) else Slide.from_array(pixels, mpp, coarser=coarser)


def overview_tile(pixels: Any, box: Box, downsample: int) -> np.ndarray:
    return Slide.from_array(pixels, None).read(box, downsample).rgb


def survey(
    pixels: Any,
    tiles: list[list[np.ndarray]],
    downsample: int,
    model: ModelChoice,
    settings: SegmentSettings,
) -> BlockPlan:
    coarser = {downsample: np.vstack([np.hstack(row) for row in tiles])} if tiles else {}
    found = survey_slide(as_slide(pixels, settings.mpp, coarser), model, settings)
    blocks = {(block.row, block.column): block for block in found.blocks}
    return BlockPlan(found.grid, blocks, found.searched, found.colour)


def level0_reach(window: Box, grid: Grid) -> Box:
    """The level-0 pixels from which a window is resampled."""
    reach = window.grown(_RESAMPLING_REACH_PX).resampled(grid.downsample)
    return reach.grown(_RESAMPLING_REACH_PX).clipped(Box(0, 0, grid.height_px, grid.width_px))


def read(pixels: Any, places: Sequence[Place], plan: BlockPlan) -> Pieces | None:
    """The pixels of several neighbouring blocks, in one read."""
    windows = np.array([plan.blocks[place].window for place in places if place in plan.blocks])
    if not len(windows):
        return None
    around = Box(*windows[:, :2].min(axis=0).tolist(), *windows[:, 2:].max(axis=0).tolist())
    box, slide = level0_reach(around, plan.grid), Slide.from_array(pixels, None)
    shape, span = (slide.height, slide.width, 3), (*box.slices, slice(0, 3))
    return Pieces(shape, "yxc", [span], [slide.read(box).rgb])


def segment_block(
    pixels: Any, place: Place, plan: BlockPlan, model: ModelChoice
) -> tuple[PackedMasks, seams.Rim, pa.Table] | tuple[None, None, None]:
    if (block := plan.blocks.get(place)) is None:
        return None, None, None
    slide = as_slide(pixels, plan.grid.slide_mpp)
    masks, rows, arrays, *_ = find_in_block(
        slide, block, plan.grid, plan.searched, plan.colour, model.load()
    )
    if arrays["lost_px"]:  # lazy results have no row that could say that they are partial
        raise SlideError(
            f"{slide}: some of its tissue is damaged. Copy it again, or use `segment`."
        )
    return PackedMasks.of(block.number, masks), seams.rim_of(masks, block, plan.grid), rows


def link(rim: seams.Rim | None, later: Sequence[seams.Rim | None], grid: Grid) -> Arrays | None:
    return rim and seams.link(rim, list(filter(None, later)), grid)


def settle(links: Sequence[Arrays | None], plan: BlockPlan) -> Arrays:
    blocks = list(plan.blocks.values())
    return seams.settle(list(filter(None, links)), blocks, plan.grid) if blocks else {}


def number(
    own: PackedMasks | None, around: Sequence[PackedMasks | None], numbering: Arrays
) -> Numbered | None:
    if own is None:
        return None
    near = {each.number: each for each in (own, *around) if each}
    trimmed = seams.trimmed(own.number, numbering, cache(lambda other: near[other].unpacked()))
    final = PackedMasks.of(own.number, trimmed) if trimmed else own
    return Numbered(final, *seams.ids_of(own.number, len(own.starts) - 1, numbering))


def paint(blocks: Sequence[Numbered | None], box: Box, grid: Grid) -> np.ndarray:
    """The labels of a level-0 box, as `Grid.at_level0` gives them for the whole."""
    centres = (np.arange(side.start, side.stop) + 0.5 for side in box.slices)
    rows, columns = ((each / grid.label_downsample).astype(int) for each in centres)
    covered = Box(*map(int, (rows[0], columns[0], rows[-1] + 1, columns[-1] + 1)))
    labels = np.zeros(covered.shape, np.uint32)
    for block in filter(None, blocks):
        block.masks.unpacked().paint(labels, covered, block.ids)
    if grid.label_downsample == 1:
        return labels
    return labels.take(columns - covered.left, axis=1).take(rows - covered.top, axis=0)


def table_rows(rows: pa.Table, block: Numbered | None, grid: Grid) -> pa.Table | None:
    if block is None:
        return None
    return finished_rows(rows, block.masks.unpacked(), block.ids, block.truncated, grid)


def table(parts: Sequence[pa.Table | None], grid: Grid, model: ModelChoice) -> pa.Table:
    found = [part for part in parts if part is not None]
    return pa.concat_tables(found or [no_rows(grid, model)])
