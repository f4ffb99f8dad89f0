"""Where the tissue is, from an overview of about 8 µm/px. Only what is surely glass is skipped."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from wsipipe.errors import SlideError
from wsipipe.geometry import Box
from wsipipe.slides.ink import find_ink
from wsipipe.slides.regions import dilated, eroded, local_range, small_parts, with_seeds
from wsipipe.slides.slide import Slide

_OVERVIEW_MPP = 8.0
_MAX_OVERVIEW_PX = 24_000_000
_THUMBNAIL_PX = 1024
_MARGIN_UM = 32
_FAT_CELL_UM2 = 30_000


class Tissue(NamedTuple):
    """Boolean masks on a grid of `downsample` level-0 pixels, and an RGB picture of the slide.

    `mask` is the tissue whose area counts. `searched` adds a margin, and is where nuclei are
    sought. Both hold damaged places, which can't be shown to be glass.
    """

    mask: np.ndarray
    searched: np.ndarray
    downsample: int
    thumbnail: np.ndarray


def find_tissue(slide: Slide) -> Tissue:
    """Raises SlideError if the slide is not brightfield, or has no usable µm/px."""
    mpp = slide.require_mpp()
    downsample = 2 ** round(math.log2(_OVERVIEW_MPP / mpp))  # levels shrink fastest by these
    while math.prod(slide.shape_at(downsample)) > _MAX_OVERVIEW_PX:
        downsample *= 2
    rgb, lost = slide.read(Box(0, 0, *slide.shape_at(downsample)), downsample)
    if not _is_brightfield(rgb):
        raise SlideError(
            f"{slide}: it is not brightfield: its background is dark, as in fluorescence. "
            "Give an H&E or IHC scan."
        )
    mask, searched = _masks(rgb, mpp * downsample)
    if lost is not None:
        mask, searched = mask | lost, searched | dilated(lost, 1)
    return Tissue(mask, searched, downsample, _thumbnail(slide, rgb, downsample))


def _is_brightfield(rgb: np.ndarray) -> bool:
    """Stains pass red or blue light and mostly both, while a fluorescent slide is mostly dark."""
    red, green, blue = cv2.split(rgb)
    is_lit = cv2.min(red, blue) > 60
    if np.count_nonzero(is_lit) > is_lit.size / 2:
        return True
    # A brightfield scan in black surroundings: what shows at all is lit, and in wide stretches.
    shows = cv2.max(cv2.max(red, green), blue) > 30
    return np.count_nonzero(eroded(is_lit, 2)) > np.count_nonzero(shows) / 2


def _masks(rgb: np.ndarray, pixel_um: float) -> tuple[np.ndarray, np.ndarray]:
    ink = find_ink(rgb)
    # Dividing out the glass's own colour makes the thresholds hold for any lamp.
    red, green, blue = (
        cv2.convertScaleAbs(plane, alpha=240 / glass)
        for plane, glass in zip(cv2.split(rgb), _glass_colour(rgb), strict=True)
    )
    darkest = cv2.min(cv2.min(red, green), blue)
    chroma = cv2.max(cv2.max(red, green), blue) - darkest
    is_stained = (chroma >= 8) & (darkest < 234) & ~ink
    is_textured = (local_range(darkest) >= 6) & (darkest < 235) & ~dilated(ink, 1)
    is_grey_scan = np.array_equal(rgb[..., 0], rgb[..., 1])
    # Fat and loose stroma are nearly colourless, but hang together with something stained.
    solid = with_seeds(is_stained | is_textured, darkest < 200 if is_grey_scan else is_stained)
    closed = eroded(dilated(solid, 1), 1)
    mask = (closed | small_parts(~closed, _FAT_CELL_UM2 / pixel_um**2)) & ~ink
    return mask, dilated(mask, math.ceil(_MARGIN_UM / pixel_um)) & ~ink


def _glass_colour(rgb: np.ndarray) -> np.ndarray:
    """The usual colour of bright, even, nearly neutral places. White if there are hardly any."""
    step = max(1, round(math.sqrt(rgb.size / 3 / 100_000)))
    is_even = local_range(cv2.extractChannel(rgb, 1))[::step, ::step] <= 3
    colours = rgb[::step, ::step][is_even]
    darkest, brightest = colours.min(axis=1), colours.max(axis=1)
    # Pure white is what stands in for unscanned places.
    colours = colours[(darkest > 170) & (darkest < 255) & (brightest - darkest < 14)]
    if len(colours) < max(16, is_even.size / 200):
        return np.full(3, 245.0)
    return np.median(colours, axis=0)


def _thumbnail(slide: Slide, overview: np.ndarray, downsample: int) -> np.ndarray:
    """A small image's overview would be a few dozen pixels, so it is read again, finer."""
    longest = max(slide.width, slide.height)
    finer = 2 ** max(0, math.ceil(math.log2(longest / _THUMBNAIL_PX)))
    if finer < downsample:
        return slide.read(Box(0, 0, *slide.shape_at(finer)), finer).rgb
    scale = min(1, _THUMBNAIL_PX / max(overview.shape))
    rows, columns = (max(1, round(side * scale)) for side in overview.shape[:2])
    return cv2.resize(overview, (columns, rows), interpolation=cv2.INTER_AREA)
