"""Pen marks and scanner borders on a slide's overview."""

import cv2
import numpy as np

from wsipipe.slides.regions import dilated, eroded, local_range, with_seeds


def find_ink(rgb: np.ndarray) -> np.ndarray:
    """Mark what has a colour that no stain gives, over more than a few nuclei's width.

    `rgb` has about 8 µm/px. Dense haematoxylin and DAB come close to blue and black ink, so near
    their colours a mark must also be featureless.
    """
    red, green, blue = cv2.split(rgb)
    brightest = cv2.max(cv2.max(red, green), blue)
    chroma = brightest - cv2.min(cv2.min(red, green), blue)
    green_over_red, blue_over_green = cv2.subtract(green, red), cv2.subtract(blue, green)

    is_green = (green_over_red > 25) & (blue_over_green < 25)
    is_blue = (cv2.subtract(blue, red) > 100) & (green_over_red > 10)
    is_black = (brightest < 55) & (chroma < 14)
    sure = is_green | is_blue | is_black

    is_navy = (blue_over_green > 50) & (red < 70) & (cv2.subtract(red, green) < 12)
    is_red = (cv2.subtract(red, green) > 120) & (blue_over_green < 20)
    is_grey = (brightest < 190) & (chroma < 9)
    likely = sure | is_navy | is_red | is_grey
    if not likely.any():
        return likely
    is_flat = (local_range(green) < 6) & (local_range(red) < 6)
    seeds = eroded(sure, 1) | (eroded(likely, 1) & eroded(is_flat, 1))
    # The rim of a mark is mixed with what lies beside it.
    return dilated(with_seeds(likely, seeds) & (dilated(seeds, 3) | sure), 1)
