"""Classes and the index, from stored results whose every nucleus is known."""

import numpy as np
import pytest

import wsipipe
from tests.results.cohort import CENTRES, HERE, LARGE, SMALL, dark_patches, scene
from tests.segment.test_columns import by_size
from tests.slides.samples import write_tiff
from wsipipe.metrics.classes import ClassedPoints, class_scores, tally_classes


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    write_tiff(folder / "a.tif", scene(), 1.0)
    model = wsipipe.FunctionModel(by_size, halo_px=32)
    wsipipe.segment(folder / "a.tif", folder / "out", model=model, compute=HERE)
    return folder / "out"


def scored(results, folder, classes):
    lines = (f"{x - 0.5},{y - 0.5},{c}\n" for (x, y), c in zip(CENTRES, classes, strict=True))
    (folder / "a.csv").write_text("x,y,class\n" + "".join(lines), "utf-8")
    return wsipipe.evaluate(folder, results, compute=HERE)


def test_class_scores_tell_a_missed_nucleus_from_a_mistyped_one():
    places = np.array([[0, 0], [20, 0], [40, 0], [60, 0], [80, 0]])
    truth = ClassedPoints(places[:4], np.array(["a", "a", "a", "b"]))
    found = ClassedPoints(places[1:] + 1, np.array(["a", "b", "b", "b"]))
    assert class_scores(tally_classes(truth, found, 3)) == pytest.approx(
        {"f1_a": 0.5, "found_a": 2 / 3, "right_a": 0.5}
        | {"f1_b": 0.5, "found_b": 1, "right_b": 1, "mean_f1": 0.5}
    )


def test_types_are_scored_from_stored_results(results, tmp_path):
    classes = scored(results, tmp_path, ["Größer"] * len(CENTRES))["classes"]
    assert classes["found_größer"] == 1
    assert classes["right_größer"] == pytest.approx(len(LARGE) / (len(LARGE) + len(SMALL)))


def test_the_index_is_scored_in_points(results, tmp_path):
    rows = CENTRES[:, 1]  # those above row 400 are brown
    scores = scored(results, tmp_path, np.where(rows < 200, "positive", "negative"))
    assert scores["mean"]["index_bias"] == pytest.approx(100 * np.mean((rows > 200) & (rows < 400)))
    assert scores["classes"]["right_positive"] == 1


def test_stored_masks_are_scored_against_true_ones(results, tmp_path):
    np.save(tmp_path / "a.npy", dark_patches(scene()))
    scores = wsipipe.evaluate(tmp_path, results, compute=HERE)
    assert (scores["mean"]["pq"], scores["classes"]) == (1, {})


def test_the_truth_is_placed_on_the_slide_of_stored_results(results, tmp_path):
    lines = (f"{x},{y}\n" for x, y in CENTRES)
    (tmp_path / "a.csv").write_text("Centroid X µm,Centroid Y µm\n" + "".join(lines), "utf-8")
    assert wsipipe.evaluate(tmp_path, results, compute=HERE)["mean"]["f1"] == 1
