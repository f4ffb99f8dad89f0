"""The pictures of one slide in the report, drawn from its stored results."""

import math
from collections.abc import Mapping

import cv2
import numpy as np
from upath import UPath

from wsipipe.files.storage import write_bytes
from wsipipe.geometry import Box
from wsipipe.results import layout
from wsipipe.results.charts import histogram
from wsipipe.results.report import drawing
from wsipipe.results.report.cohort_page import CROPS, DENSITY, SIZES, TISSUE
from wsipipe.results.report.colours import density_colours
from wsipipe.results.slide_result import SlideResult
from wsipipe.results.tissue_map import BLURRED, FOLDED, LOST, PEN, TissueMap
from wsipipe.slides.slide import Slide

_OVERVIEW_PX = 448
_CROP_PX = 320
_DENSITY_CELL_PX = 4
_SMOOTHING_UM = 20
_NO_TISSUE = 238
_ENOUGH_NUCLEI = 3
_FAULT_COLOURS = {
    BLURRED: (255, 150, 0),
    FOLDED: (200, 0, 255),
    PEN: (0, 150, 255),
    LOST: (230, 0, 0),
}


def draw_slide_pictures(
    folder: UPath, slide: Slide, thumbnail: np.ndarray, nuclei: Mapping[str, np.ndarray]
) -> None:
    """Draw the pictures of a folder of results. Sizes and crops need at least one nucleus.

    `nuclei` holds the table's x, y, area_um2, confidence and solidity.
    """
    result, pictures = SlideResult(folder), folder / layout.PICTURES
    tissue = TissueMap.read(folder, result.run)
    area_um2, confidence, solidity = nuclei["area_um2"], nuclei["confidence"], nuclei["solidity"]
    places = np.column_stack([nuclei["x"] / result.width, nuclei["y"] / result.height])
    crops = []
    if len(places):
        trust = solidity if np.isnan(confidence).any() else confidence
        crops = _choose_crops(result, tissue, places, trust)
        write_bytes(pictures / SIZES.file, _size_chart(area_um2))
    for picture, box in zip(CROPS, crops, strict=False):
        drawing.save_picture(pictures / picture.file, result.draw(slide, box))
    zoom = _OVERVIEW_PX / max(result.width, result.height)
    shape = max(1, round(result.height * zoom)), max(1, round(result.width * zoom))
    overview = _tissue_picture(result, tissue, _resized(thumbnail, shape))
    for box in dict.fromkeys(crops):
        letters = (letter for letter, crop in zip("ABC", crops, strict=True) if crop == box)
        _mark(overview, box.resampled(zoom), "".join(letters))
    drawing.save_picture(
        pictures / TISSUE.file, drawing.draw_scale_bar(overview, result.mpp / zoom)
    )
    density = _density(result, tissue, places, shape)
    drawing.save_picture(pictures / DENSITY.file, _density_picture(density, result.mpp / zoom))


