"""The colour of a slide's bare glass, which is the lamp's, and pixels with it divided out."""

import math

import cv2
import numpy as np

from wsipipe.slides.overview import CloseView, Overview, close_views, read_overview
from wsipipe.slides.slide import Slide

Glass = tuple[float, float, float]
"""Red, green and blue, up to 255."""

WHITE_GLASS: Glass = (255.0, 255.0, 255.0)

_EVEN_SIDE_UM = 56
_EVEN_RANGE = 0.02
_UNSCANNED = 254
_SURE_GLASS_UM2 = 250_000
_BRIGHTEST_QUANTILES = (0.994, 0.9994)
# The strongest tints that a lamp is assumed to have, as log10 ratios between channels.
_LAMP_MAGENTA, _LAMP_YELLOW, _LAMP_BLUE = 0.048, 0.2, 0.14
_STAIN_GREYNESS = 0.2
"""A stain absorbs about this share as much in the channel that it passes best as in its own."""


def find_glass(rgb: np.ndarray, mpp: float) -> Glass:
    """The lamp's colour in a uint8 (rows, columns, 3) image, as `segment` finds it in a file."""
    slide = Slide.from_array(rgb, mpp)
    return slide_glass(slide, read_overview(slide, mpp))


def slide_glass(slide: Slide, overview: Overview) -> Glass:
    """The colour of wide bare glass if there is any, or else that of the gaps between cells."""
    in_regions = slide.scanned_mask(overview.downsample)
    colour = _wide_glass(overview, in_regions)
    if colour is None:
        views = close_views(slide, overview, in_regions if in_regions.any() else ~in_regions)
        colour = _without_stain(_brightest(views))
    red, green, blue = (round(float(value), 1) for value in colour.clip(1, 255))
    return red, green, blue


def balanced(rgb: np.ndarray, glass: Glass) -> np.ndarray:
    """A copy of uint8 RGB as it would look under a white lamp, with the glass at 255."""
    return cv2.transform(rgb, np.diag(255 / np.asarray(glass)))


def _wide_glass(overview: Overview, in_regions: np.ndarray) -> np.ndarray | None:
    """The colour of the brightest stretches that are too wide and even to be tissue."""
    rgb, side = overview.rgb, max(3, round(_EVEN_SIDE_UM / overview.cell_um))
    if min(rgb.shape[:2]) < side:
        return None
    step = max(1, round(math.sqrt(rgb.size / 3 / 100_000)))
    green, square = cv2.extractChannel(rgb, 1), np.ones((side, side), np.uint8)
    highest, lowest = (each(green, square)[::step, ::step] for each in (cv2.dilate, cv2.erode))
    sampled = in_regions[::step, ::step]  # the white gaps between scan regions are no glass
    is_even, colours = (
        (highest - lowest <= _EVEN_RANGE * highest)[sampled],
        rgb[::step, ::step][sampled],
    )
    brightness = colours.prod(axis=1, dtype=np.float32) ** (1 / 3)

    # Scanners fill what they skip with pure white, which is the glass only if nothing else is.
    is_scanned = colours.min(axis=1) < _UNSCANNED
    for among, least_share in ((is_scanned, 0.03), (np.ones_like(is_scanned), 0.01)):
        if not among.any():
            continue
        is_glass = among & is_even & (brightness > 0.9 * np.percentile(brightness[among], 99))
        count = np.count_nonzero(is_glass)
        if count < max(8, least_share * np.count_nonzero(among)):
            continue
        is_glass &= brightness >= 0.975 * np.percentile(brightness[is_glass], 90)
        colour = colours[is_glass].mean(axis=0)
        # An even stretch in a stain's colour is more likely colloid, mucus or cartilage, unless
        # it is vast, has a section beside it, and nothing is whiter.
        is_vast = _SURE_GLASS_UM2 / (step * overview.cell_um) ** 2 < count < 0.98 * len(colours)
        if _tint(colour) <= (3 if is_vast and not (is_even & ~among).any() else 1):
            return colour
    return None


def _brightest(views: list[CloseView]) -> np.ndarray:
    """Each channel's highest value, but for noise and the halos that sharpening leaves."""
    counts = np.zeros((3, 1024))
    for rgb, wanted in views:
        # Sums of 2 × 2 pixels even out noise, and resolve quarters of a grey level.
        sums = cv2.boxFilter(rgb, cv2.CV_16U, (2, 2), normalize=False)
        inside = cv2.erode(wanted.view(np.uint8), np.ones((2, 2), np.uint8))
        for channel, total in enumerate(counts):
            total += cv2.calcHist([sums], [channel], inside, [1024], [0, 1024]).ravel()
    if not counts.any():  # every view is damaged
        return np.array(WHITE_GLASS)
    share_below = counts.cumsum(axis=1) / counts[0].sum()
    weights = np.diff(share_below.clip(*_BRIGHTEST_QUANTILES), prepend=_BRIGHTEST_QUANTILES[0])
    return weights @ (np.arange(1024) / 4) / weights.sum(axis=1)


def _tint(colour: np.ndarray) -> float:
    """How far a colour leans towards eosin, DAB or haematoxylin. Lamps stay under 1."""
    red, green, blue = np.log10(colour.clip(1))
    magenta = (red + blue) / 2 - green
    return max(magenta / _LAMP_MAGENTA, (red - blue) / _LAMP_YELLOW, (blue - red) / _LAMP_BLUE)


def _without_stain(brightest: np.ndarray) -> np.ndarray:
    """In an image with no gap at all even the brightest pixels are stained: undo that stain.

    The correction sets in gradually, so that two similar images get similar colours.
    """
    density = np.log10(brightest.clip(1).max() / brightest.clip(1))
    stained_share = np.clip(_tint(brightest) - 1, 0, 1)
    return brightest * 10 ** (stained_share * (density + _STAIN_GREYNESS * density.max()))
