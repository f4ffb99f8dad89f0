"""A short, seeded run of `fuzz.py`, and what longer runs have found."""

import io
import json
import struct
from itertools import islice

import numpy as np
import pytest
import tifffile
from roifile import ImagejRoi
from upath import UPath

from tests.annotations import fuzz
from tests.annotations.samples import SQUARE, asap, cvat, feature, freehand, ndpa, polygon
from wsipipe.annotations.files import parse_annotations
from wsipipe.annotations.formats import coco_rle
from wsipipe.annotations.shapes import Shape
from wsipipe.annotations.writing import encode_annotations
from wsipipe.errors import AnnotationError


def read(name, content):
    content = content if isinstance(content, bytes) else content.encode()
    return parse_annotations(content, UPath("/no/such/folder") / name)[0].placed(fuzz.FRAME)


@pytest.mark.parametrize("parser", fuzz.sound_files())
def test_a_damaged_file_gives_a_result_or_a_clear_error(parser):
    for trial in islice(fuzz.trials(parser, seed=0), 40):
        fuzz.use(*trial)


def test_three_runs_that_span_a_slide_are_read_without_drawing_it():
    side = 1_000_000
    parts = coco_rle.decode([side // 2, side * (side - 1), side // 2], (side, side))
    assert Shape(0, parts=parts).area.area == side * (side - 1)


def test_an_outline_millions_of_pixels_long_is_not_turned_into_runs():
    huge = read("a.xml", asap(("Polygon", [[0, 0], [3_999_999, 0], [0, 30]])))
    _, (result,) = encode_annotations([huge], UPath("a.json"), "coco-rle")
    assert "outline of over" in result.unfit[0]


def test_nanometres_that_are_beyond_any_slide_in_pixels_are_unreadable():
    (shape,) = read("a.ndpa", ndpa(("", freehand([[0, 0], [2**31, 0], [0, 900]])))).shapes
    assert "beyond any slide" in shape.unreadable


def test_a_mask_that_reaches_beyond_any_slide_is_unreadable():
    mask = '<mask left="3999999" top="7" width="3" height="2" rle="1, 3, 2"/>'
    assert "beyond any slide" in read("a.xml", cvat(mask)).shapes[0].unreadable


def test_control_characters_in_a_class_do_not_spoil_a_table():
    roi = ImagejRoi.frompoints(SQUARE, name="a\0b").tobytes()
    geojson = json.dumps(feature(polygon(SQUARE), classification="a\ud800b"))
    for source in read("a.roi", roi), read("a.json", geojson):
        table, _ = encode_annotations([source], UPath("a.csv"), "points")
        assert read("a.csv", table).shapes[0].label == "a b"


def test_a_class_that_starts_like_a_hidden_file_survives_a_roi_set():
    source = read("a.csv", "x,y,class\n1,2,._A\n")
    archive, _ = encode_annotations([source], UPath("a.zip"), "imagej")
    assert [shape.label for shape in read("a.zip", archive).shapes] == ["._A"]


def test_damaged_label_images_are_refused():
    tiff, npy = io.BytesIO(), io.BytesIO()
    tifffile.imwrite(tiff, np.ones((6, 6), np.uint8), compression="zlib", metadata=None)
    height_tag = struct.pack("<HHI", 257, 4, 1)
    taller = tiff.getvalue().replace(height_tag + b"\x06", height_tag + b"\x60")
    looped = bytearray(tiff.getvalue())  # its page names itself as the next one
    struct.pack_into("<I", looped, 10 + 12 * looped[8], 8)
    np.save(npy, np.ones((0, 6), np.uint8))
    tifffile.imwrite(long := io.BytesIO(), np.zeros((1, 4_000_001), np.uint8), compression="zlib")
    cases = [
        ("a.tif", long.getvalue(), "longer than any slide"),
        ("a.tif", bytes(looped), "several planes"),
        ("a.tif", taller, "strips or tiles are missing"),
        ("a.npy", npy.getvalue(), "has no pixels"),
        ("a.npy", npy.getvalue().replace(b"}", b"("), "can't be read"),
    ]
    for name, content, cause in cases:
        with pytest.raises(AnnotationError, match=cause):
            read(name, content)
