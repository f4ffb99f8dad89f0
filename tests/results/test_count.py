import json
import shutil

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely import box
from typer.testing import CliRunner

from tests.results.cohort import (
    CENTRES,
    HERE,
    LARGE,
    SMALL,
    read_rows,
    run_on,
    scene,
    write_regions,
)
from tests.results.stored import lattice, store
from tests.slides.samples import write_tiff
from wsipipe.cli.app import app
from wsipipe.errors import UsageError
from wsipipe.jobs.count.job import count
from wsipipe.jobs.segment.cohort import segment
from wsipipe.results.study.hot_spot import densest_square
from wsipipe.slides.synthetic import draw_tissue


def count_in(out, tmp_path, *regions, **options):
    return count(out / "whole", regions=write_regions(tmp_path / "r.geojson", *regions), **options)


def test_slides_agree_with_counts_csv(out, tmp_path):
    ran = CliRunner().invoke(app, ["count", str(out), "-o", str(tmp_path / "table.csv")])
    assert ran.exit_code == 1
    rows = read_rows(tmp_path / "table.csv")
    for row, original in zip(rows, read_rows(out / "counts.csv"), strict=True):
        for column in ("slide", "status", "nuclei", "tissue_mm2", "median_area_um2", "arm"):
            assert row[column] == original[column]
    assert [row["nuclei"] for row in rows[:2]] == [str(len(CENTRES)), "0"]
    assert "damaged" in rows[2]["message"]


def test_regions_respect_holes_glass_and_parts_of_cells(out, tmp_path):
    ring = box(0, 0, 400, 400) - box(80, 80, 320, 320)
    wedge = shapely.Polygon([(403, 3), (905, 41), (611, 707)])
    areas = [ring, wedge, box(1200, 0, 1700, 400), box(1400, 0, 1500, 99), box(-90, -90, -5, -5)]
    rows, _ = count_in(out, tmp_path, *((f"r{at}", "", area) for at, area in enumerate(areas)))
    in_wedge = shapely.contains_xy(wedge, CENTRES).sum()
    assert [row["nuclei"] for row in rows] == [100 - 36, in_wedge, 20, 0, 0]
    expected_mm2 = [0.1024, wedge.area / 1e6, 0.032, 0, 0]
    assert [row["tissue_mm2"] for row in rows] == pytest.approx(expected_mm2, rel=1e-3)
    assert rows[0]["nuclei_per_mm2"] == 625
    assert rows[3]["nuclei_per_mm2"] is None
    assert "no analysed tissue" in rows[3]["message"]
    assert "off the slide" in rows[4]["message"]


def test_counting_the_roi_gives_the_slides_own_figures(tmp_path):
    roi = write_regions(tmp_path / "roi.json", ("roi", "", shapely.Point(150, 140).buffer(111)))
    folder = run_on(scene()[:203, :237], tmp_path, roi=roi)
    (whole,), (region,) = count(folder).rows, count(folder, regions=roi).rows
    assert region["nuclei"] == whole["nuclei"] > 0
    assert region["tissue_mm2"] == pytest.approx(whole["tissue_mm2"], abs=1e-6)


def test_a_nucleus_on_a_shared_border_counts_once(out, tmp_path):
    halves = box(0, 0, 100.5, 200), box(100.5, 0, 200, 200)
    rows, _ = count_in(out, tmp_path, *(("half", "", half) for half in halves))
    assert sum(row["nuclei"] for row in rows) == 25


def test_overlapping_regions_of_a_class_count_once(out, tmp_path):
    regions = [
        ("a", "=Tumour", box(0, 0, 400, 400)),
        ("b", "=Tumour", box(200, 0, 600, 400)),
        ("c", "Stroma", box(0, 400, 80, 800)),
    ]
    count(out / "whole", tmp_path / "t.csv", regions=write_regions(tmp_path / "r.json", *regions))
    assert [row["nuclei"] for row in read_rows(tmp_path / "t.csv")] == ["100", "100", "20"]
    classes = read_rows(tmp_path / "t-classes.csv")
    assert [(row["class"], row["nuclei"], row["tissue_mm2"]) for row in classes] == [
        ("'=Tumour", "150", "0.24"),
        ("Stroma", "20", "0.032"),
    ]


@pytest.mark.parametrize("label", ["Ignore*", "Exclusion", "Necrosis"])
def test_excluded_areas_are_subtracted(out, tmp_path, label):
    tumour, hole = ("t", "Tumor", box(0, 0, 400, 400)), ("h", label, box(80, 80, 320, 320))
    (row,), (total,) = count_in(out, tmp_path, tumour, hole, exclude=["necrosis"])
    assert row["nuclei"] == total["nuclei"] == 100 - 36
    assert row["tissue_mm2"] == row["region_mm2"] == 0.1024
    (rest,), _ = count_in(out, tmp_path, hole, exclude="necrosis")
    assert rest["nuclei"] == len(CENTRES) - 36


def test_a_misspelt_exclusion_is_pointed_out(out, tmp_path, caplog):
    regions = ("t", "Tumor", box(0, 0, 400, 400)), ("n", "Necrosis", box(0, 0, 80, 80))
    count_in(out, tmp_path, *regions, exclude=["necrosis", "Necrossis"])
    assert [message.split(":")[0] for message in caplog.messages] == ["--exclude Necrossis"]


def test_a_missing_core_is_left_out(real_data, tmp_path):
    case = real_data / "cases/missing-tma-core-counted"
    segment(case / "tma.tif", tmp_path, compute=HERE)
    (row,), (total,) = count(tmp_path, regions=case / "cores.geojson")
    assert row["region"] == "A-1"
    assert row["nuclei"] == total["nuclei"] == pytest.approx(29, abs=2)


