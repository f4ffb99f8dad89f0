"""HALO's `.annotations` XML: layers of regions, on whole pixels of level 0."""

from xml.etree.ElementTree import Element

import shapely

from wsipipe.annotations.areas import (
    Vertices,
    closed,
    is_upright,
    opened,
    parts_of,
    rectangle,
    whole_pixels,
)
from wsipipe.annotations.classes import UNCLASSIFIED
from wsipipe.annotations.formats.layers import layers_of, line_colour, outline_of, regions_of
from wsipipe.annotations.formats.malformed import shape_or_fault
from wsipipe.annotations.formats.markup import GROUP_ATTRIBUTE, add, group_of, vertices_of
from wsipipe.annotations.shapes import Annotations, Kind, Shape

_KINDS: dict[str, Kind] = {
    "Polygon": "polygon",
    "Rectangle": "rectangle",
    "Ellipse": "ellipse",
    "Ruler": "line",
    "Pin": "points",
}
_COMMENT_TIME = "2000-01-01T00:00:00.0000000Z"
"""A comment must have a time. A fixed one keeps the file the same from run to run."""


def is_halo(root: Element) -> bool:
    """Aperio has the same root, but numbers its types and spells out `Vertex`."""
    if (region := root.find("Annotation/Regions/Region")) is None:
        return root.find("Annotation[@Visible='True']") is not None
    return region.get("Type") in _KINDS or region.find("Vertices/V") is not None


def read(root: Element) -> list[Annotations]:
    shapes: list[Shape] = []
    for number, layer in enumerate(root.findall("Annotation")):
        for region in layer.iter("Region"):
            label = layer.get("Name", "").strip()
            shapes.append(shape_or_fault(len(shapes), _shape, region, label, number))
    return [Annotations(tuple(shapes))]


def write(annotations: Annotations) -> Element:
    root = Element("Annotations")
    for label, rings in layers_of(annotations.shapes):
        name = label or UNCLASSIFIED
        layer = add(root, "Annotation", LineColor=line_colour(label), Name=name, Visible=True)
        regions = add(layer, "Regions")
        for ring in rings:
            _add_region(regions, *ring)
    return root


def edit(root: Element, annotations: Annotations) -> None:
    for region, shape in zip(regions_of(root), annotations.shapes, strict=True):
        if shape.is_edited:
            for vertices in region.findall("Vertices"):
                _set_vertices(vertices, closed(_valid_when_rounded(shape)))


def _valid_when_rounded(shape: Shape) -> Vertices:
    """Plain rounding could make vertices that lie under a pixel apart cross."""
    pieces = shapely.get_parts(shapely.set_precision(shape.area, 1))
    largest = max(pieces, key=shapely.area, default=shape.area)
    return shape.vertices if largest.is_empty else parts_of(largest)[0][0]


def _shape(index: int, region: Element, label: str, layer: int) -> Shape:
    drawn_as = region.get("Type", "Polygon")
    if drawn_as not in _KINDS:
        raise ValueError(f"HALO has no region type {drawn_as!r}")
    kind, vertices = _KINDS[drawn_as], vertices_of(region.iterfind("Vertices/*"))
    if kind == "ellipse" and len(vertices) > 2:
        raise ValueError(f"an ellipse has the two corners of its box, not {len(vertices)} points")
    vertices = outline_of(kind, vertices)
    if kind == "polygon" and region.get("HasEndcaps") == "1":
        kind = "line"
    comment = region.find("Comments/Comment")
    is_area = kind not in ("line", "points")
    return Shape(
        index,
        kind,
        ((opened(vertices) if is_area else vertices,),),
        label=label,
        name="" if comment is None else comment.get("Body", ""),
        group=group_of(region),
        is_negative=is_area and region.get("NegativeROA") == "1",
        layer=layer,
    )


def _add_region(regions: Element, shape: Shape, vertices: Vertices, is_hole: bool) -> None:
    if shape.kind == "points":
        drawn_as = "Pin"
    elif shape.kind == "line":
        drawn_as = "Ruler" if len(vertices) == 2 else "Polygon"
    elif shape.kind == "rectangle" and is_upright(vertices):
        drawn_as, vertices = "Rectangle", rectangle(vertices)[::2]
    else:
        drawn_as, vertices = "Polygon", closed(vertices)
    region = add(
        regions,
        "Region",
        Type=drawn_as,
        HasEndcaps=int(shape.kind == "line" and drawn_as == "Polygon"),
        NegativeROA=int(is_hole),
        **{GROUP_ATTRIBUTE: shape.group},
    )
    _set_vertices(add(region, "Vertices"), vertices)
    comments = add(region, "Comments")
    if shape.name and not is_hole:
        times = {"CreatedTime": _COMMENT_TIME, "ModifiedTime": _COMMENT_TIME}
        add(comments, "Comment", Author="wsipipe", Body=shape.name, **times)


def _set_vertices(parent: Element, vertices: Vertices) -> None:
    pairs = whole_pixels(vertices).astype(int).tolist()
    parent[:] = [Element("V", {"X": str(x), "Y": str(y)}) for x, y in pairs]
