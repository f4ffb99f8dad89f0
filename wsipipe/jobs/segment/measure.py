"""What is measured of each nucleus in the block task. To add a column, add it to `block_rows`."""

import numpy as np
import pyarrow as pa

from wsipipe.geometry import Box
from wsipipe.models.choice import ModelChoice
from wsipipe.models.votes.blueprints import FEATURES
from wsipipe.nuclei.cytoplasm import ring_density
from wsipipe.nuclei.grid import Grid
from wsipipe.nuclei.masks import Found, Masks
from wsipipe.nuclei.measure import mean_density
from wsipipe.results.nuclei_table import finished_rows, measured_rows
from wsipipe.slides.colour.profile import Colour


def block_rows(
    found: Found, rgb: np.ndarray, window: Box, grid: Grid, colour: Colour
) -> tuple[pa.Table, np.ndarray]:
    """A row for each object, and which of them have the colour of carbon.

    `rgb` is `window`, balanced; `found` is on the slide's label grid.
    """
    in_window = found.masks.moved(-window.top * grid.upscale, -window.left * grid.upscale)
    density = mean_density(in_window, rgb, grid.upscale)
    haematoxylin, dab = colour.unmix(density).T
    unknown = np.full(len(found.masks), np.nan, np.float32)
    cytoplasm_dab = unknown
    if colour.stain != "he" and len(found.masks):
        rings = ring_density(in_window, rgb, grid.upscale, grid.slide_mpp * grid.downsample)
        cytoplasm_dab = colour.unmix(rings)[:, 1]
    columns = {
        "haematoxylin_od": haematoxylin,
        "dab_od": dab,
        "cytoplasm_dab_od": np.ma.masked_invalid(cytoplasm_dab),
        # Every table has these three. They stay empty unless the model gives them.
        "confidence": unknown,
        "cell_type": np.full(len(found.masks), ""),
        "cell_type_probability": np.ma.masked_invalid(unknown),
    }
    return measured_rows(columns | found.columns), colour.is_carbon(density)


def no_rows(grid: Grid, model: ModelChoice) -> pa.Table:
    """The finished table of a slide on which no block was searched, with the usual columns."""
    masks, ids = Masks.from_labels(np.zeros((1, 1), np.uint32))
    columns = {"features": np.zeros((0, FEATURES), np.float32)} if model.cell_types else {}
    pixel = np.zeros((1, 1, 3), np.uint8)
    rows, _ = block_rows(Found(masks, columns), pixel, Box(0, 0, 1, 1), grid, Colour())
    return finished_rows(rows, masks, ids.astype(np.uint32), ids.astype(bool), grid)
