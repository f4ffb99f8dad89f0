"""What Aperio and HALO share: layers of regions, where a negative region cuts its own layer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import shapely

from wsipipe.annotations.areas import Vertices, ellipse, polygons_of, rectangle
from wsipipe.annotations.classes import colour_of
from wsipipe.annotations.shapes import Kind, Shape


class Ring(NamedTuple):
    """What is written as one region: a shape's outline, or one of its holes."""

    shape: Shape
    vertices: Vertices
    is_hole: bool


def regions_of(root: Element) -> list[Element]:
    return [region for layer in root.findall("Annotation") for region in layer.iter("Region")]


def outline_of(kind: Kind, vertices: Vertices) -> Vertices:
    """A rectangle or an ellipse may be stored as two corners of its box."""
    if kind in ("rectangle", "ellipse") and len(vertices) == 2:
        return rectangle(vertices) if kind == "rectangle" else ellipse(vertices)
    return vertices


def line_colour(label: str) -> int:
    """As Windows packs colours, with red in the lowest byte."""
    return int.from_bytes(bytes(colour_of(label)), "little")


def layers_of(shapes: Sequence[Shape]) -> Iterator[tuple[str, list[Ring]]]:
    """A class and its regions for each layer. Every shape must have one part.

    A shape whose hole would also cut a neighbour of its class gets a layer to itself.
    """
    by_class = defaultdict(list)
    for shape in shapes:
        by_class[shape.label].append(shape)
    for label, members in by_class.items():
        holed = [at for at, shape in enumerate(members) if len(shape.parts[0]) > 1]
        tree = shapely.STRtree([shape.area for shape in members] if holed else [])
        apart = {at for at in holed if _has_neighbour_in_a_hole(members[at], at, tree)}
        if shared := [shape for at, shape in enumerate(members) if at not in apart]:
            yield label, _rings(shared)
        yield from ((label, _rings([members[at]])) for at in sorted(apart))


def _rings(shapes: Sequence[Shape]) -> list[Ring]:
    return [Ring(s, ring, at > 0) for s in shapes for at, ring in enumerate(s.parts[0])]


def _has_neighbour_in_a_hole(shape: Shape, at: int, tree: shapely.STRtree) -> bool:
    holes = polygons_of(tuple((hole,) for hole in shape.parts[0][1:]))
    return bool(holes and (tree.query(holes)[1] != at).any())
