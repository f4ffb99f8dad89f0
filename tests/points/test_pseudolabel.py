import json

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from typer.testing import CliRunner

from tests.annotations.samples import write_ndpi
from tests.points.clicked import tissue, write_pair, write_qupath
from wsipipe.annotations.files import read_annotations, write_annotations
from wsipipe.cli.app import app
from wsipipe.engine.compute import Compute
from wsipipe.jobs.pseudolabel.job import pseudolabel
from wsipipe.slides.slide import Slide
from wsipipe.training.points import patches as point_patches

RGB, TRUTH, POINTS = tissue()


def run(folder, **options):
    inputs = folder / "images", folder / "points", folder / "out"
    rows = pseudolabel(*inputs, **{"mpp": 0.25} | options, compute=Compute(workers=0))
    return {row["image"]: row for row in rows}


def read(folder, file):
    return cv2.imread(str(folder / "out" / file), cv2.IMREAD_UNCHANGED)


def test_the_command_writes_labels_rows_and_pictures(tmp_path):
    write_pair(tmp_path, "a", RGB, POINTS)
    images, points, out = (str(tmp_path / name) for name in ("images", "points", "out"))
    result = CliRunner().invoke(app, ["pseudolabel", images, points, "-o", out, "--mpp", "0.25"])
    assert result.exit_code == 0, result.output
    for kind in ("voronoi", "cluster"):
        label = read(tmp_path, f"{kind}/a.png")
        assert (label.shape, label.dtype, set(label.flat)) == (TRUTH.shape, np.uint8, {0, 1, 2})
    assert tifffile.imread(tmp_path / "out/instances/a.tif").max() == len(POINTS)
    assert "pictures/a.cluster.jpg" in (tmp_path / "out/report.html").read_text()
    assert read(tmp_path, "pictures/a.cluster.jpg").ndim == 3


@pytest.mark.parametrize("method", ["ellipses", "paper"])
def test_awkward_clicks_get_a_result_or_a_message(tmp_path, method):
    cases = {
        "none": POINTS[:0],
        "one": POINTS[:1],
        "two": POINTS[:2],
        "line": np.array([[20, 20], [60, 60], [100, 100]]),
        "plain": POINTS,
        "twice": np.vstack([POINTS, POINTS, POINTS + np.array([1, 0])]),
        "stray": np.vstack([POINTS, [[-4, 9], [256, 9]]]),
        "scaled": POINTS * 8,
    }
    for name, points in cases.items():
        write_pair(tmp_path, name, RGB, points)
    cv2.imwrite(str(tmp_path / "images/alone.png"), RGB)
    rows = run(tmp_path, method=method)
    assert {name for name, row in rows.items() if row["status"] != "ok"} == {"scaled", "alone"}
    assert "outside the image" in rows["scaled"]["message"]
    assert "no clicks" in rows["none"]["message"]
    assert (read(tmp_path, "cluster/none.png") == 2).all()
    for name in ("one", "two", "line"):
        assert (read(tmp_path, f"voronoi/{name}.png") == 1).sum() == 13 * len(cases[name])
    for name, note in (("twice", "repeated"), ("stray", "2 of")):
        assert note in rows[name]["message"]
        assert (read(tmp_path, f"cluster/{name}.png") == read(tmp_path, "cluster/plain.png")).all()


def test_a_second_run_does_only_what_changed(tmp_path):
    for name in ("kept", "deleted", "edited"):
        write_pair(tmp_path, name, RGB, POINTS)
    run(tmp_path)
    before = (tmp_path / "out/cluster/kept.png").stat().st_mtime_ns
    (tmp_path / "out/cluster/deleted.png").unlink()
    write_pair(tmp_path, "edited", RGB, POINTS[:3])
    assert run(tmp_path)["edited"]["points"] == 3
    assert (tmp_path / "out/cluster/kept.png").stat().st_mtime_ns == before
    assert (tmp_path / "out/cluster/deleted.png").exists()
    run(tmp_path, method="paper")
    assert not list((tmp_path / "out/instances").iterdir())


