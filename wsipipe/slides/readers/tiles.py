"""A level whose tiles lie at known places in one file, as in TIFF and DICOM."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Protocol

import numpy as np
from upath import UPath

from wsipipe.geometry import Box
from wsipipe.slides.readers.byte_ranges import read_spans
from wsipipe.slides.readers.pyramid import DECODING_ERRORS, Level, SizePx
from wsipipe.slides.readers.samples import WHITE, SampleFormat
from wsipipe.slides.sampling.resampling import shrunk

BAND_ROWS = 32
"""Strips that are thinner than this are read several at a time, so that they can be shrunk."""

_BEYOND_THE_FILE = -1
_SAMPLED_SEGMENTS = 16
_RECENT_BYTES = 16 << 20
_OVERLAP_PX = 64  # about what the blocks of `segment` share with their neighbours
_STAIN_CHROMA = 20
_STAIN_CONTRAST = 25


class Codec(Protocol):
    """Decodes segments, which are a file's tiles or strips, all of one `shape`."""

    shape: SizePx
    fault: str | None
    is_slow: bool

    def own_shrink(self, wanted: int, kept: SizePx) -> int:
        """How much of the `wanted` shrink it can do while decoding.

        `kept` is the part of the segment that lies inside the image. The rest is padding, which
        must not be averaged into it.
        """

    def samples(self, planes: list[bytes], index: int, shrink: int) -> np.ndarray:
        """Segment number `index` as (rows, columns, channels), from the bytes of each plane."""


class _RecentTiles:
    """Decoded tiles by (box, shrink). The oldest go when there are too many. It is thread-safe."""

    def __init__(self) -> None:
        self._tiles: dict[tuple[Box, int], np.ndarray] = {}
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, key: tuple[Box, int]) -> np.ndarray | None:
        return self._tiles.get(key)

    def add(self, key: tuple[Box, int], rgb: np.ndarray) -> None:
        with self._lock:
            if key not in self._tiles:
                self._tiles[key] = rgb
                self._bytes += rgb.nbytes
            while self._bytes > _RECENT_BYTES:
                self._bytes -= self._tiles.pop(next(iter(self._tiles))).nbytes


