"""Whole nuclei from clicks: the ellipse around each click that best follows the image.

A click marks a nucleus's middle, so an edge seen on one side tells where the other side lies.
That completes pale, hollow and touching nuclei, and sets no limit on their length.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import csr_array

from wsipipe.geometry import Box
from wsipipe.pseudolabels.voronoi import Cells

_RAYS, _STEP_UM, _REACH_UM = 48, 0.25, 14
_ANGLES = np.arange(_RAYS) * 2 * np.pi / _RAYS
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_RADII_UM = np.arange(_STEP_UM / 2, _REACH_UM, _STEP_UM, dtype=np.float32)
_SUM_OUTWARDS = np.triu(np.ones((len(_RADII_UM),) * 2, np.float32))
"""Multiplying by it is a `cumsum` along the rays, and several times quicker."""
_MINOR_RADII_UM = 0.9 * 1.12 ** np.arange(19)
_TURNS_BY_ASPECT = {1: 1, 1.2: 8, 1.45: 12, 1.75: 12, 2.1: 16, 2.6: 24, 3.3: 24, 4.2: 24, 5.5: 24}
_CLICKS_AT_ONCE = 256

_BLUR_UM = 0.3
_CORE_UM, _SURROUND_UM = 1.5, (6, 10)
_FULL_EDGE_PER_UM = 0.5
_NUCLEUS_LEVEL = 0.4
_FILL_WEIGHT, _TRESPASS_WEIGHT = 0.25, 0.5
_TEMPERATURE = 0.03
_RIM_UM = 0.2
"""A nucleus ends a little beyond the steepest fall of its stain."""
_EDGE_SEARCH_UM, _LEAST_SHIFT_UM = 0.7, 0.4
_PAINTED_REACH = 1.5


class FittedNuclei(NamedTuple):
    """For each pixel, the index of the nearest fitted nucleus and how far out in it the pixel is.

    `reach` is 0 at that nucleus's middle, 1 on its outline, and more outside it.
    """

    owner: np.ndarray
    reach: np.ndarray

    def instances(self) -> np.ndarray:
        """Each click's index plus one, inside its outline."""
        return (self.owner + 1) * (self.reach <= 1)


class _Candidates(NamedTuple):
    """The ellipses that are tried around each click, of all sizes, aspects and turns."""

    radii_um: np.ndarray
    """(ellipses, rays): how far along each ray the outline lies."""
    mean_on_outline: csr_array
    """Times (rays × steps, clicks) samples, it gives their mean on each ellipse's outline."""
    round_radius_um: np.ndarray
    """(ellipses, 1): the radius of a circle of the same area."""


@cache
def _candidates() -> _Candidates:
    shapes = [
        (minor * aspect, minor, np.pi * turn / turns)
        for minor in _MINOR_RADII_UM
        for aspect, turns in _TURNS_BY_ASPECT.items()
        for turn in range(turns)
        if minor * aspect < _REACH_UM - 2 * _STEP_UM
    ]
    major, minor, turn = np.array(shapes).T[..., None]
    radii = major * minor / np.hypot(minor * np.cos(_ANGLES - turn), major * np.sin(_ANGLES - turn))
    samples = (radii / _STEP_UM).astype(int) + np.arange(_RAYS) * len(_RADII_UM)
    weights = np.full(samples.size, 1 / _RAYS, np.float32)
    mean = csr_array(
        (weights, samples.ravel(), np.arange(len(shapes) + 1) * _RAYS),
        shape=(len(shapes), _RAYS * len(_RADII_UM)),
    )
    return _Candidates(radii.astype(np.float32), mean, np.sqrt(major * minor).astype(np.float32))


def nuclear_stain(rgb: np.ndarray, cells: Cells, mpp: float, known: np.ndarray) -> np.ndarray:
    """A float32 image that averages 1 at the clicks and 0 in their surroundings.

    It is the linear discriminant of the two sets of colours, so it suits any stain.
    """
    colours = cv2.GaussianBlur(rgb.astype(np.float32), (0, 0), _BLUR_UM / mpp)
    distance_um, (near_um, far_um) = cells.distance_um, _SURROUND_UM
    around = ((distance_um > near_um) | cells.edges()) & (distance_um < far_um) & known
    inside, outside = colours[(distance_um < _CORE_UM) & known], colours[::2, ::2][around[::2, ::2]]
    if min(len(inside), len(outside)) < 2:
        return np.zeros(known.shape, np.float32)
    spread, base = np.cov(inside.T) + np.cov(outside.T), outside.mean(axis=0, dtype=float)
    contrast = inside.mean(axis=0, dtype=float) - base
    mix = np.linalg.solve(spread + np.eye(3) * (0.01 * np.trace(spread) + 1e-3), contrast)
    mix /= max(mix @ contrast, 1e-3)
    return cv2.transform(colours, np.append(mix, -base @ mix)[None])


