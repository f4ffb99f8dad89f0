import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.points.clicked import tissue
from wsipipe.metrics.instances import instance_scores
from wsipipe.pseudolabels.averaging import averaged, averaged_label
from wsipipe.pseudolabels.gaussians import gaussian_targets
from wsipipe.pseudolabels.labels import make_labels
from wsipipe.pseudolabels.voronoi import Cells, voronoi_label

METHODS = ["ellipses", "paper"]


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 19)), min_size=1, max_size=8))
def test_each_pixel_belongs_to_a_nearest_click(clicks):
    points = np.array(clicks)
    cells = Cells.around(points + 0.5, (20, 30), 0.5)
    rows, columns = np.indices((20, 30))
    distances = np.hypot(columns - points[:, :1, None], rows - points[:, 1:, None])
    assert np.allclose(cells.distance_um, distances.min(axis=0) * 0.5)
    assert np.allclose(distances[cells.owner, rows, columns], distances.min(axis=0))


def test_voronoi_label_has_dots_and_a_line_two_pixels_wide():
    label = voronoi_label(Cells.around(np.array([[5.5, 10.5], [24.5, 10.5]]), (20, 30), 0.25))
    assert (label == 1).sum() == 2 * 13
    assert (label[:, 14:16] == 0).all()
    assert (label == 0).sum() == 2 * 20


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("mpp", [0.25, 0.5])
def test_cluster_label_agrees_with_the_drawn_nuclei(method, mpp):
    rgb, truth, points = tissue(round(80 / mpp), mpp)
    label = make_labels(rgb, points, mpp, method=method).cluster
    assert (truth[label == 1] > 0).mean() > 0.95
    assert (truth[label == 0] == 0).mean() > 0.99
    assert (label[truth > 0] == 1).mean() > {"ellipses": 0.8, "paper": 0.5}[method]
    assert (label == 0).mean() > 0.25


def test_outlines_follow_a_long_nucleus_past_a_close_neighbour():
    truth = np.zeros((120, 160), np.uint8)
    cv2.ellipse(truth, (80, 60), (40, 9), 20, 0, 360, 1, -1)
    cv2.circle(truth, (112, 40), 11, 2, -1)
    rgb = np.where(truth[..., None] > 0, (70, 40, 120), (230, 170, 200)).astype(np.uint8)
    found = make_labels(rgb, np.array([[80.5, 60.5], [112.5, 40.5]]), 0.25).instances
    assert instance_scores(truth, found)["pq"] > 0.8


def test_clicks_that_miss_the_middle_give_the_same_outlines():
    rgb, truth, points = tissue(320)
    found = make_labels(rgb, points + np.array([3, -2]), 0.25).instances
    assert instance_scores(truth, found)["pq"] > 0.82


@pytest.mark.parametrize("method", METHODS)
def test_a_models_probability_finds_what_colour_cannot(method):
    _, truth, points = tissue()
    grey = np.full((*truth.shape, 3), 200, np.uint8)
    probability = cv2.GaussianBlur((truth > 0).astype(np.float32), (0, 0), 1)
    plain, helped = (
        make_labels(grey, points, 0.25, method=method, probability=given).cluster == 1
        for given in (None, probability)
    )
    assert (helped != (truth > 0)).sum() < 0.8 * (plain != (truth > 0)).sum()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (64, 64)])
def test_a_blank_or_tiny_image_is_labelled(method, shape):
    labels = make_labels(np.zeros((*shape, 3), np.uint8), np.zeros((1, 2)), 0.25, method=method)
    assert labels.voronoi[0, 0] == 1
    assert labels.cluster.shape == shape


def test_gaussians_follow_the_nearest_click_and_end_at_their_radius():
    targets = gaussian_targets(np.array([[20.5, 20.5], [-1.5, 5.5]]), 40, [6, 9])
    assert targets[:, 20, 20].tolist() == [1, 1]
    assert targets[1, 20, 23] == pytest.approx(np.exp(-0.5))
    assert targets[0, 20, 26] == 0 < targets[1, 20, 26]
    assert targets[0, 5, 0] == pytest.approx(np.exp(-0.5))
    assert not gaussian_targets(np.zeros((0, 2)), 40, [6]).any()


@pytest.mark.parametrize(("updates", "changes"), [(6, False), (7, True)])
def test_the_published_six_updates_cannot_change_a_label(updates, changes):
    cluster, average = np.repeat(np.uint8([0, 2]), 200).reshape(20, 20), None
    for _ in range(updates):
        average = averaged(average, cluster, np.ones((20, 20), np.float32), 0.1)
    label = averaged_label(average, cluster, 0.25)
    assert (label[:10] == changes).all()
    assert (label[10:] == 2).all()
