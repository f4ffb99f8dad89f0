"""A clicked image or slide, as patches of the places where every nucleus was clicked."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree
from upath import UPath

from wsipipe.annotations.areas import Area
from wsipipe.annotations.files import read_annotations
from wsipipe.annotations.raster import paint
from wsipipe.annotations.shapes import Annotations
from wsipipe.geometry import Box
from wsipipe.results.review import FALSE, Clicks
from wsipipe.slides.slide import Slide

_PATCH_PX, _MARGIN_PX = 2048, 64
_LARGEST_WHOLE_PX, _LARGEST_UNMARKED_PX = 4096**2, 8192**2
_SAME_CLICK_UM = 0.5


class Patch(NamedTuple):
    """`box` is `core` with a margin that it shares with its neighbours, in level-0 pixels.

    Outside `known` the pixels are white, so that nothing can be learnt from them. The clicks are
    relative to `box`, and `clicks` holds their indices among the image's.
    """

    box: Box
    core: Box
    rgb: np.ndarray
    known: np.ndarray
    points_px: np.ndarray
    clicks: np.ndarray


class ClickedFiles(NamedTuple):
    """`mpp` serves if the image has none of its own; `force_mpp` always."""

    name: str
    image: UPath
    points: UPath
    mpp: float | None
    force_mpp: float | None

    def open(self) -> tuple[Slide, Annotations]:
        slide = Slide.open(self.image, mpp=self.mpp, force_mpp=self.force_mpp)
        slide.require_mpp()
        return slide, read_annotations(self.points, slide=slide.describe(), image=self.name)


@dataclass(frozen=True)
class Clicked:
    """`classes` has each click's. `areas` are apart from each other.

    A slide too large for one label image `is_cut`.
    """

    name: str
    slide: Slide
    mpp: float
    points_px: np.ndarray
    classes: np.ndarray
    areas: list[Area]
    is_cut: bool
    notes: list[str]

    @classmethod
    def open(cls, files: ClickedFiles) -> "Clicked":
        slide, annotations = files.open()
        mpp, notes = slide.require_mpp(), list(slide.notes)
        points, classes = _distinct(_in_frame(annotations, slide, notes), mpp, notes)
        areas, pixels = _clicked_areas(annotations, points, notes), slide.width * slide.height
        if not areas and pixels > _LARGEST_UNMARKED_PX:
            raise annotations.error(
                f"has no drawn region with clicks, and {slide} is too large to have been clicked "
                "all over. Draw a region around each place where every nucleus is clicked."
            )
        if not len(points):
            notes.append("It has no clicks, so every pixel is ignored.")
        is_cut = bool(areas) and pixels > _LARGEST_WHOLE_PX
        areas = areas or [shapely.box(0, 0, slide.width, slide.height)]
        return cls(files.name, slide, mpp, points, classes, areas, is_cut, notes)

    @property
    def frame(self) -> Box:
        return Box(0, 0, self.slide.height, self.slide.width)

    def label_name(self, box: Box) -> str:
        """The name of the label files that hold this box."""
        return f"{self.name}_x{box.left}_y{box.top}" if self.is_cut else self.name

    def patches(self) -> Iterator[Patch]:
        """The patches of the clicked areas that hold a click, at the slide's own µm/px."""
        tree = shapely.STRtree(shapely.points(self.points_px))
        for area in self.areas:
            left, top, right, bottom = area.bounds
            bounds = Box(int(top), int(left), math.ceil(bottom), math.ceil(right))
            bounds = bounds.clipped(self.frame)
            for core in _even_tiles(bounds):
                box = core.grown(_MARGIN_PX).clipped(bounds)
                part = area & shapely.box(box.left, box.top, box.right, box.bottom)
                clicks = np.sort(tree.query(part, predicate="covers"))
                clicks = clicks[(self.points_px[clicks] < (box.right, box.bottom)).all(axis=1)]
                if len(clicks):
                    yield self._patch(box, core, area, clicks)

    def _patch(self, box: Box, core: Box, area: Area, clicks: np.ndarray) -> Patch:
        origin = np.array([box.left, box.top])
        known = paint([shapely.transform(area, lambda xy: xy - origin)], box.shape) > 0
        rgb = self.slide.read_intact(box).copy()
        rgb[~known] = 255
        return Patch(box, core, rgb, known, self.points_px[clicks] - origin, clicks)


def _even_tiles(box: Box) -> list[Box]:
    def spans(start: int, stop: int) -> Iterator[tuple[int, int]]:
        cuts = np.linspace(start, stop, math.ceil((stop - start) / _PATCH_PX) + 1)
        return pairwise(cuts.astype(int).tolist())

    both = product(spans(box.top, box.bottom), spans(box.left, box.right))
    return [Box(top, left, bottom, right) for (top, bottom), (left, right) in both]


def _in_frame(annotations: Annotations, slide: Slide, notes: list[str]) -> Clicks:
    points, classes = Clicks.of(annotations)
    points, classes = points[classes != FALSE], classes[classes != FALSE]
    inside = ((points >= 0) & (points < (slide.width, slide.height))).all(axis=1)
    fault = f"{(~inside).sum()} of {len(points)} clicks lie outside the image"
    if 2 * inside.sum() < len(points):
        raise annotations.error(
            f"{fault}, which is {slide.width} × {slide.height}. Check that they are this image's, "
            "in pixels at full size."
        )
    if not inside.all():
        notes.append(f"{fault} and were left out.")
    return Clicks(points[inside], classes[inside])


def _distinct(clicks: Clicks, mpp: float, notes: list[str]) -> Clicks:
    points, classes = clicks
    kept = np.sort(np.unique(points.astype(int), axis=0, return_index=True)[1])
    repeats = KDTree(points[kept]).query_pairs(0.99 * _SAME_CLICK_UM / mpp, output_type="ndarray")
    kept = np.delete(kept, repeats[:, 1])
    if len(kept) < len(points):
        notes.append(f"{len(points) - len(kept)} repeated clicks were counted once.")
    return Clicks(points[kept], classes[kept])


def _clicked_areas(annotations: Annotations, points: np.ndarray, notes: list[str]) -> list[Area]:
    """The drawn regions that were clicked, joined where they overlap.

    An outline of the tissue or tumour around them has no clicks of its own, and is left out.
    """
    if any(shape.is_area and not shape.is_detection for shape in annotations.marked()):
        return []  # The drawn areas are the nuclei themselves.
    drawn = [shape.area for shape in annotations.areas() if not shape.is_detection]
    tree, taken, areas = shapely.STRtree(shapely.points(points)), np.zeros(len(points), bool), []
    for area in sorted(drawn, key=lambda area: area.area):
        held = tree.query(area, predicate="covers")
        if not taken[held].all():
            taken[held] = True
            areas.append(area)
    if len(areas) < len(drawn):
        notes.append(f"{len(drawn) - len(areas)} regions have no clicks of their own: left out.")
    if areas and not taken.all():
        notes.append(f"{(~taken).sum()} clicks lie outside the drawn regions and were left out.")
    return list(shapely.get_parts(shapely.union_all(areas))) if areas else []
