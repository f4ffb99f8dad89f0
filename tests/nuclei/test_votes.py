import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import ellipse

from wsipipe.geometry import Box
from wsipipe.metrics.instances import instance_scores
from wsipipe.nuclei.votes import MAP_SCALES, instances_from_votes
from wsipipe.training.masks.targets import from_masks


def ideal_maps(fine_labels):
    targets = from_masks(fine_labels, 0.5)
    logits = (targets.foreground - 0.5) * 4, (targets.centre - 0.5) * 8
    return np.concatenate([np.stack(logits), targets.offsets])


def labels_of(maps, upscale=2, doubt=0):
    _, height, width = maps.shape
    maps = np.rint(maps * MAP_SCALES[:, None, None]).clip(-128, 127).astype(np.int8)
    found = instances_from_votes(maps, foreground=0.5, min_area_px=4, upscale=upscale, doubt=doubt)
    return found.masks.to_labels(Box(0, 0, height * upscale, width * upscale))


@pytest.fixture
def touching():
    labels = np.zeros((96, 128), np.int32)
    shapes = [(30, 30, 14, 14), (30, 54, 12, 12), (52, 42, 10, 20), (80, 80, 5, 40), (2, 120, 9, 9)]
    for label, shape in enumerate(shapes, 1):
        labels[ellipse(*shape, shape=labels.shape)] = label
    return labels


@pytest.mark.parametrize("upscale", [1, 2])
def test_training_targets_give_back_touching_nuclei(touching, upscale):
    labels = labels_of(ideal_maps(touching), upscale).repeat(2 // upscale, 0)
    scores = instance_scores(touching, labels.repeat(2 // upscale, 1))
    assert scores["dq"] == 1
    assert scores["sq"] > (0.93 if upscale == 2 else 0.85)


def test_a_hole_is_filled(touching):
    maps = ideal_maps(touching)
    whole = labels_of(maps)
    maps[0, 11:13, 11:13] = -5
    assert np.array_equal(labels_of(maps), whole)


def test_doubt_trims_only_the_pixels_whose_steps_miss_the_middle(touching):
    maps = ideal_maps(touching)
    whole = labels_of(maps)
    assert np.array_equal(labels_of(maps, doubt=1), whole)
    maps[2, 8:11, :20] *= 1.7  # the top of the first nucleus now steps past its centre
    assert np.array_equal(labels_of(maps), whole)
    rows = np.nonzero(labels_of(maps, doubt=1) != whole)[0]
    assert len(rows) > 30 and rows.max() < 24


def test_noise_gives_nuclei_of_one_piece_each():
    noise = np.random.default_rng(0).normal(size=(4, 64, 64)).astype(np.float32)
    labels = labels_of(ndimage.gaussian_filter(noise, (0, 1, 1)) * 3)
    assert labels.max() > 10
    assert all(ndimage.label(labels == label)[1] == 1 for label in range(1, labels.max() + 1))


def test_background_gives_nothing():
    assert not labels_of(np.full((4, 8, 8), -9, np.float32)).any()
