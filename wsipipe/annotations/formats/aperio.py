"""Aperio ImageScope's XML: layers of regions. A negative region is a hole in its own layer."""

from xml.etree.ElementTree import Element

from wsipipe.annotations.areas import Vertices, is_upright, opened
from wsipipe.annotations.classes import UNCLASSIFIED
from wsipipe.annotations.formats.layers import layers_of, line_colour, outline_of, regions_of
from wsipipe.annotations.formats.malformed import shape_or_fault
from wsipipe.annotations.formats.markup import (
    GROUP_ATTRIBUTE,
    add,
    group_of,
    require_only,
    set_vertices,
    vertices_of,
)
from wsipipe.annotations.shapes import Annotations, Kind, Shape

_KINDS: dict[str, Kind] = {
    "0": "polygon",
    "1": "rectangle",
    "2": "ellipse",
    "3": "line",  # an arrow
    "4": "line",  # a ruler
    "5": "points",
}
_DRAWN_LAYER = 4


def read(root: Element) -> list[Annotations]:
    require_only(root, "Annotation")
    layers = root.findall("Annotation")
    shapes: list[Shape] = []
    for number, layer in enumerate(layers):
        # People often draw each class in a layer of its own without naming the layers.
        unnamed = f"layer {layer.get('Id', number + 1)}" if len(layers) > 1 else ""
        label = _layer_name(layer)
        for region in layer.iter("Region"):
            own = label or region.get("Text") or unnamed
            shapes.append(shape_or_fault(len(shapes), _shape, region, own, number))
    mpp = float(root.get("MicronsPerPixel", "").replace(",", ".") or 0)
    return [Annotations(tuple(shapes), mpp=mpp if 0 < mpp < float("inf") else None)]


def write(annotations: Annotations) -> Element:
    root = Element(
        "Annotations", {"MicronsPerPixel": str(annotations.mpp)} if annotations.mpp else {}
    )
    for label, rings in layers_of(annotations.shapes):
        regions = _add_layer(root, label)
        for ring in rings:
            _add_region(regions, *ring)
    return root


def edit(root: Element, annotations: Annotations) -> None:
    for region, shape in zip(regions_of(root), annotations.shapes, strict=True):
        if shape.is_edited:
            for vertices in region.findall("Vertices"):
                set_vertices(vertices, "Vertex", shape.vertices, numbered=False)


def _layer_name(layer: Element) -> str:
    described = (attribute.get("Value") for attribute in layer.iterfind("Attributes/Attribute"))
    return layer.get("Name") or next(filter(None, described), "")


def _shape(index: int, region: Element, label: str, layer: int) -> Shape:
    drawn_as = region.get("Type", "0")
    if drawn_as not in _KINDS:
        raise ValueError(f"Aperio has no region type {drawn_as!r}")
    kind, vertices = _KINDS[drawn_as], vertices_of(region.iter("Vertex"))
    vertices = outline_of(kind, vertices)
    return Shape(
        index,
        kind,
        ((opened(vertices) if kind == "polygon" else vertices,),),
        label=label,
        name=region.get("Text", ""),
        group=group_of(region),
        is_negative=region.get("NegativeROA") == "1" and kind not in ("line", "points"),
        layer=layer,
    )


def _add_layer(root: Element, label: str) -> Element:
    layer = add(
        root,
        "Annotation",
        Id=len(root) + 1,
        Name=label or UNCLASSIFIED,
        Type=_DRAWN_LAYER,
        LineColor=line_colour(label),
        Visible=1,
    )
    add(layer, "Attributes")
    return add(layer, "Regions")


def _add_region(regions: Element, shape: Shape, vertices: Vertices, is_hole: bool) -> None:
    is_box = shape.kind == "rectangle" and is_upright(vertices)
    region = add(
        regions,
        "Region",
        Id=len(regions) + 1,
        Type={"line": 4, "points": 5}.get(shape.kind, int(is_box)),
        Text=shape.name,
        NegativeROA=int(is_hole),
        Analyze=int(shape.is_area),
        **{GROUP_ATTRIBUTE: shape.group},
    )
    add(region, "Attributes")
    set_vertices(add(region, "Vertices"), "Vertex", vertices, numbered=False)