def test_one_coco_file_serves_several_images(tmp_path):
    for name in "ab":
        write_pair(tmp_path, name, RGB, POINTS)
    square = {"category_id": 1, "segmentation": [[10, 10, 30, 10, 30, 30, 10, 30]]}
    coco = {
        "images": [
            {"id": at, "file_name": f"{name}.png", "width": 256, "height": 256}
            for at, name in enumerate("ab")
        ],
        "annotations": [square | {"id": 1, "image_id": 1}],
        "categories": [{"id": 1, "name": "nucleus"}],
    }
    (tmp_path / "all.json").write_text(json.dumps(coco))
    rows = pseudolabel(tmp_path / "images", tmp_path / "all.json", tmp_path / "out", mpp=0.25)
    assert [row["points"] for row in rows] == [0, 1]


def test_only_clicked_regions_are_labelled(tmp_path):
    write_pair(tmp_path, "a", RGB, POINTS)
    (tmp_path / "points/a.csv").unlink()
    regions = shapely.box(0, 0, 120, 256), shapely.box(200, 0, 250, 50), shapely.box(0, 0, 256, 256)
    write_qupath(tmp_path / "points/a.geojson", POINTS[POINTS[:, 0] < 120], regions)
    assert "2 regions" in run(tmp_path)["a"]["message"]
    label = read(tmp_path, "cluster/a.png")
    assert (label[:, 120:] == 2).all()
    assert (label[:, :120] != 2).mean() > 0.8


def test_a_large_image_is_labelled_without_seams(tmp_path, monkeypatch):
    monkeypatch.setattr(point_patches, "_PATCH_PX", 100)
    write_pair(tmp_path, "a", RGB, POINTS)
    assert run(tmp_path)["a"]["patches"] > 4
    found = tifffile.imread(tmp_path / "out/instances/a.tif")
    assert (found == TRUTH)[TRUTH > 0].mean() > 0.95


def test_a_slide_is_cut_into_patches_at_its_own_scale(tmp_path):
    rgb, truth, points = tissue(256, 0.5)
    for kind in ("images", "points"):
        (tmp_path / kind).mkdir()
    tifffile.imwrite(
        tmp_path / "images/s.tif",
        (rgb if at in (0, 36 * 20 + 30) else None for at in range(36 * 36)),
        shape=(9216, 9216, 3),
        dtype=np.uint8,
        tile=(256, 256),
        resolution=(2e4, 2e4),
        resolutionunit="centimeter",
    )
    clicks = points + np.array([7680, 5120])
    write_qupath(tmp_path / "points/s.geojson", clicks, [shapely.box(7680, 5120, 7936, 5376)])
    assert run(tmp_path, mpp=None)["s"]["mpp"] == 0.5
    assert (read(tmp_path, "patches/s_x7680_y5120.png")[..., ::-1] == rgb).all()
    assert (truth[read(tmp_path, "cluster/s_x7680_y5120.png") == 1] > 0).mean() > 0.95
    write_qupath(tmp_path / "points/s.geojson", clicks, [])
    assert "Draw a region" in run(tmp_path)["s"]["message"]


def test_ndpa_pins_are_placed_on_their_slide_in_another_folder(tmp_path):
    write_pair(tmp_path, "drawn", RGB, np.array([[20, 10], [40, 30]]))
    (tmp_path / "images/drawn.png").unlink()
    write_ndpi(slide := tmp_path / "images/a.ndpi")
    clicks = read_annotations(table := tmp_path / "points/drawn.csv")
    table.unlink()
    described = Slide.open(slide).describe()
    write_annotations(clicks, tmp_path / "points/a.ndpi.ndpa", format="ndpa", slide=described)
    assert run(tmp_path, force_mpp=0.5)["a"]["status"] == "ok"
    assert read(tmp_path, "voronoi/a.png")[[10, 30], [20, 40]].tolist() == [1, 1]


def test_clicks_keep_their_classes_when_others_are_left_out(tmp_path):
    write_pair(tmp_path, "a", RGB, POINTS)
    rows = "9,9,False nucleus", "9,9,a", "-5,9,stray", "9,9,again", "50,50,b"
    (points := tmp_path / "points/a.csv").write_text("\n".join(["x,y,class", *rows]))
    files = point_patches.ClickedFiles("a", tmp_path / "images/a.png", points, 0.25, None)
    assert point_patches.Clicked.open(files).classes.tolist() == ["a", "b"]