def _along_rays(plane: np.ndarray, points_px: np.ndarray, mpp: float, blend: int) -> np.ndarray:
    """(clicks, rays, steps) samples of a float32 plane."""
    x, y = (
        (centre[:, None] - 0.5 + np.outer(direction, _RADII_UM / mpp).ravel()).astype(np.float32)
        for centre, direction in zip(points_px.T, _DIRECTIONS, strict=True)
    )
    samples = cv2.remap(plane, x, y, blend, borderMode=cv2.BORDER_REPLICATE)
    return samples.reshape(len(points_px), _RAYS, -1)


def _edge_and_fill(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How steeply the evidence falls outwards, and how much it says nucleus; both -1 to 1."""
    edge = np.tanh(np.gradient(samples, axis=2) / (-_STEP_UM * _FULL_EDGE_PER_UM))
    return edge, np.clip(3 * (samples - _NUCLEUS_LEVEL), -1, 1)


def _softmax(score: np.ndarray, axis: int) -> np.ndarray:
    # The floor avoids denormal numbers, which are slow.
    weights = np.exp((score - score.max(axis, keepdims=True)).clip(-30))
    return weights / weights.sum(axis, keepdims=True)


def _best_radii_um(edge: np.ndarray, fill: np.ndarray, trespass: np.ndarray) -> np.ndarray:
    """A good ellipse lies on an edge, is full of nucleus and keeps out of other clicks' cells."""
    radii_um, mean_on_outline, size_um = _candidates()

    def on_outline(samples: np.ndarray) -> np.ndarray:
        return mean_on_outline @ samples.reshape(len(samples), -1).T

    def mean_inside(samples: np.ndarray) -> np.ndarray:
        return on_outline((samples * (2 * _STEP_UM * _RADII_UM)) @ _SUM_OUTWARDS) / size_um**2

    score = on_outline(edge) - _TRESPASS_WEIGHT * mean_inside(trespass)
    score += _FILL_WEIGHT * size_um * mean_inside(np.minimum(fill, ~trespass))
    # The mean of all good ellipses is steadier than the best one.
    return _softmax(score / _TEMPERATURE, axis=0).T @ radii_um + _RIM_UM


def _shift_um(edge: np.ndarray, fill: np.ndarray, radii_um: np.ndarray) -> np.ndarray:
    """(clicks, 2) steps from each click to its nucleus's middle.

    Around an off-centre click, the edges lie beyond the ellipse on one side and within it on the
    other.
    """
    nearness = -(((_RADII_UM - radii_um[..., None]) / _EDGE_SEARCH_UM) ** 2) / 2
    edges_um = _softmax(3 * edge + _STEP_UM * fill @ _SUM_OUTWARDS + nearness, axis=2) @ _RADII_UM
    return 2 * (edges_um - radii_um) @ _DIRECTIONS.T / _RAYS


def _painted(points_px: np.ndarray, radii_px: np.ndarray, shape: tuple[int, ...]) -> FittedNuclei:
    owners, reach = np.zeros(shape, np.int32), np.full(shape, np.inf, np.float32)
    closed = np.append(_ANGLES, 2 * np.pi)
    for owner, ((x, y), radii) in enumerate(zip(points_px, radii_px, strict=True)):
        box = Box(int(y), int(x), int(y) + 1, int(x) + 1).grown(int(radii.max() * _PAINTED_REACH))
        box = box.clipped(Box(0, 0, *shape))
        down = np.arange(box.top, box.bottom, dtype=np.float32)[:, None] + np.float32(0.5 - y)
        across = np.arange(box.left, box.right, dtype=np.float32) + np.float32(0.5 - x)
        radius = np.interp(np.arctan2(-down, -across) + np.pi, closed, np.append(radii, radii[0]))
        own = np.sqrt(down**2 + across**2) / radius
        owners[box.slices][own < reach[box.slices]] = owner
        np.minimum(reach[box.slices], own, out=reach[box.slices])
    return FittedNuclei(owners, reach)


def fit_outlines(
    evidence: np.ndarray, points_px: np.ndarray, cells: Cells, mpp: float
) -> FittedNuclei:
    """An outline for each (x, y) click. `evidence` is float32: 1 in nuclei and 0 around them."""
    owners, centres_px = cells.owner.astype(np.float32), points_px.astype(float)
    radii_um, shifts_um = np.empty((len(points_px), _RAYS), np.float32), np.empty_like(centres_px)

    def fit(clicks: np.ndarray) -> None:
        for first in range(0, len(clicks), _CLICKS_AT_ONCE):
            some = clicks[first : first + _CLICKS_AT_ONCE]
            cell = _along_rays(owners, centres_px[some], mpp, cv2.INTER_NEAREST)
            signs = _edge_and_fill(_along_rays(evidence, centres_px[some], mpp, cv2.INTER_LINEAR))
            radii_um[some] = _best_radii_um(*signs, cell != some[:, None, None])
            shifts_um[some] = _shift_um(*signs, radii_um[some])

    fit(np.arange(len(points_px)))
    missed = np.flatnonzero(np.hypot(*shifts_um.T) > _LEAST_SHIFT_UM)
    centres_px[missed] += shifts_um[missed] / mpp
    fit(missed)
    return _painted(centres_px, radii_um / mpp, evidence.shape)
