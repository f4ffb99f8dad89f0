import numpy as np
import pytest

from wsipipe.metrics.instances import detection_scores, instance_scores


def row(digits):
    return np.array([[int(digit) for digit in digits]])


@pytest.mark.parametrize(
    ("truth", "prediction", "dice_obj", "aji", "aji_plus", "dq", "sq"),
    [
        ("011110", "011000", 2 / 3, 0.5, 0.5, 0, 0),
        ("0111102220", "0111002222", 6 / 7, 0.75, 0.75, 1, 0.75),
        ("011112222000330000", "011111111000000220", 8 / 15, 0.4, 0.25, 0, 0),
        ("7799", "3311", 1, 1, 1, 1, 1),
        ("1100", "0011", 0, 0, 0, 0, 0),
        ("0110", "0000", 0, 0, 0, 0, 0),
        ("0000", "0110", 0, 0, 0, 0, 0),
        ("0000", "0000", 1, 1, 1, 1, 1),
    ],
)
def test_vectors(truth, prediction, dice_obj, aji, aji_plus, dq, sq):
    expected = {"dice_obj": dice_obj, "aji": aji, "aji_plus": aji_plus, "dq": dq, "sq": sq}
    scores = instance_scores(row(truth), row(prediction))
    assert scores == pytest.approx(expected | {"pq": dq * sq})


def test_detection_pairs_as_many_points_as_it_can():
    truth, found = np.array([[0, 0], [4, 0]]), np.array([[1, 0], [-3, 0], [50, 50]])
    scores = detection_scores(truth, found, 3)
    assert scores == {"f1": 0.8, "count_error": 0.5, "count_bias": 0.5}
    assert detection_scores(truth, truth, 3)["f1"] == 1
    assert detection_scores(truth, np.empty((0, 2)), 3)["f1"] == 0


def test_many_clumps_score_as_one_of_them_does():
    truth, prediction = (
        np.array([list(row)], int) for row in ("011112222000330000", "011111111000000220")
    )
    offsets = 10 * np.arange(1200)[:, None]
    many = instance_scores(
        (truth + offsets) * (truth > 0), (prediction + offsets) * (prediction > 0)
    )
    assert many == pytest.approx(instance_scores(truth, prediction))
