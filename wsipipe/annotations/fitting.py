"""Bring shapes into the form that a format can hold, and say what does not fit."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
import shapely

from wsipipe.annotations.areas import Parts, parts_of, without_holes
from wsipipe.annotations.classes import nucleus_label
from wsipipe.annotations.faults import Fault, unusable
from wsipipe.annotations.raster import row_runs
from wsipipe.annotations.shapes import Annotations, Shape


class Fitted(NamedTuple):
    annotations: Annotations
    broken: list[Fault]
    """The shapes that were left out because nothing can be made of them."""
    unfit: dict[int, str]
    """By index, the sound shapes that were left out, and why."""


def fitted(annotations: Annotations, format: str) -> Fitted:
    verdicts = [(shape, unusable(shape)) for shape in annotations.shapes]
    sound = replace(annotations, shapes=tuple(s for s, fault in verdicts if fault is None))
    if format in ("coco", "coco-rle", "labels") and sound.image_shape is None:
        sound = replace(sound, image_shape=_extent(sound))
    pixels = sound.image_shape if format == "coco-rle" else None
    pixels = sound.label_shape() if format == "labels" else pixels
    shapes = _shapes_for(sound, format)
    unseen = {s.index for s in shapes if pixels and s.is_area and not len(row_runs(s.area, pixels))}
    shapes = [shape for shape in shapes if shape.index not in unseen]
    unfit = dict.fromkeys(unseen, "covers no pixel of the image") | _missing(sound, shapes, unseen)
    broken = [fault for _, fault in verdicts if fault]
    return Fitted(replace(sound, shapes=tuple(shapes)), broken, dict(sorted(unfit.items())))


def _shapes_for(annotations: Annotations, format: str) -> list[Shape]:
    if format == "points":
        return annotations.marked()
    if format == "labels":
        return annotations.instances() or [*_as_pixels(annotations)]
    if format in ("coco", "coco-rle"):
        clicks = [shape for shape in annotations.shapes if shape.kind == "points"]
        return [*_with_nuclei(sorted(annotations.areas() + clicks, key=lambda s: s.index))]
    shapes = [s for s in annotations.resolved() if not s.is_area or not s.area.is_empty]
    if format == "geojson":
        return shapes
    return [*_in_pieces([*_with_nuclei(shapes)], keep_holes=format == "aperio")]


def _missing(source: Annotations, kept: list[Shape], known: set[int]) -> dict[int, str]:
    indices = known | {shape.index for shape in kept}
    groups = {(shape.label, shape.group) for shape in kept if shape.group is not None}
    drawn = [s for s in source.shapes if s.is_area and not s.is_negative]
    tree = shapely.STRtree(
        [s.area for s in drawn] if any(s.is_negative for s in source.shapes) else []
    )
    reasons = {}
    for shape in source.shapes:
        if shape.index in indices or (shape.is_area and (shape.label, shape.group) in groups):
            continue
        if not shape.is_negative:
            kinds = {"line": "is a line", "points": "is a point"}
            reasons[shape.index] = kinds.get(shape.kind, "is a region around other objects")
        elif all(drawn[at].layer != shape.layer for at in tree.query(shape.area, "intersects")):
            reasons[shape.index] = "is a negative region that cuts nothing"
    return reasons


def _extent(annotations: Annotations) -> tuple[int, int]:
    vertices = np.concatenate([[[1, 1]], *(shape.vertices for shape in annotations.shapes)])
    width, height = np.ceil(vertices.max(axis=0))
    return int(height), int(width)


def _as_pixels(annotations: Annotations) -> Iterator[Shape]:
    for shape in annotations.shapes:
        for x, y in np.floor(shape.vertices) if shape.kind == "points" else ():
            pixel = parts_of(shapely.box(x, y, x + 1, y + 1))
            yield replace(shape, kind="mask", parts=pixel, group=None)


def _with_nuclei(shapes: list[Shape]) -> Iterator[Shape]:
    for shape in shapes:
        yield replace(shape, nucleus=()) if shape.nucleus else shape
        if shape.nucleus:
            label = nucleus_label(shape.label)
            yield replace(shape, parts=shape.nucleus, nucleus=(), label=label)


def _in_pieces(shapes: list[Shape], *, keep_holes: bool) -> Iterator[Shape]:
    """One part to a shape. The pieces of an area share a group, which makes them one object."""
    groups = count(max((shape.group or 0 for shape in shapes), default=0) + 1)
    for shape in shapes:
        parts: Parts = tuple(part for part in shape.parts if part)
        if shape.kind == "points":
            parts = tuple((point[None],) for point in shape.vertices)
        elif not keep_holes and any(len(part) > 1 for part in parts):
            parts = tuple(parts_of(piece)[0] for piece in without_holes(shape.area))
        needs_group = shape.is_area and len(parts) > 1 and shape.group is None
        group = next(groups) if needs_group else shape.group
        yield from (replace(shape, parts=(part,), group=group) for part in parts)