def test_a_slides_message_is_on_each_of_its_regions(tmp_path):
    folder = store(tmp_path / "a", [5], [5])
    run = json.loads((folder / "run.json").read_text())
    run["summary"]["message"] = "90% of the tissue is out of focus."
    (folder / "run.json").write_text(json.dumps(run))
    regions = write_regions(tmp_path / "r.json", *[("r", "", box(0, 0, 9, 9))] * 2)
    rows, classes = count(folder, regions=regions)
    assert [row["message"] for row in rows + classes] == [run["summary"]["message"]] * 3


def test_the_stain_of_results_that_lack_it_is_read_off_the_slide(tmp_path):
    folder = store(tmp_path / "a", *lattice(0, 0, 256, 256), shape=(256, 256), stain=None)
    write_tiff(tmp_path / "a.tif", draw_tissue((256, 256), 1.0)[0], 1.0)
    (row,) = count(folder, dab_threshold=0.2).rows
    assert (row["positive"], "is H&E" in row["message"]) == (None, True)


def test_limits_and_dab(out):
    ((row,), _) = count(out / "whole", min_area_um2=50, dab_threshold=0.3, force_index=True)
    assert (row["nuclei"], row["excluded_nuclei"]) == (len(LARGE), len(SMALL))
    assert (row["positive"], row["positive_percent"]) == (len(LARGE) / 3, 33.33)
    assert count(out / "whole", max_area_um2=50).rows[0]["nuclei"] == len(SMALL)
    assert "no confidence" in count(out / "whole", min_confidence=0.5).rows[0]["message"]


def test_the_commands_limits_reach_the_table(out, tmp_path):
    limits = "--min-area", "50", "--max-area", "900", "--no-report"
    CliRunner().invoke(app, ["count", str(out / "whole"), "-o", str(tmp_path / "t.csv"), *limits])
    (row,) = read_rows(tmp_path / "t.csv")
    assert (int(row["nuclei"]), float(row["max_area_um2"])) == (len(LARGE), 900)


@pytest.mark.parametrize(
    "limits",
    [{"min_area_um2": 9, "max_area_um2": 5}, {"min_confidence": 50}, {"dab_threshold": -1}],
)
def test_senseless_limits_are_refused(out, limits):
    with pytest.raises(UsageError):
        count(out, **limits)


def test_the_hot_spot_takes_in_the_nest(out):
    (row,) = count(out / "whole").rows
    assert row["hotspot_nuclei"] == 25 * 25 + len(SMALL)
    assert row["hotspot_tissue_mm2"] == pytest.approx(1, abs=0.01)
    assert (abs(SMALL - (row["hotspot_x"], row["hotspot_y"])) < 500).all()


@given(st.integers(0, 999), st.integers(1, 60), st.floats(0.1, 5))
def test_no_slightly_smaller_square_holds_more(seed, points, extent):
    x, y = np.random.default_rng(seed).uniform(0, extent, (2, points))
    y.sort()
    (centre_x, centre_y), held = densest_square(x, y, 1)
    assert np.array_equal(held, (abs(x - centre_x) <= 0.5) & (abs(y - centre_y) <= 0.5))
    across, down = (((v >= v[:, None]) & (v < v[:, None] + 0.995)).astype(int) for v in (x, y))
    assert held.sum() >= (across @ down.T).max()


def test_a_folder_of_regions_is_paired_by_name(out, tmp_path):
    for name in ("WHOLE", "damaged", "broken", "stranger"):
        write_regions(tmp_path / f"{name}.geojson", ("all", "", box(0, 0, 400, 400)))
    whole, blank, damaged, broken = count(out, regions=tmp_path, compute=HERE).rows
    assert (whole["status"], whole["nuclei"]) == ("ok", 100)
    assert "no regions named blank" in blank["message"]
    assert damaged["status"] == "partial"
    assert damaged["lost_mm2"] > 0
    assert damaged["tissue_mm2"] + damaged["lost_mm2"] == pytest.approx(0.16)
    assert (broken["status"], broken["nuclei"]) == ("failed", None)
    (only,) = count(out, regions=tmp_path / "damaged.geojson").rows
    assert only == damaged


def test_a_failure_survives_a_copy_without_hidden_files(out, tmp_path):
    shutil.copytree(out, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    statuses = {row["slide"]: row["status"] for row in count(tmp_path / "copy").rows}
    assert statuses == {"whole": "ok", "blank": "ok", "damaged": "partial", "broken": "failed"}


def test_only_its_own_table_is_replaced(out, tmp_path):
    count(out, tmp_path / "table.csv")
    count(out / "whole", tmp_path / "table.csv")
    assert len(read_rows(tmp_path / "table.csv")) == 1
    with pytest.raises(UsageError, match="won't be replaced"):
        count(out, out / "counts.csv")


def test_a_table_of_release_0_1_is_replaced_unless_it_has_gained_a_column(out, tmp_path):
    headings = b"slide,median_area_um2,excluded_nuclei,lost_mm2,hotspot_nuclei,message"
    (tmp_path / "old.csv").write_bytes(headings + b"\r\n")
    (tmp_path / "edited.csv").write_bytes(headings + b",notes\r\n")
    count(out / "blank", tmp_path / "old.csv", report=False)
    with pytest.raises(UsageError, match="won't be replaced"):
        count(out / "blank", tmp_path / "edited.csv", report=False)
