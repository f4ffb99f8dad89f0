"""Training examples from a clicked image or slide, in the colours that a network sees."""

import logging
from dataclasses import replace

import numpy as np

from wsipipe.annotations.shapes import Annotations
from wsipipe.geometry import Box
from wsipipe.results.review import FALSE, MISSED, SLIDE_SIZE_KEY, Clicks
from wsipipe.slides.colour.glass import Glass, balanced, slide_glass
from wsipipe.slides.overview import read_overview
from wsipipe.slides.slide import Slide
from wsipipe.training.examples import Example
from wsipipe.training.marks import with_clicks
from wsipipe.training.points.patches import Clicked, ClickedFiles, Patch

log = logging.getLogger(__name__)

_GROUP_UM, _AROUND_UM = 96, 36
"""Corrections are grouped in squares of the first size, and read with this margin around them."""


def glass_of(slide: Slide) -> Glass:
    return slide_glass(slide, read_overview(slide, slide.require_mpp()))


def fully_clicked(files: ClickedFiles) -> list[tuple[Clicked, Patch, Example]]:
    """The places where every nucleus was clicked."""
    clicked = Clicked.open(files)
    for note in clicked.notes:
        log.warning("%s: %s", files.name, note)
    with clicked.slide:
        glass, patches = glass_of(clicked.slide), list(clicked.patches())

    def example(patch: Patch) -> Example:
        image = Example(balanced(patch.rgb, glass), clicked.mpp, patch.points_px, None)
        return with_clicks(image, Clicks(patch.points_px, clicked.classes[patch.clicks]))

    return [(clicked, patch, example(patch)) for patch in patches]


def holds_corrections(annotations: Annotations) -> bool:
    """Whether only some nuclei were clicked, as in the viewer, to put a model's mistakes right."""
    labels = {shape.label for shape in annotations.shapes}
    return bool(labels & {MISSED, FALSE}) or SLIDE_SIZE_KEY.encode() in annotations.content


def around_corrections(files: ClickedFiles) -> list[tuple[Box, Example]]:
    """The surroundings of each group of clicks, however large the slide is."""
    slide, annotations = files.open()
    clicks, mpp = Clicks.of(annotations), slide.require_mpp()
    frame, examples = Box(0, 0, slide.height, slide.width), []
    squares = np.unique(clicks.xy * mpp // _GROUP_UM, axis=0, return_inverse=True)[1].ravel()
    with slide:
        glass = glass_of(slide)
        for square in np.unique(squares):
            own = clicks.xy[squares == square].astype(int)
            (left, top), (right, bottom) = own.min(axis=0).tolist(), own.max(axis=0).tolist()
            box = Box(top, left, bottom, right).grown(round(_AROUND_UM / mpp)).clipped(frame)
            if not box.is_empty:
                image = Example(balanced(slide.read_intact(box), glass), mpp, own, None)
                example = with_clicks(image, clicks._replace(xy=clicks.xy - (box.left, box.top)))
                examples.append((box, replace(example, is_complete=False)))
    return examples