def _resized(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Halving first is several times as fast as OpenCV's area average at an odd ratio."""
    while image.shape[0] >= 2 * shape[0] and image.shape[1] >= 2 * shape[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, shape[::-1])


def _cover(
    result: SlideResult, mask: np.ndarray, downsample: float, shape: tuple[int, int]
) -> np.ndarray:
    """The share, 0 to 1, that a mask covers of each cell of a grid over the slide."""
    # The mask's last cells overhang the slide, which shows on a small image.
    fine = max(1, _OVERVIEW_PX // max(mask.shape))
    rows, columns = (math.ceil(n * fine / downsample) for n in (result.height, result.width))
    grey = (mask.view(np.uint8) * np.uint8(255)).repeat(fine, 0).repeat(fine, 1)
    return _resized(grey[:rows, :columns], shape) / np.float32(255)


def _totals(
    places: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """Sum over each cell of a grid. Places are (x, y) as shares of the slide's sides."""
    rows, columns = (
        (places[:, axis] * side).astype(np.int32).clip(0, side - 1)
        for axis, side in zip((1, 0), shape, strict=True)
    )
    cells = rows * shape[1] + columns
    return np.bincount(cells, weights, math.prod(shape)).reshape(shape).astype(np.float32)


def _choose_crops(
    result: SlideResult, tissue: TissueMap, places: np.ndarray, trust: np.ndarray
) -> list[Box]:
    sides = np.array([result.height, result.width])
    shape = math.ceil(result.height / _CROP_PX), math.ceil(result.width / _CROP_PX)
    counts, cover = (
        _totals(places, shape),
        _cover(result, tissue.analysed, tissue.downsample, shape),
    )
    mean_trust = _totals(places, shape, trust) / counts.clip(1)
    cells = (
        counts.argmax(),
        np.where(cover >= 0.9 * cover.max(), counts, np.inf).argmin(),
        np.where(counts >= min(_ENOUGH_NUCLEI, counts.max()), mean_trust, np.inf).argmin(),
    )
    centres = (np.column_stack(np.divmod(cells, shape[1])) + 0.5) * sides / shape
    # Doubtful nuclei tend to lie at the tissue's edge, so their crop is centred on them.
    sums = [_totals(places, shape, places[:, axis]).flat[cells[-1]] for axis in (1, 0)]
    centres[-1] = sides * sums / counts.flat[cells[-1]]
    corners = np.minimum(centres - _CROP_PX / 2, sides - _CROP_PX).clip(0).astype(int).tolist()
    whole = Box(0, 0, result.height, result.width)
    return [Box(top, left, top + _CROP_PX, left + _CROP_PX).clipped(whole) for top, left in corners]


def _size_chart(area_um2: np.ndarray) -> bytes:
    largest_um2 = 50 * max(1, math.ceil(np.quantile(area_um2, 0.99) / 50))
    counts, edges = np.histogram(area_um2.clip(0, largest_um2), 40, (0, largest_um2))
    return histogram(counts, edges, x_label="area (µm²)", y_label="nuclei")


def _tissue_picture(result: SlideResult, tissue: TissueMap, rgb: np.ndarray) -> np.ndarray:
    faults = ((tissue.codes == code, colour) for code, colour in _FAULT_COLOURS.items())
    for mask, colour in ((tissue.analysed, drawing.GREEN), *faults):
        if mask.any():
            shown = _cover(result, mask, tissue.downsample, rgb.shape[:2]) > 0.3
            rims, _ = cv2.findContours(shown.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            cv2.drawContours(rgb, rims, -1, colour, 2)
    return rgb


def _mark(rgb: np.ndarray, box: Box, text: str) -> None:
    cv2.rectangle(rgb, (box.left, box.top), (box.right - 1, box.bottom - 1), drawing.BLACK)
    width_px = drawing.text_width_px(text) + 3
    x = min(box.left, rgb.shape[1] - width_px)
    y = box.top - 14 if box.top >= 14 else min(box.bottom, rgb.shape[0] - 14)
    cv2.rectangle(rgb, (x, y), (x + width_px, y + 13), drawing.WHITE, cv2.FILLED)
    drawing.draw_text(rgb, text, x + 2, y + 11)


def _density(
    result: SlideResult, tissue: TissueMap, places: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Nuclei per mm² of tissue at each pixel of the overview, and -1 where there is no tissue."""
    grid = math.ceil(shape[0] / _DENSITY_CELL_PX), math.ceil(shape[1] / _DENSITY_CELL_PX)
    cell_um2 = result.width * result.height * result.mpp**2 / math.prod(grid)
    sigma = float(np.clip(_SMOOTHING_UM / math.sqrt(cell_um2), 0.5, 10))
    cover = _cover(result, tissue.analysed, tissue.downsample, shape)
    counts, filled = (
        cv2.GaussianBlur(plane, (0, 0), sigma)
        for plane in (_totals(places, grid), _resized(cover, grid))
    )
    per_mm2 = _resized(counts / filled.clip(0.1) * (1e6 / cell_um2), shape)
    per_mm2[cover < 0.3] = -1
    return per_mm2


def _density_picture(per_mm2: np.ndarray, mpp: float) -> np.ndarray:
    rgb = density_colours(per_mm2)
    rgb[per_mm2 < 0] = _NO_TISSUE
    return drawing.with_density_legend(drawing.draw_scale_bar(rgb, mpp))
