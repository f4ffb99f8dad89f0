"""Outlines before and after correction, side by side."""

from collections.abc import Sequence

import cv2
import numpy as np

from wsipipe.geometry import Box
from wsipipe.llpc.windows import Pixels

_PANEL_PX = 1024
_OVERVIEW_PX = 2048
_DETAIL_PX = 200
_GUTTER = (4, 4), (4, 4), (0, 0)
_SUBPIXEL_BITS = 4
_LOOKS = ("before", (230, 60, 0)), ("after", (0, 110, 255))

Rings = Sequence[np.ndarray]


def _around(focus: np.ndarray, side_px: int, image: Box) -> Box:
    left, top = (
        max(0, min(int(centre) - side_px // 2, end - side_px))
        for centre, end in zip(focus, (image.right, image.bottom), strict=True)
    )
    return Box(top, left, top + side_px, left + side_px).clipped(image)


def _row(pixels: Pixels, box: Box, sides: tuple[Rings, Rings]) -> np.ndarray:
    zoom = _PANEL_PX / max(box.shape)
    size = [max(1, round(side * zoom)) for side in box.shape[::-1]]
    how = cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA
    backdrop, panels = cv2.resize(pixels.read(box), size, interpolation=how), []
    for rings, (title, colour) in zip(sides, _LOOKS, strict=True):
        places = (((ring - (box.left, box.top)) * zoom - 0.5) * 2**_SUBPIXEL_BITS for ring in rings)
        paths = [path.clip(-(2**30), 2**30).round().astype(np.int32) for path in places]
        panel = cv2.polylines(backdrop.copy(), paths, True, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
        cv2.rectangle(panel, (0, 0), (130, 44), (255, 255, 255), cv2.FILLED)
        cv2.putText(panel, title, (10, 32), cv2.FONT_HERSHEY_SIMPLEX, 1, colour, 2, cv2.LINE_AA)
        panels.append(np.pad(panel, _GUTTER, constant_values=255))
    row = np.hstack(panels)
    spare = 2 * (_PANEL_PX - size[0])
    return np.pad(row, ((0, 0), (0, spare), (0, 0)), constant_values=255)


def before_and_after(pixels: Pixels, before: Rings, after: Rings, focus: np.ndarray) -> np.ndarray:
    """RGB of the image, or of 2048 px of a larger one, above a close view of `focus` (x, y)."""
    boxes = (_around(focus, side_px, pixels.box) for side_px in (_OVERVIEW_PX, _DETAIL_PX))
    return np.vstack([_row(pixels, box, (before, after)) for box in boxes])
