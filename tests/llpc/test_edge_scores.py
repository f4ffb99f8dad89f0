import cv2
import numpy as np
import pytest
import torch
from scipy.ndimage import distance_transform_edt

from wsipipe.jobs.edges import evaluate_edges
from wsipipe.metrics.edges import THRESHOLDS, edge_counts, edge_scores

LINE = np.zeros((20, 20), bool)
LINE[10] = True


def counts(probability, truth, tolerance_px=0):
    return edge_counts(torch.tensor(probability), torch.tensor(truth), tolerance_px)


@pytest.mark.parametrize("tolerance_px", [0, 1, 1.5, 2, 4.3])
def test_one_pass_equals_a_pass_for_each_threshold(tolerance_px):
    rng = np.random.default_rng(0)
    levels, truth = rng.integers(0, 256, (30, 40)), rng.random((30, 40)) < 0.03
    found = counts(np.float32(levels) / 255, truth, tolerance_px)
    for at in range(len(THRESHOLDS)):
        edges = levels * 100 >= (at + 1) * 255
        near_truth, near_edges = (
            distance_transform_edt(~m) <= tolerance_px for m in (truth, edges)
        )
        expected = edges, edges & near_truth, truth, truth & near_edges
        assert found[:, at].tolist() == [mask.sum() for mask in expected]


def test_a_perfect_map_scores_one_except_by_the_papers_ap():
    scores = edge_scores(counts(LINE * 1.0, LINE)[None])
    assert [scores[name] for name in ("ods", "ois", "ap", "ap_paper")] == [1, 1, 1, 0]


def test_blank_maps_score_zero():
    for probability, truth in (LINE * 0.0, LINE), (LINE * 1.0, LINE & False):
        scores = edge_scores(counts(probability, truth)[None])
        assert scores["ods"] == scores["ois"] == scores["ap"] == 0


def test_scores_worked_by_hand():
    """Each image has its line and a false one; no one threshold suits both."""
    false = np.roll(LINE, 5, axis=0)
    both = [counts(LINE * high + false * low, LINE) for high, low in ((0.9, 0.6), (0.4, 0.2))]
    scores = edge_scores(np.stack(both))
    assert scores["ois"] == 1
    assert scores["ods"] == pytest.approx(0.8)  # precision 2/3 at full recall
    assert scores["ap"] == pytest.approx(0.5 + 0.5 * (1 + 2 / 3) / 2, abs=0.005)


def test_folders_are_paired_by_name_and_faults_get_rows(tmp_path):
    maps = {
        "truth": {"a": LINE, "lone": LINE, "size": LINE},
        "found": {"a": np.roll(LINE, 2, axis=0), "size": LINE[1:]},
    }
    for folder, named in maps.items():
        (tmp_path / folder).mkdir()
        for name, edges in named.items():
            cv2.imwrite(str(tmp_path / folder / f"{name}.png"), edges * np.uint8(255))
    exact, near = (
        evaluate_edges(tmp_path / "truth", tmp_path / "found", tolerance_px=px) for px in (0, 2)
    )
    assert (exact["mean"]["ods"], near["mean"]["ods"]) == (0, 1)
    assert [row["status"] for row in near["images"]] == ["ok", "failed", "failed"]
    assert "20 × 19" in near["images"][2]["message"]
