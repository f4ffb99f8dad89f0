"""ImageJ's ROIs, alone or zipped as a RoiSet. `roifile` packs and unpacks them.

Areas count from a pixel's corner, like wsipipe. Lines and points are pixel indices.
"""

import json
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from wsipipe.annotations.areas import TO_CENTRE_PX, Parts, Vertices, is_upright
from wsipipe.annotations.classes import colour_of
from wsipipe.annotations.formats.imagej_geometry import CLOSE, LINE_TO, MOVE_TO, geometry_of
from wsipipe.annotations.formats.malformed import MALFORMED, as_text, cause_of, planes_note
from wsipipe.annotations.shapes import Annotations, Shape

_AUTOMATIC_NAME = re.compile(r"[\d-]*")
"""Such as 0403-0113, which is the ROI's position."""
_COPY_NUMBER = re.compile(r"[-_ ]\d+$")
_NOT_IN_A_FILE_NAME = re.compile(r'[\\/:*?"<>|\x00-\x1f\ud800-\udfff\U00010000-\U0010ffff]')
_PROPERTY = re.compile(r"^(class|name|instance): ?(.*)$", re.MULTILINE)
_FIELDS_THAT_AN_EDIT_KEEPS = (
    *("name", "props", "group", "stroke_color", "fill_color", "stroke_width"),
    *("position", "c_position", "z_position", "t_position"),
)


@dataclass
class RoiSet:
    """The file name and bytes of each ROI."""

    members: list[tuple[str, bytes]]


def read(document: RoiSet) -> list[Annotations]:
    shapes, planes = [], set()
    for index, (file_name, content) in enumerate(document.members):
        try:
            roi = ImagejRoi.frombytes(content)
            shapes += list(_shapes(index, roi, file_name))
        except (*MALFORMED, RuntimeError, struct.error) as error:
            shapes.append(Shape(index, unreadable=f"{file_name}: {cause_of(error)}"))
        else:
            planes |= _planes(roi)
    return [Annotations(tuple(shapes), notes=planes_note(planes))]


def write(annotations: Annotations) -> RoiSet:
    """ImageJ has no classes, so each is a property of its ROI, and starts the ROI's name."""
    members = []
    for number, shape in enumerate(annotations.shapes, 1):
        title = _NOT_IN_A_FILE_NAME.sub("_", shape.label or shape.name)[:100]
        roi = _roi(shape)
        roi.name = f"{title}-{number}" if title else f"{number:04}"
        roi.stroke_color = bytes([255, *colour_of(shape.label)])
        # Java's properties take the same backslash escapes as JSON.
        given = {"class": shape.label, "name": shape.name, "instance": shape.group}
        roi.props = "".join(
            f"{key}: {json.dumps(str(value))[1:-1]}\n"
            for key, value in given.items()
            if value is not None
        )
        # A name that starts with a dot would be taken for one of macOS's hidden files.
        members.append((f"{roi.name.lstrip('.')}.roi", roi.tobytes()))
    return RoiSet(members)


def edit(document: RoiSet, annotations: Annotations) -> None:
    for shape in annotations.shapes:
        if shape.is_edited:
            file_name, content = document.members[shape.index]
            old = ImagejRoi.frombytes(content)
            kept = {field: getattr(old, field) for field in _FIELDS_THAT_AN_EDIT_KEEPS}
            document.members[shape.index] = file_name, replace(_roi(shape), **kept).tobytes()


def _shapes(index: int, roi: ImagejRoi, file_name: str) -> Iterator[Shape]:
    """One shape or, from the multi-point tool, one for each counter that was used."""
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
        yield Shape(index, "none", skipped="is a text or picture overlay")
        return
    properties = {key: as_text(_unescaped(value)) for key, value in _PROPERTY.findall(roi.props)}
    name = as_text(roi.name or file_name.rpartition("/")[2].rpartition(".")[0])
    label = properties.get("class", _label(roi, name))
    group = int(properties["instance"]) if "instance" in properties else None
    shape = Shape(index, *geometry_of(roi), label, properties.get("name", name), group)
    if shape.kind != "points" or roi.counters is None or not roi.counters.any():
        yield shape
        return
    for counter in np.unique(roi.counters):
        parts = ((shape.vertices[roi.counters == counter],),)
        yield replace(shape, parts=parts, label=f"{label} counter {counter}".strip())


def _label(roi: ImagejRoi, name: str) -> str:
    """The ROI's group or else, if someone renamed it, its name: "Tumor-2" is of class Tumor."""
    if roi.group:
        return f"group {roi.group}"
    return "" if _AUTOMATIC_NAME.fullmatch(name) else _COPY_NUMBER.sub("", name)


def _unescaped(text: str) -> str:
    try:
        return json.loads(f'"{text}"')
    except ValueError:
        return text


def _planes(roi: ImagejRoi) -> set[object]:
    if roi.counter_positions is not None and roi.counter_positions.any():
        return set(roi.counter_positions.tolist())
    plane = roi.position, roi.z_position, roi.t_position
    return {plane} if any(plane) else set()


def _roi(shape: Shape) -> ImagejRoi:
    vertices = shape.vertices if shape.is_area else shape.vertices - TO_CENTRE_PX
    roi = ImagejRoi.frompoints(vertices, name="")
    roi.options = ROI_OPTIONS.SUB_PIXEL_RESOLUTION
    if not shape.is_area:
        roi.roitype = ROI_TYPE.POINT if shape.kind == "points" else ROI_TYPE.POLYLINE
    elif sum(map(len, shape.parts)) > 1:
        path = _path(shape.parts)
        return _bare(roi, multi_coordinates=path, shape_roi_size=len(path))
    elif shape.kind == "rectangle" and is_upright(vertices) and _fits_16_bits(vertices):
        return _bare(roi, right=roi.right - 1, bottom=roi.bottom - 1)
    else:
        roi.roitype = ROI_TYPE.POLYGON
    return roi


def _bare(roi: ImagejRoi, **fields: Any) -> ImagejRoi:
    """A ROI with the same box and no vertices, which is how rectangles and composites start."""
    box = {side: getattr(roi, side) for side in ("left", "top", "right", "bottom")}
    return ImagejRoi(roitype=ROI_TYPE.RECT, **box | fields)


def _fits_16_bits(vertices: Vertices) -> bool:
    return bool((vertices == vertices.astype(np.int64).clip(0, 2**15 - 1)).all())


def _path(parts: Parts) -> np.ndarray:
    steps: list[np.ndarray] = []
    for ring in (ring for part in parts for ring in part):
        operations = np.full(len(ring), LINE_TO)
        operations[0] = MOVE_TO
        steps += [np.column_stack([operations, ring]).ravel(), np.array([CLOSE])]
    return np.concatenate(steps).astype(np.float32)
