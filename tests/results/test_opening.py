import json
import shutil

import geopandas
import ngff_zarr
import numpy as np
import pytest
import shapely
import zarr
from ome_zarr_models.v05.image_label import ImageLabel

from tests.results.cohort import CENTRES, LARGE_RADIUS_PX, SHAPE
from wsipipe.errors import ResultError, UsageError
from wsipipe.jobs.count.job import count
from wsipipe.results.cohort import open_result


@pytest.mark.parametrize(("name", "nuclei"), [("whole", len(CENTRES)), ("blank", 0)])
def test_other_peoples_readers(out, name, nuclei):
    frame = geopandas.read_parquet(out / name / "nuclei.parquet")
    assert (len(frame), frame.crs) == (nuclei, None)
    assert frame.is_valid.all()
    ImageLabel.from_zarr(zarr.open_group(out / name / "labels.ome.zarr", mode="r"))
    finest = ngff_zarr.from_ngff_zarr(out / name / "labels.ome.zarr").images[0]
    assert finest.scale == {"y": 1, "x": 1}
    assert np.array_equal(np.unique(np.asarray(finest.data))[1:], frame["id"])


def test_table_and_lazy_labels(out):
    result = open_result(out / "whole")
    ids, x, y = result.arrays("id", "x", "y")
    assert sorted(zip(x, y, strict=True)) == sorted(map(tuple, CENTRES))
    assert result.labels(1).shape == (SHAPE[0] // 2, SHAPE[1] // 2)
    assert np.array_equal(result.labels().compute()[y.astype(int), x.astype(int)], ids)
    assert result.table(["id"], within=shapely.box(480, 480, 600, 560)).num_rows == 6
    assert result.table(within=shapely.box(1400, 0, 1500, 99)).schema == result.table().schema


def test_plot_draws_outlines_where_the_nuclei_are(out):
    result = open_result(out / "whole")
    rgb = np.asarray(result.plot(400, 480, 200, 120)).astype(int)
    assert rgb.shape == (120, 200, 3)
    green = np.argwhere(rgb[:40, :40, 1] > rgb[:40, :40, ::2].max(axis=2))
    assert green.mean(axis=0) == pytest.approx((20, 20), abs=0.2)
    assert np.hypot(*(green - 20).T) == pytest.approx(LARGE_RADIUS_PX, abs=1.5)
    assert len(green) > 20
    with pytest.raises(UsageError, match="no such region"):
        result.plot(5000, 0, 10, 10)
    with pytest.raises(ResultError, match="not the size"):
        result.plot(slide=out.parent / "blank.tif")


def test_older_files_do_not_stand_in_for_a_failed_run(out):
    with pytest.raises(ResultError, match="failed"):
        open_result(out / "broken")
    with pytest.raises(UsageError, match="holds 4 slides"):
        open_result(out)


def from_the_future(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))


@pytest.mark.parametrize(
    ("file", "spoil", "cause"),
    [
        ("run.json", lambda path: path.unlink(), "unfinished"),
        ("run.json", lambda path: path.write_text("{"), "damaged"),
        ("run.json", from_the_future, "later wsipipe"),
        ("nuclei.parquet", lambda path: path.write_bytes(path.read_bytes()[:999]), "damaged"),
        ("tissue.png", lambda path: path.write_bytes(b""), "damaged"),
    ],
)
def test_spoiled_results_get_a_row_with_the_cause(out, tmp_path, file, spoil, cause):
    spoil(shutil.copytree(out / "whole", tmp_path / "whole") / file)
    (row,) = count(tmp_path).rows
    assert row["status"] == "failed"
    assert cause in row["message"]
