import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tests.annotations.samples import HOLE, SQUARE, drawn, feature, labelme, polygon, save
from wsipipe.annotations import raster
from wsipipe.annotations.areas import without_holes
from wsipipe.annotations.files import read_annotations
from wsipipe.annotations.formats import coco_rle, label_image
from wsipipe.annotations.raster import paint, trace
from wsipipe.annotations.shapes import Shape
from wsipipe.errors import AnnotationError

SIDES = array_shapes(min_dims=2, max_dims=2, min_side=1, max_side=12)
FAR = [[40, 0], [48, 0], [48, 8], [40, 8]]


def noise(seed, shape, values):
    return np.random.default_rng(seed).integers(values, size=shape)


@given(st.integers(0, 999), SIDES)
def test_a_label_image_traced_and_painted_is_itself(seed, shape):
    labels = noise(seed, shape, 3)
    (read,) = label_image.read(labels)
    values = np.array([0, *(int(found.name) for found in read.shapes)])
    assert np.array_equal(values[read.to_labels()], labels)


@pytest.mark.parametrize("seed", range(4))
def test_a_mask_traced_in_halves_has_the_same_area(seed, monkeypatch):
    mask = noise(seed, (13, 9), 2 + seed) > 0
    whole = Shape(0, parts=trace(mask, 5, 7)).area
    monkeypatch.setattr(raster, "_LARGEST_TRACED_PIXELS", 20)
    halved = Shape(0, parts=trace(mask, 5, 7)).area
    assert halved.equals(whole) and halved.area == mask.sum()


@given(arrays(bool, SIDES))
def test_run_lengths_hold_any_mask(mask):
    counts = coco_rle.encode(Shape(0, parts=trace(mask, 0, 0)).area, mask.shape)
    back = Shape(0, parts=coco_rle.decode(counts, mask.shape))
    assert np.array_equal(paint([back.area], mask.shape), mask)


def test_run_lengths_are_those_of_the_coco_api():
    box = shapely.box(10, 5, 13, 35)
    assert coco_rle.encode(box, (40, 50)) == "e<n0:000S^1"
    plain = Shape(0, parts=coco_rle.decode([405, 30, 10, 30, 10, 30, 1485], (40, 50)))
    assert plain.area.equals(box)


@given(st.integers(0, 999))
def test_painting_takes_the_pixels_whose_centres_are_inside(seed):
    area = Shape(0, parts=((np.random.default_rng(seed).uniform(-5, 25, (7, 2)),),)).area
    rows, columns = np.indices((18, 20)) + 0.5
    assert np.array_equal(paint([area], (18, 20)), shapely.contains_xy(area, columns, rows))


@given(st.integers(0, 999))
def test_pieces_without_holes_cover_the_same_ground(seed):
    area = Shape(0, parts=trace(noise(seed, (9, 9), 5) > 0, 0, 0)).area
    pieces = without_holes(area)
    assert not any(piece.interiors for piece in pieces)
    assert shapely.union_all(pieces).equals(area)


def test_clicks_inside_drawn_regions_are_the_only_points(tmp_path):
    clicks = feature({"type": "MultiPoint", "coordinates": [[12, 12], [25, 14]]})
    document = [feature(polygon(SQUARE), name="counted"), feature(polygon(FAR)), clicks]
    read = read_annotations(save(tmp_path / "a.geojson", document))
    assert read.points().tolist() == [[12, 12], [25, 14]]
    assert [region.name for region in read.regions()] == ["counted", "region 1"]


def test_detections_are_the_objects_and_a_cell_gives_its_nucleus(tmp_path):
    cell = feature(polygon(SQUARE), objectType="cell") | {"nucleusGeometry": polygon(HOLE)}
    read = read_annotations(save(tmp_path / "a.geojson", [feature(polygon(FAR)), cell]))
    assert read.points().tolist() == [[17.5, 17.5]]
    assert np.count_nonzero(read.to_labels((40, 50))) == 25
    assert [region.area.area for region in read.regions()] == [64]


def test_an_outline_gives_a_point_inside_it(tmp_path):
    ring = polygon(SQUARE, [[12, 12], [28, 12], [28, 28], [12, 28]])
    read = read_annotations(save(tmp_path / "a.geojson", ring))
    assert read.shapes[0].area.contains(shapely.Point(read.points()[0]))


def test_groups_are_one_object_and_no_object_is_wholly_covered(tmp_path):
    document = labelme(drawn(HOLE), drawn(SQUARE, group_id=4), drawn(FAR, group_id=4))
    labels = read_annotations(save(tmp_path / "a.json", document)).to_labels()
    assert np.bincount(labels.ravel())[1:].tolist() == [25, 375 + 64]


def test_an_unreadable_shape_stops_what_would_miscount(tmp_path):
    read = read_annotations(save(tmp_path / "a.json", labelme(drawn(SQUARE), drawn([[1, None]]))))
    for use in (read.points, read.regions, read.to_labels):
        with pytest.raises(AnnotationError, match=r"a\.json: shape 1"):
            use()


@pytest.mark.parametrize("label", ["Ignore*", "Exclusion", "Fold*", "ignore*: pen", "Necrosis"])
def test_excluded_ground_is_cut_out_of_regions_but_for_islands(tmp_path, label):
    island = [[16, 16], [18, 16], [18, 18], [16, 18]]
    classes = {"Region*": SQUARE, label: HOLE, "Tumor": island}
    document = [feature(polygon(ring), classification=name) for name, ring in classes.items()]
    read = read_annotations(save(tmp_path / "a.geojson", document))
    regions = read.regions(exclude=["necrosis"])
    assert [(label, area.area) for _, label, area in regions] == [("Region*", 375), ("Tumor", 4)]
    assert read.excluded(exclude=["necrosis"]).area == 21


def test_a_missing_core_is_listed_but_is_no_region_nor_is_what_was_drawn_in_it(tmp_path):
    document = [
        feature(polygon(FAR), objectType="tmaCore", name="A-1", isMissing=False),
        feature(polygon(SQUARE), objectType="tmaCore", name="A-2", isMissing=True),
        feature(polygon(HOLE), classification="Tumor"),
    ]
    read = read_annotations(save(tmp_path / "a.geojson", document))
    assert [(core.name, core.is_missing) for core in read.cores()] == [
        ("A-1", False),
        ("A-2", True),
    ]
    assert [region.name for region in read.regions()] == ["A-1"]
    assert read.excluded().area == 400
