import base64
import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from typer.testing import CliRunner

from tests.llpc.cells import clicked, separation, smear, write_smear
from wsipipe.annotations.files import read_annotation_sets, read_annotations, write_annotations
from wsipipe.cli.app import app
from wsipipe.errors import UsageError
from wsipipe.jobs.correct import pictures, report
from wsipipe.jobs.correct import tasks as correct_tasks
from wsipipe.jobs.correct.job import correct_annotations


@pytest.fixture
def drawn(tmp_path):
    write_smear(tmp_path / "in", "a")
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def error(annotations, seed=1, offset=0):
    pairs = zip(annotations.outlines(), smear(seed)[1], strict=True)
    return np.mean([separation(o.vertices, true + 0.5 + offset)[0] for o, true in pairs])


def edit(path, **changes):
    document = json.loads(path.read_text()) | changes
    path.write_text(json.dumps(document))
    return document


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_only_the_points_of_polygons_change(drawn, out):
    shapes = json.loads((drawn / "a.json").read_text())["shapes"]
    shapes[0] |= {"label": "=cell", "group_id": 7, "flags": {"x": True}, "mine": [1]}
    shapes.insert(1, {"label": "box", "shape_type": "rectangle", "points": [[5, 5], [30, 20]]})
    shapes.append({"label": "stub", "points": [[5, 5], [9, 9]]})
    before = edit(drawn / "a.json", shapes=shapes, reviewer="me")

    assert CliRunner().invoke(app, ["correct", str(drawn), "-o", str(out)]).exit_code == 0
    after = json.loads((out / "a.json").read_text())
    assert json.loads((drawn / "a.json").read_text()) == before
    assert (out / after["imagePath"]).samefile(drawn / "a.png")
    assert after["reviewer"] == "me"
    for at, (old, new) in enumerate(zip(shapes, after["shapes"], strict=True)):
        assert old | {"points": 0} == new | {"points": 0}
        assert (old == new) == (at in (1, 9))

    rows = table(out / "corrections.csv")
    assert [row["shape"] for row in rows] == [str(at) for at in range(10)]
    assert [rows[at]["message"] for at in (0, 1, 9)] == ["", "not a polygon", "fewer than 3 points"]
    assert rows[0]["label"] == "'=cell"
    moved = separation(*(np.array(found[0]["points"]) for found in (shapes, after["shapes"])))
    assert float(rows[0]["mean_shift_px"]) == pytest.approx(moved[0], abs=0.01)
    edges = cv2.imread(str(out / "edges/a.png"), cv2.IMREAD_UNCHANGED)
    assert edges.shape == (256, 256)
    assert edges[5, 6:30].all()
    assert "pictures/a.jpg" in (out / "report.html").read_text()
    assert cv2.imread(str(out / "pictures/a.jpg")).std() > 10


@pytest.mark.parametrize(
    ("format", "suffix"),
    [
        *(("geojson", "geojson.gz"), ("asap", "xml"), ("aperio", "xml"), ("coco", "json")),
        *(("halo", "annotations"), ("imagej", "zip")),
    ],
)
def test_each_format_is_written_back_as_itself(drawn, out, tmp_path, format, suffix):
    source = tmp_path / f"other/a.{suffix}"
    write_annotations(read_annotations(drawn / "a.json"), source, format=format)
    correct_annotations(source, out, images=drawn)
    result = read_annotations(out / source.name)
    assert result.format == format
    assert error(result) < (0.45 if format == "halo" else 0.35)  # HALO holds whole pixels


def test_an_embedded_image_is_used(drawn, out):
    edit(drawn / "a.json", imageData=base64.b64encode((drawn / "a.png").read_bytes()).decode())
    (drawn / "a.png").unlink()
    correct_annotations(drawn, out)
    assert error(read_annotations(out / "a.json")) < 0.35


def test_a_coco_file_is_corrected_image_by_image(drawn, out):
    write_smear(drawn, "b", seed=2)
    sets = [read_annotations(drawn / f"{name}.json") for name in "ab"]
    sets.append(replace(sets[0], image_name="gone.png"))
    write_annotations(sets, drawn / "all.json", format="coco")
    (row,) = correct_annotations(drawn / "all.json", out)
    first, second, third = read_annotation_sets(out / "all.json")
    assert max(error(first), error(second, seed=2)) < 0.35 < error(third)
    assert row["status"] == "partial"
    assert "gone.png" in row["message"]
    assert sorted(path.name for path in (out / "edges/all").iterdir()) == ["a.png", "b.png"]


def test_a_hole_is_corrected_too(drawn, out):
    cell, nucleus = (clicked(ring, np.random.default_rng(0), 0.5) for ring in smear(1)[1][:2])
    (drawn / "a.geojson").write_text(shapely.to_geojson(shapely.Polygon(cell, [nucleus])))
    correct_annotations(drawn / "a.geojson", out)
    polygon = shapely.from_geojson((out / "a.geojson").read_text())
    assert polygon.is_valid
    assert separation(np.array(polygon.interiors[0].coords), smear(1)[1][1] + 0.5)[0] < 0.3


