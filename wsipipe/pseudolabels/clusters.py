"""The published cluster label: k-means on colour, distance to a click and model probability."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from wsipipe.geometry import Box
from wsipipe.pseudolabels.morphology import filled, grown, shrunk, without_specks
from wsipipe.pseudolabels.voronoi import BACKGROUND, IGNORED, NUCLEUS, Cells

_SAMPLE_PIXELS = 10_000
_STARTS = 10
_PIXELS_AT_ONCE = 2**15
_FAR_UM = 5
_FEATURE_RANGE = 20
_PROBE_UM = 0.75
_SPECK_UM2 = 1.875
_GROW_UM, _SHRINK_UM = 1.25, 1.75
_NEVER_BACKGROUND_UM = 2.5


class Clusters(NamedTuple):
    """Masks of the nucleus and background clusters. The third cluster is left unlabelled."""

    nucleus: np.ndarray
    background: np.ndarray


def _k_means(planes: list[np.ndarray], scales: list[float], known: np.ndarray) -> np.ndarray:
    """Each pixel's cluster, 0 to 2, by its value in each plane times that plane's scale.

    For speed, the means are fitted to a sample, and pixels are assigned in runs that fit the cache.
    """
    flat, factors = [plane.ravel() for plane in planes], np.array(scales, np.float32)
    drawn = np.random.default_rng(0).choice(np.flatnonzero(known), _SAMPLE_PIXELS)
    sample = np.stack([plane[drawn] for plane in flat], axis=1, dtype=np.float32) * factors
    cv2.setRNGSeed(0)
    stop = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 50, 0.02)
    means = cv2.kmeans(sample, 3, np.empty(0), stop, _STARTS, cv2.KMEANS_PP_CENTERS)[2]
    weights, offsets = means * factors, (means**2).sum(axis=1, keepdims=True) / 2
    cluster = np.empty(known.size, np.uint8)
    for start in range(0, known.size, _PIXELS_AT_ONCE):
        run = slice(start, start + _PIXELS_AT_ONCE)
        values = np.array([plane[run] for plane in flat], np.float32)
        first, second, third = weights @ values - offsets
        is_third = (third > first) & (third > second)
        cluster[run] = np.maximum(second > first, is_third * np.uint8(2))
    return cluster.reshape(known.shape)


def cluster_pixels(
    rgb: np.ndarray, cells: Cells, mpp: float, known: np.ndarray, probability: np.ndarray | None
) -> Clusters:
    """The cluster that holds most clicks is the nuclei.

    Of the other two, the one with fewer pixels next to nuclei is the background.
    """
    planes = [*cv2.split(rgb), np.minimum(cells.distance_um, _FAR_UM)]
    scales = [0.1, 0.1, 0.1, _FEATURE_RANGE / _FAR_UM]
    if probability is not None:
        planes.append(probability)
        scales.append(_FEATURE_RANGE / max(float(probability[known].mean()), 1e-6))
    cluster = _k_means(planes, scales, known)
    cluster[~known] = 3
    chosen = np.bincount(cluster[cells.distance_um == 0], minlength=3)[:3].argmax()
    nucleus = filled(cluster == chosen)
    bordering = np.bincount(cluster[grown(nucleus, _PROBE_UM / mpp)], minlength=3)
    other = min((index for index in range(3) if index != chosen), key=bordering.__getitem__)
    return Clusters(nucleus, cluster == other)


def published_label(clusters: Clusters, cells: Cells, mpp: float) -> np.ndarray:
    """The paper's cluster label.

    In each Voronoi cell, the nucleus pixels are dilated, filled, and eroded by a little more, which
    parts touching nuclei.
    """
    nucleus = without_specks(clusters.nucleus, _SPECK_UM2 / mpp**2, connectivity=8)
    owners, frame = (cells.owner + 1) * nucleus, Box(0, 0, *nucleus.shape)
    label = np.full(nucleus.shape, IGNORED, np.uint8)
    label[clusters.background & (cells.distance_um > _NEVER_BACKGROUND_UM)] = BACKGROUND
    for owner, found in enumerate(ndimage.find_objects(owners), 1):
        if found:
            box = Box(found[0].start, found[1].start, found[0].stop, found[1].stop)
            near = box.grown(round(_GROW_UM / mpp) + 1).clipped(frame).slices
            closed = filled(grown(owners[near] == owner, _GROW_UM / mpp))
            label[near][shrunk(closed, _SHRINK_UM / mpp)] = NUCLEUS
    return label
