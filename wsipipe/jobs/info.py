"""What a slide or an annotation file holds."""

from typing import Any

from wsipipe.annotations.files import SHAPE_SUFFIXES, describe_annotations
from wsipipe.slides.slide import Slide
from wsipipe.storage import Location, as_path


def info(path: Location) -> dict[str, Any]:
    """A slide's size, µm/px and levels, or an annotation file's format and objects, for JSON."""
    path = as_path(path)
    if path.name.lower().endswith((*SHAPE_SUFFIXES, ".npy")):
        return describe_annotations(path)
    with Slide.open(path) as slide:
        return slide.describe()
