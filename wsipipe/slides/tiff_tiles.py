"""The pixels of a TIFF level: ranged reads of its tiles or strips, and their decoding."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import cast

import cv2
import numpy as np
import simplejpeg
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFrame, TiffPage
from upath import UPath

from wsipipe.errors import SlideError
from wsipipe.geometry import Box
from wsipipe.slides.pyramid import WHITE, Level, as_rgb, check_channels, check_size
from wsipipe.slides.resampling import shrunk

_BAND_ROWS = 32
_BATCH_BYTES = 32 << 20
_BRIDGED_GAP_BYTES = 16 << 10
_JPEG_2000 = (33003, 33004, 33005, 34712)
_ADOBE_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"


class TiffLevel(Level):
    """One page, or one page for each of red, green and blue. It holds no open file."""

    def __init__(self, path: UPath, pages: Sequence[TiffPage | TiffFrame]) -> None:
        page = self._page = pages[0].keyframe
        shape = page.imagelength, page.imagewidth
        self._fs, self._path, self._file_size = path.fs, path.path, page.parent.filehandle.size
        self._is_raw = page.is_final and not page.is_tiled
        self._segment = (page.tilelength, page.tilewidth)
        if not page.is_tiled:
            self._segment = (_BAND_ROWS if self._is_raw else page.rowsperstrip, page.imagewidth)
        check_size(shape, self._segment)
        _check_colours(page, len(pages))

        # Thin strips are decoded in bands, so that a band can be shrunk by a power of two.
        rows, columns = self._segment
        is_thin = not page.is_tiled and rows < _BAND_ROWS
        band = math.lcm(rows, _BAND_ROWS if rows.bit_count() == 1 else 4)
        super().__init__(shape, (band if is_thin else rows, columns))
        self._ranges = np.concatenate([self._ranges_of(each) for each in pages], axis=2)
        self._decode_segment = page.decode
        self._jpeg_head = _jpeg_head(page)

    def _ranges_of(self, page: TiffPage | TiffFrame) -> np.ndarray:
        """Offsets and sizes in bytes, as (segment row, segment column, plane, 2)."""
        planes, _, height, width, samples = self._page.shaped
        grid = planes, -(-height // self._segment[0]), -(-width // self._segment[1])
        if self._is_raw:  # uncompressed rows can be cut anywhere, however long the strips are
            row_bytes = width * samples * self._page.bitspersample // 8
            tops = np.arange(0, height, _BAND_ROWS)
            offsets = page.dataoffsets[0] + (np.arange(planes)[:, None] * height + tops) * row_bytes
            sizes = np.tile(np.minimum(_BAND_ROWS, height - tops) * row_bytes, planes)
        else:
            offsets, sizes = np.array(page.dataoffsets), np.array(page.databytecounts)
        if not offsets.size == sizes.size == math.prod(grid):
            raise ValueError(f"{width:,} × {height:,} px, but {offsets.size:,} tiles or strips")
        ranges = np.stack([offsets.reshape(grid), sizes.reshape(grid)], axis=-1)
        return np.moveaxis(ranges.astype(np.int64), 0, 2)

    def decode(self, tiles: Sequence[Box], shrink: int) -> Iterator[np.ndarray | None]:
        (rows, columns), planes = self._segment, self._ranges.shape[2]
        ranges = [
            self._ranges[tile.top // rows : -(-tile.bottom // rows), tile.left // columns]
            for tile in tiles
        ]
        stream = self._fetch([pair for r in ranges for pair in r.reshape(-1, 2).tolist()])
        for tile, segments in zip(tiles, ranges, strict=True):
            data = [list(islice(stream, planes)) for _ in segments]
            try:
                yield self._tile(data, tile, shrink)
            except (ValueError, RuntimeError, IndexError):  # what the codecs raise on bad data
                yield None

    def _fetch(self, ranges: list[list[int]]) -> Iterator[bytes | None]:
        """Each range's bytes: none for an unscanned tile, and None if the file lacks them."""
        plausible = 16 * math.prod(self._segment) + (1 << 20)
        batch: list[tuple[int, int] | None] = []
        pending = 0
        for offset, size in ranges:
            is_there = size == 0 or (0 < size < plausible and 0 < offset <= self._file_size - size)
            batch.append((offset, offset + size) if is_there else None)
            pending += size
            if pending > _BATCH_BYTES:
                yield from self._fetch_batch(batch)
                batch, pending = [], 0
        yield from self._fetch_batch(batch)

    def _fetch_batch(self, spans: list[tuple[int, int] | None]) -> Iterator[bytes | None]:
        """Neighbours in the file share a request, and an object store gets them all at once."""
        starts: list[int] = []
        ends: list[int] = []
        request_of = {}
        for start, end in sorted(span for span in spans if span and span[0] < span[1]):
            if not ends or start > ends[-1] + _BRIDGED_GAP_BYTES:
                starts.append(start)
                ends.append(end)
            ends[-1] = max(ends[-1], end)
            request_of[start, end] = len(starts) - 1
        replies = self._fs.cat_ranges([self._path] * len(starts), starts, ends)
        for reply, start, end in zip(replies, starts, ends, strict=True):
            if isinstance(reply, Exception):  # a failed request is no damage: it may work again
                raise reply
            if len(reply) != end - start:
                raise OSError("the file has changed, or its server ignores byte ranges")
        for span in spans:
            if span in request_of:
                index = request_of[span]
                yield replies[index][span[0] - starts[index] : span[1] - starts[index]]
            else:
                yield None if span is None else b""

    def _tile(self, segments: list[list[bytes | None]], tile: Box, shrink: int) -> np.ndarray:
        height, width = tile.shape
        if not any(data != b"" for planes in segments for data in planes):
            return np.full((-(-height // shrink), -(-width // shrink), 3), WHITE, np.uint8)
        rows, columns = self._segment
        # A tile at the slide's edge is cropped first, or its padding would seep in.
        is_whole = (height, width) == self.tile and self._jpeg_head and len(segments[0]) == 1
        early = math.gcd(shrink, 8, rows, columns) if is_whole else 1
        first = tile.top // rows * self._ranges.shape[1] + tile.left // columns
        parts = [self._segment_rgb(each, first + i, early) for i, each in enumerate(segments)]
        rgb = parts[0] if len(parts) == 1 else np.concatenate(parts)
        rgb = rgb[: height // early, : width // early]
        if rgb.shape != (height // early, width // early, 3):
            raise ValueError("the tile is too small")
        return shrunk(rgb, shrink // early)

    def _segment_rgb(self, planes: list[bytes | None], index: int, shrink: int) -> np.ndarray:
        parts = [self._samples(data, index, shrink) for data in planes]
        samples = parts[0] if len(parts) == 1 else np.dstack(parts)
        page = self._page
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            samples = page.colormap.T[samples[..., 0]]
        elif page.photometric == PHOTOMETRIC.MINISWHITE:
            samples = ~samples
        return as_rgb(samples)

    def _samples(self, data: bytes | None, index: int, shrink: int) -> np.ndarray:
        page, (rows, columns) = self._page, self._segment
        samples = page.shaped[-1]
        if data is None:
            raise ValueError("the file ends before this tile")
        if not data:
            blank = np.zeros((rows // shrink, columns // shrink, samples), page.dtype)
            return ~blank
        if self._is_raw:
            return np.frombuffer(data, page.dtype).reshape(-1, columns, samples)
        if self._jpeg_head:
            return self._jpeg_samples(self._jpeg_head + data[2:], shrink)
        # tifffile needs the index to know how short the last strip may be.
        decoded = cast(
            np.ndarray, self._decode_segment(data, index, jpegtables=page.jpegtables)[0]
        )[0]
        if page.compression in _JPEG_2000 and _is_left_in_ycbcr(page, data):
            return cv2.cvtColor(decoded[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
        return decoded

    def _jpeg_samples(self, jpeg: bytes, shrink: int) -> np.ndarray:
        """simplejpeg scales while it decodes, and raises where libjpeg only warns."""
        rows, columns = self._segment
        height, width, _, _ = simplejpeg.decode_jpeg_header(jpeg)
        if width != columns or height > max(rows, _BAND_ROWS):
            raise ValueError("the tile's size is not the header's")
        colours = "RGB" if self._page.shaped[-1] == 3 else "GRAY"
        return simplejpeg.decode_jpeg(
            jpeg, colours, min_height=height // shrink, min_width=width // shrink
        )


def _check_colours(page: TiffPage, pages: int) -> None:
    has_alpha = page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    has_alpha |= page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4
    check_channels(page.samplesperpixel * pages, page.dtype, has_alpha=has_alpha)
    is_converted = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG, *_JPEG_2000)
    if page.photometric > PHOTOMETRIC.PALETTE and not (
        page.photometric == PHOTOMETRIC.YCBCR and is_converted
    ):
        raise SlideError(f"its colours are {PHOTOMETRIC(page.photometric).name}. Save it as RGB.")


def _jpeg_head(page: TiffPage) -> bytes | None:
    """What replaces a JPEG tile's first marker, to make it a whole file with the right colours."""
    if page.compression != COMPRESSION.JPEG or page.bitspersample != 8 or page.extrasamples:
        return None
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.planarconfig == PLANARCONFIG.CONTIG
    # A tile's own JFIF or Adobe marker outranks this one.
    return b"\xff\xd8" + _ADOBE_MARKER + bytes([is_ycbcr]) + (page.jpegtables or b"")[2:-2]


def _is_left_in_ycbcr(page: TiffPage, data: bytes) -> bool:
    """The JPEG 2000 decoder converts YCbCr only if it is subsampled or the stream says so."""
    if page.compression != COMPRESSION.APERIO_JP2000_YCBC and page.photometric != PHOTOMETRIC.YCBCR:
        return False
    is_bare = data.startswith(b"\xff\x4f\xff\x51")
    return is_bare and data[46:48] == b"\x01\x01" and not data[data.index(b"\xff\x52", 51) + 8]
