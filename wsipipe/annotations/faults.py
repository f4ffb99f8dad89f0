"""What is wrong with the shapes of a file."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import shapely

from wsipipe.annotations.areas import polygons_of
from wsipipe.annotations.shapes import Annotations, Shape

Problem = Literal[
    "unreadable",
    "too few points",
    "no area",
    "self-crossing",
    "outside the image",
    "image missing",
    "wrong image size",
]

_EDGE_TOLERANCE_PX = 0.5 + 1e-6  # a vertex dragged to the border in labelme lands half a pixel out


class Fault(NamedTuple):
    shape: int | None
    """The shape's index in its file, or None if the fault is the whole file's."""
    problem: Problem
    detail: str

    def __str__(self) -> str:
        where = "" if self.shape is None else f"shape {self.shape}: "
        return f"{where}{self.problem}: {self.detail}"


def faults_of(annotations: Annotations) -> Iterator[Fault]:
    """The faults of each shape in turn. The far edges are checked if the image's size is known."""
    for shape in annotations.shapes:
        if fault := unusable(shape) or _flaw(shape):
            yield fault
        if fault := outside(shape, annotations.image_shape):
            yield fault


def unusable(shape: Shape) -> Fault | None:
    """Why nothing can be made of the shape, if that is so."""
    if shape.unreadable:
        return Fault(shape.index, "unreadable", shape.unreadable)
    if max((len(part[0]) for part in shape.parts if part), default=0) < _fewest_points(shape):
        return _too_few(shape, len(shape.vertices))
    if shape.is_area and shape.area.is_empty:
        return Fault(shape.index, "no area", "its points lie on one line")
    return None


def outside(shape: Shape, image_shape: tuple[int, int] | None) -> Fault | None:
    height, width = image_shape or (float("inf"), float("inf"))
    vertices = shape.vertices
    beyond = (vertices < -_EDGE_TOLERANCE_PX) | (vertices - (width, height) > _EDGE_TOLERANCE_PX)
    if not beyond.any():
        return None
    x, y = vertices[beyond.any(axis=1)][0]
    size = f" of {width} × {height}" if image_shape else ""
    return Fault(shape.index, "outside the image", f"({x:g}, {y:g}) is not within the image{size}")


def _flaw(shape: Shape) -> Fault | None:
    parts = shape.parts + shape.nucleus
    if (count := min(len(path) for part in parts for path in part)) < _fewest_points(shape):
        return _too_few(shape, count)
    for polygon in polygons_of(parts) if shape.is_area else ():
        if not polygon.is_valid:
            reason, _, place = shapely.is_valid_reason(polygon).rstrip("]").partition("[")
            x, y = map(float, place.split()[:2])
            return Fault(shape.index, "self-crossing", f"{reason.lower()} at ({x:g}, {y:g})")
    return None


def _fewest_points(shape: Shape) -> int:
    return {"points": 1, "line": 2}.get(shape.kind, 3)


def _too_few(shape: Shape, count: int) -> Fault:
    return Fault(shape.index, "too few points", f"{count} where {_fewest_points(shape)} are needed")
