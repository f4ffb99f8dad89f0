"""From the bytes of one TIFF tile or strip to its samples."""

import math
from typing import cast

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffPage

from wsipipe.slides.readers.jpeg import JpegTiles
from wsipipe.slides.readers.jpeg2000 import decode_jpeg2000
from wsipipe.slides.readers.pyramid import SizePx, check_size
from wsipipe.slides.readers.samples import SampleFormat, sample_fault
from wsipipe.slides.readers.tiles import BAND_ROWS
from wsipipe.slides.readers.unread import CONVERT_PICTURE

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_JPEG_2000 = (33003, 33004, 33005, 34712)
_COLOUR_SPACES = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.CFA: "a camera's raw mosaic"}


class TiffCodec:
    """Decodes a page's tiles or strips. It needs no open file.

    `pages` is 3 where red, green and blue each have a page like this one. `holds_ycbcr` says that
    JPEG 2000 tiles hold YCbCr although the page is tagged RGB. Uncompressed rows can be cut
    anywhere, so there a segment is `BAND_ROWS` rows.
    """

    def __init__(self, page: TiffPage, pages: int, *, holds_ycbcr: bool = False) -> None:
        self.is_raw = page.is_final and not page.is_tiled
        self.shape = page.tilelength, page.tilewidth
        if not page.is_tiled:
            self.shape = BAND_ROWS if self.is_raw else page.rowsperstrip, page.imagewidth
        check_size((page.imagelength, page.imagewidth), self.shape)
        self._page, self._samples_per_px = page, page.shaped[-1]
        self._decode_by_tifffile = page.decode
        self._is_ycbcr = holds_ycbcr or page.photometric == PHOTOMETRIC.YCBCR
        self._is_jpeg_2000 = page.compression in _JPEG_2000 and page.bitspersample == 8
        self.is_slow = page.compression in (*_JPEG, *_JPEG_2000)
        self._jpeg = None
        if page.compression in _JPEG and page.bitspersample == 8 and not page.extrasamples:
            self._jpeg = JpegTiles(
                self.shape,
                is_grey=self._samples_per_px == 1,
                is_ycbcr=self._is_ycbcr and page.planarconfig == PLANARCONFIG.CONTIG,
                tables=page.jpegtables,
            )
        self._palette = _palette(page)
        self.format, colours = _format(page, pages)
        self.dtype = page.dtype if self._palette is None else np.dtype(np.uint8)
        self.bits = page.bitspersample if self._palette is None else 8
        self.fault = _encoding_fault(page) or sample_fault(colours, self.dtype)

    def own_shrink(self, wanted: int, kept: SizePx) -> int:
        if self._palette is not None:
            return 1
        if self._jpeg:
            return self._jpeg.own_shrink(wanted, kept)
        return math.gcd(wanted, *kept) if self._is_jpeg_2000 and kept == self.shape else 1

    def samples(self, planes: list[bytes], index: int, shrink: int) -> np.ndarray:
        parts = [self._plane(data, index, shrink) for data in planes]
        samples = parts[0] if len(parts) == 1 and parts[0].ndim == 3 else np.dstack(parts)
        if self._palette is not None:
            return self._palette[samples[..., 0].astype(np.intp)]
        if self._page.photometric == PHOTOMETRIC.MINISWHITE:
            return np.dstack([self._largest - samples[..., 0], samples[..., 1:]])
        return samples

    @property
    def _largest(self) -> int:
        kind = np.dtype(self._page.dtype).kind
        return 1 if kind == "f" else 2 ** (self._page.bitspersample - (kind == "i")) - 1

    def _plane(self, data: bytes, index: int, shrink: int) -> np.ndarray:
        page, (rows, columns) = self._page, self.shape
        if not data:
            shape = rows // shrink, columns // shrink, self._samples_per_px
            return np.full(shape, self._largest, page.dtype)
        if self.is_raw:
            return np.frombuffer(data, page.dtype).reshape(-1, columns, self._samples_per_px)
        if self._jpeg:
            return self._jpeg.decode(data, shrink)
        if self._is_jpeg_2000:
            return decode_jpeg2000(data, self.shape, shrink, is_ycbcr=self._is_ycbcr)
        decoded = self._decode_by_tifffile(data, index, jpegtables=page.jpegtables)[0]
        return cast(np.ndarray, decoded)[0]


def _palette(page: TiffPage) -> np.ndarray | None:
    """8-bit RGB for each stored value. Entries should have 16 bits, but some writers give 8."""
    if page.photometric != PHOTOMETRIC.PALETTE or (colours := page.colormap) is None:
        return None
    return (colours.T >> (8 if colours.max() > 255 else 0)).astype(np.uint8)


def _format(page: TiffPage, pages: int) -> tuple[SampleFormat, int]:
    """What the page's tags say about its samples, and how many of them are colours."""
    if page.photometric == PHOTOMETRIC.PALETTE and pages == 1:
        return SampleFormat(), 3
    count, last = page.samplesperpixel * pages, (page.extrasamples or [None])[-1]
    if last == EXTRASAMPLE.ASSOCALPHA:
        return SampleFormat(SampleFormat.in_usual_order(count).channels, "premultiplied"), count - 1
    is_rgb_and_more = page.photometric == PHOTOMETRIC.RGB and count == 4
    if last == EXTRASAMPLE.UNASSALPHA or (is_rgb_and_more and last is None):
        return SampleFormat.in_usual_order(count), count - 1
    if is_rgb_and_more:  # the fourth sample is declared not to be alpha: it is padding
        return SampleFormat(), 3
    return SampleFormat.in_usual_order(count), count


def _encoding_fault(page: TiffPage) -> str | None:
    if page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        return f"it is a TIFF with compression {name}, which is not read. {CONVERT_PICTURE}"
    converts_ycbcr = page.compression in (*_JPEG, *_JPEG_2000)
    is_converted = page.photometric == PHOTOMETRIC.YCBCR and converts_ycbcr
    if page.photometric > PHOTOMETRIC.PALETTE and not is_converted:
        name = getattr(page.photometric, "name", page.photometric)
        name = _COLOUR_SPACES.get(cast(PHOTOMETRIC, page.photometric), name)
        return f"it is a TIFF whose colours are {name}, which is not read. {CONVERT_PICTURE}"
    return None