def test_a_slide_is_read_only_around_its_contours(drawn, out, monkeypatch):
    """Its lower part is damaged, so reading it whole would fail."""
    image = np.full((4096, 4096, 3), 235, np.uint8)
    image[1280:1536, 1280:1536] = smear(1)[0]
    tifffile.imwrite(drawn / "s.tif", image, tile=(256, 256), compression="zlib")
    with tifffile.TiffFile(drawn / "s.tif") as tiff:
        offsets = np.reshape(tiff.pages[0].dataoffsets, (16, 16))
    with (drawn / "s.tif").open("r+b") as file:
        for offset in offsets[10:].ravel():
            file.seek(offset)
            file.write(b"damaged")
    shapes = read_annotations(drawn / "a.json")
    shapes = shapes.with_outlines([outline.vertices + 1280 for outline in shapes.outlines()])
    write_annotations(shapes, drawn / "s.xml", format="asap")
    monkeypatch.setattr(correct_tasks, "LARGEST_MAP_PIXELS", 1000**2)
    assert correct_annotations(drawn / "s.xml", out)[0]["status"] == "ok"
    assert error(read_annotations(out / "s.xml"), offset=1280) < 0.35
    edges = tifffile.imread(out / "edges/s.tif")
    assert np.count_nonzero(edges) == np.count_nonzero(edges[1280:1536, 1280:1536]) > 500


def test_each_broken_file_gets_a_row_and_spoils_no_other(drawn, out):
    text = (drawn / "a.json").read_text()
    (drawn / "cut.json").write_text(text[:50])
    (drawn / "lost.json").write_text(text.replace("a.png", "lost.png"))
    (drawn / "resized.json").write_text(text.replace('": 256', '": 512'))
    (drawn / "empty.json").write_text('{"shapes": [], "imagePath": "a.png"}')
    assert CliRunner().invoke(app, ["correct", str(drawn), "-o", str(out)]).exit_code == 1
    rows = {row["file"]: row for row in table(out / "corrections.csv")}
    assert [rows[name]["status"] for name in ("a", "empty")] == ["ok", "ok"]
    for name, cause in ("cut", "not valid JSON"), ("lost", "is missing"), ("resized", "512 × 512"):
        assert rows[name]["status"] == "failed"
        assert cause in rows[name]["message"]


def test_work_is_done_again_only_when_something_changed(drawn, out):
    def rewrites(**settings):
        record = out / ".wsipipe/corrections/a.json"
        before = record.read_bytes() if record.exists() else None
        assert correct_annotations(drawn, out, **settings)[0]["status"] == "ok"
        return record.read_bytes() != before

    assert [rewrites(), rewrites()] == [True, False]
    cv2.imwrite(str(drawn / "a.png"), smear(2)[0])
    assert [rewrites(), rewrites()] == [True, False]
    (out / "edges/a.png").unlink()
    assert [rewrites(), rewrites(), rewrites(method="paper")] == [True, False, True]


def test_inputs_and_other_peoples_files_are_never_replaced(drawn, out, tmp_path):
    (tmp_path / "link").symlink_to(drawn)
    for folder in drawn, tmp_path / "link":
        with pytest.raises(UsageError, match="is an input"):
            correct_annotations(drawn, folder)
    out.mkdir()
    (out / "a.json").write_text("mine")
    assert correct_annotations(drawn, out)[0]["status"] == "failed"
    assert (out / "a.json").read_text() == "mine"


def test_images_in_the_place_of_edge_maps_are_never_replaced(drawn, out):
    (out / "edges").mkdir(parents=True)
    image = (drawn / "a.png").rename(out / "edges/a.png")
    content = image.read_bytes()
    assert correct_annotations(drawn, out, images=out / "edges")[0]["status"] == "failed"
    assert image.read_bytes() == content


def test_a_wrong_setting_is_named_before_any_work(drawn, out):
    with pytest.raises(UsageError, match=r"method.*'joint' or 'paper'"):
        correct_annotations(drawn, out, method="best")
    assert not out.exists()


def test_an_edited_result_is_kept_when_its_image_changes(drawn, out):
    correct_annotations(drawn, out)
    edited = edit(out / "a.json", reviewer="me")
    cv2.imwrite(str(drawn / "a.png"), smear(2)[0])
    (row,) = correct_annotations(drawn, out)
    assert row["status"] == "failed" and "has been changed" in row["message"]
    assert json.loads((out / "a.json").read_text()) == edited


def test_the_report_starts_with_the_file_and_shape_that_the_table_says_moved_most(
    drawn, out, monkeypatch
):
    monkeypatch.setattr(report, "_FILES_DRAWN", 1)
    titles = []
    monkeypatch.setattr(pictures, "draw_text", lambda _, text, x, y: titles.append(text))
    shapes = json.loads((drawn / "a.json").read_text())["shapes"]
    shapes[2]["points"][0][0] += 11
    (drawn / "z.json").write_text(json.dumps({"shapes": shapes, "imagePath": "a.png"}))
    _, last = correct_annotations(drawn, out)
    worst = max(table(out / "corrections.csv"), key=lambda row: float(row["max_shift_px"]))
    assert (worst["file"], worst["shape"], last["moved_most"]) == ("z", "2", 2)
    assert titles[0] == f"shape 2 moved {last['max_shift_px']:.1f} px"
    assert [path.name for path in (out / "pictures").iterdir()] == ["z.jpg"]
    page = (out / "report.html").read_text()
    assert page.index(">z<") < page.index(">a<") and "pictures/z.jpg" in page


def test_drawn_outlines_of_real_nuclei_stay_on_them(real_data, out):
    source = real_data / "annotations/aperio_xml/TCGA-HT-8564-01Z-00-DX1.xml"
    correct_annotations(source, out, images=real_data / "nuclei/monuseg/test/images")
    pairs = zip(*(read_annotations(p).shapes for p in (source, out / source.name)), strict=True)
    overlaps = np.array([(a.area & b.area).area / (a.area | b.area).area for a, b in pairs])
    assert overlaps[218] > 0.9  # it has a bright gap beside it
    assert overlaps.mean() > 0.92 and overlaps.min() > 0.7