class TiledLevel(Level):
    """Tells unscanned tiles from damaged ones. It holds no open file.

    `starts` and `sizes` are in bytes, as (segment row, segment column, plane). A size of 0 means
    that the file has no such segment.
    """

    def __init__(
        self, path: UPath, shape: SizePx, codec: Codec, starts: np.ndarray, sizes: np.ndarray
    ) -> None:
        rows, columns = codec.shape
        if rows < BAND_ROWS and columns == shape[1]:
            rows = math.lcm(rows, BAND_ROWS if rows.bit_count() == 1 else 4)
        super().__init__(shape, (rows, columns), codec.fault)
        self._edge_tiles = _RecentTiles() if codec.is_slow else None
        self.format = SampleFormat()
        self._path, self._codec = path, codec
        self._finest, self._coarser = self, list[TiledLevel]()
        self._spans = np.stack([starts, starts + sizes], axis=-1)
        is_plausible = (sizes > 0) & (sizes < 32 * math.prod(codec.shape) + (1 << 20))
        self._spans[(starts <= 0) | ~is_plausible] = _BEYOND_THE_FILE
        self._spans[sizes == 0] = 0

    @property
    def first_scanned_px(self) -> tuple[int, int]:
        """The (x, y) before which the file has no tile."""
        rows, columns = np.nonzero(self._spans.any(axis=(2, 3)))
        height, width = self._codec.shape
        return (int(columns.min()) * width, int(rows.min()) * height) if len(rows) else (0, 0)

    def some_samples(self) -> Iterator[np.ndarray]:
        """Stored values from all over the level, by which to tell what they mean."""
        spans = self._spans.reshape(-1, *self._spans.shape[2:])
        stored = np.flatnonzero((spans > 0).all(axis=(1, 2)))
        count = min(len(stored), _SAMPLED_SEGMENTS)
        # Steps of the golden ratio fall into no pattern with the length of a row of tiles.
        shares = (np.arange(count) * 0.618034 + 0.5) % 1
        chosen = stored if count == len(stored) else stored[(shares * len(stored)).astype(int)]
        stream = read_spans(self._path, spans[chosen].reshape(-1, 2).tolist())
        for index in chosen.tolist():
            planes = list(islice(stream, spans.shape[1]))
            with suppress(*DECODING_ERRORS):
                samples = self._codec.samples(planes, index, 1)
                yield samples[:: 1 + len(samples) // 256, :: 1 + samples.shape[1] // 256]

    def decode(self, tiles: Sequence[Box], shrink: int) -> Iterator[np.ndarray | None]:
        planes = self._spans.shape[2]
        spans = [self._spans_under(tile).reshape(-1, 2).tolist() for tile in tiles]
        stream = read_spans(self._path, (span for each in spans for span in each))
        for tile, each in zip(tiles, spans, strict=True):
            segments = [list(islice(stream, planes)) for _ in each[::planes]]
            if [_BEYOND_THE_FILE] * 2 in each:
                yield None
            elif any(map(any, segments)):
                yield self._rgb(segments, tile, shrink)
            elif self._should_have_data(tile):
                yield None
            else:
                rows, columns = (-(-side // shrink) for side in tile.shape)
                yield np.full((rows, columns, 3), WHITE, np.uint8)

    def _decoded(
        self, tiles: list[Box], box: Box, shrink: int
    ) -> Iterator[tuple[Box, np.ndarray | None]]:
        """With a slow codec, the tiles along the box's edge are kept for its neighbours."""
        if self._edge_tiles is None:
            yield from super()._decoded(tiles, box, shrink)
            return
        missing, inner = [], box.grown(-_OVERLAP_PX).scaled(shrink)
        for tile in tiles:
            if (kept := self._edge_tiles.get((tile, shrink))) is None:
                missing.append(tile)
            else:
                yield tile, kept
        for tile, pixels in super()._decoded(missing, box, shrink):
            if pixels is not None and tile.clipped(inner) != tile:
                self._edge_tiles.add((tile, shrink), pixels)
            yield tile, pixels

    def _spans_under(self, box: Box) -> np.ndarray:
        rows, columns = self._codec.shape
        return self._spans[
            box.top // rows : -(-box.bottom // rows), box.left // columns : -(-box.right // columns)
        ]

    def _rgb(self, segments: list[list[bytes]], tile: Box, shrink: int) -> np.ndarray | None:
        (height, width), (rows, columns) = tile.shape, self._codec.shape
        early = self._codec.own_shrink(shrink, tile.shape)
        first = tile.top // rows * self._spans.shape[1] + tile.left // columns
        try:
            parts = [self._codec.samples(each, first + i, early) for i, each in enumerate(segments)]
            rgb = self.format.rgb(parts[0] if len(parts) == 1 else np.concatenate(parts))
        except DECODING_ERRORS:
            return None
        rgb = rgb[: height // early, : width // early]
        is_complete = rgb.shape == (height // early, width // early, 3)
        return shrunk(rgb, shrink // early) if is_complete else None

    def _should_have_data(self, tile: Box) -> bool:
        """Whether an absent tile has been lost, rather than never scanned.

        In a coarse level it is lost if the finest level has tiles in its place; those then stand
        in for it. In the finest level it is lost if a coarser one shows stain there.
        """
        if self is not self._finest:
            return bool(self._finest._spans_under(self._place_on(self._finest, tile)).any())
        for level in self._coarser:
            middle = self._place_on(level, tile.grown(-min(tile.shape) // 4))
            rgb, lost = level.read(middle, 1)
            if lost is None:
                return _shows_stain(rgb)
        return False

    def _place_on(self, other: Level, box: Box) -> Box:
        factor = other.shape[1] / self.shape[1]
        return Box(*(round(side * factor) for side in box)).clipped(Box(0, 0, *other.shape))


def _shows_stain(rgb: np.ndarray) -> bool:
    """Whether it is coloured or, if the stain is pale, a tenth of it is darker than the rest."""
    if not rgb.size:
        return False
    dark, light = np.percentile(rgb[..., 1], (10, 90))
    return bool(np.ptp(rgb.mean(axis=(0, 1))) > _STAIN_CHROMA or light - dark > _STAIN_CONTRAST)


def join_levels(levels: Sequence[TiledLevel], format: SampleFormat) -> None:
    """Make them one pyramid, finest first: each judges its absent tiles by the others."""
    levels[0]._coarser = list(levels[1:])
    for level in levels:
        level._finest, level.format = levels[0], format


def cut_off(starts: np.ndarray, sizes: np.ndarray, file_bytes: int) -> np.ndarray:
    """The starts, with those of segments that end beyond the file marked as invalid."""
    return np.where(starts <= file_bytes - sizes, starts, _BEYOND_THE_FILE)
