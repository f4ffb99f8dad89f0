"""A 0.25 µm/px slide of any size, paved with one patch of drawn tissue, which is quick."""

import math
from functools import partial
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from wsipipe.slides.sampling.resampling import shrunk
from wsipipe.slides.synthetic import draw_tissue

MPP, PATCH_PX, TILE_PX = 0.25, 2048, 256
ENCODERS = {
    "jpeg": partial(imagecodecs.jpeg8_encode, level=90),
    "jpeg2000": partial(imagecodecs.jpeg2k_encode, level=38, reversible=False, codecformat="j2k"),
}


def write_slide(path: Path, mm2: float, codec: str = "jpeg") -> None:
    across = math.ceil(math.sqrt(mm2) * 1000 / MPP / PATCH_PX)
    patch = draw_tissue((PATCH_PX, PATCH_PX), MPP, 0)[0]
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in (1, 8):
            pixels, period = shrunk(patch, downsample), PATCH_PX // downsample // TILE_PX
            tiles = pixels.reshape(period, TILE_PX, period, TILE_PX, 3).swapaxes(1, 2)
            encoded = [[ENCODERS[codec](tile.copy()) for tile in row] for row in tiles]
            places = product(range(across * period), repeat=2)
            tiff.write(
                (encoded[row % period][column % period] for row, column in places),
                shape=(across * period * TILE_PX,) * 2 + (3,),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                photometric="rgb",
                compression=codec,
                resolution=(1e4 / MPP / downsample,) * 2,
                resolutionunit="centimeter",
                subfiletype=int(downsample > 1),
                metadata=None,
            )
