"""The default correction, which chooses all of a contour's offsets together.

The image is sampled on a ribbon along the contour's normals. Offsets form a Markov chain round
the contour: each prefers an edge of the contour's own polarity, nearness to the drawn line, and
its neighbours' offsets. A coarse pass finds the edge and, from it, how carefully this outline was
drawn. A fine pass then trusts the drawing that much, so good outlines stay where they are.

Contours are complex numbers here. The constants were chosen on the even-numbered images of
benchmarks/correction.py and on generated cells.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from wsipipe.geometry import Box
from wsipipe.llpc.contours import as_complex, as_points, at_shares, edge_lengths
from wsipipe.llpc.windows import Pixels, windows

_SPACING_PX = 2
_FEWEST_SAMPLES = 16
_CLOSE_CLICKS_PX = 16
"""Shorter edges get more than their share of samples, since they hold the detail."""
_GUIDE_SMOOTHING = 3.5
_EVIDENCE_WEIGHT = 1.2
_OPPOSITE_WEIGHT = 0.25
"""Of an edge of the other polarity, as where a cell touches a darker one."""
_NEAR_SPREAD_PX = 3
_FAR_GAIN = 0.55
"""The evidence per sample that a distant edge must add before the whole outline goes there."""
_FINE_REACH_PX = 5
_SPREAD_PER_ERROR = 2.6
_SMOOTHING_PER_ERROR = 2.7
_LEAST_NOISE = 0.3
_VISIBLE = 2.0
"""An outline whose edge is weaker than this many times the noise is left alone."""
_RUN_IN = 16
"""Samples after which the chain has forgotten where on the ring it began."""


class _Pass(NamedTuple):
    step_px: float
    blur_px: float
    bend_px: float
    """The usual change of offset from one sample to the next."""
    floor: float
    """The slope, in units of the noise, above which evidence grows only by its logarithm."""


_COARSE = _Pass(step_px=1, blur_px=0.7, bend_px=0.8, floor=1)
_FINE = _Pass(step_px=0.5, blur_px=0.5, bend_px=0.7, floor=4)


@cache
def _offsets(reach_px: int, step_px: float) -> np.ndarray:
    return np.arange(-reach_px, reach_px + step_px / 2, step_px, dtype=np.float32)


@cache
def _transitions(count: int, spread: float) -> np.ndarray:
    steps = np.subtract.outer(np.arange(count), np.arange(count))
    return (np.exp(-0.5 * np.minimum((steps / spread) ** 2, 60))).astype(np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _marginals(likelihood: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Forward-backward round a ring: each sample's unnormalised belief in each offset."""
    samples, states = likelihood.shape
    belief = likelihood.copy()
    message, passed = np.empty(states, np.float32), np.empty(states, np.float32)
    for direction in (1, -1):
        message[:] = 1
        for step in range(-_RUN_IN, samples):
            sample, total = (direction * step) % samples, np.float32(0)
            for state in range(states):
                if step >= 0:
                    belief[sample, state] *= message[state]
                passed[state] = message[state] * likelihood[sample, state]
                total += passed[state]
            for state in range(states):
                passed[state] = passed[state] / total + np.float32(1e-7)
            for state in range(states):
                total = np.float32(0)
                for source in range(states):
                    total += transitions[state, source] * passed[source]
                message[state] = total
    return belief


def _low_pass(curve: np.ndarray, samples: float) -> np.ndarray:
    """Drop wiggles shorter than about 6 × `samples`. Unlike a blur, it doesn't shrink a circle."""
    cycles = np.arange(len(curve))
    frequency = np.minimum(cycles, len(curve) - cycles) * min(samples / len(curve), 1 / 13)
    return np.fft.ifft(np.fft.fft(curve) / (1 + (2 * np.pi * frequency) ** 4))


class _Ribbon:
    """The image's slope, per channel, at `offsets` along the normals of `guide`."""

    def __init__(self, guide: np.ndarray, pixels: Pixels, reach_px: int, kind: _Pass) -> None:
        padded = np.concatenate([guide[-1:], guide, guide[:1]])
        tangents = padded[2:] - padded[:-2]
        self.guide, self.normals = guide, -1j * tangents / (np.abs(tangents) + 1e-9)
        self.kind, self.offsets = kind, _offsets(reach_px, kind.step_px)
        self.colours = np.zeros((len(guide), len(self.offsets), 3), np.float32)
        for run, box in windows(as_points(guide), reach_px + 1, pixels.box):
            starts = (guide[run] - complex(box.left, box.top)).astype(np.complex64)
            places = starts[:, None] + self.normals[run, None].astype(np.complex64) * self.offsets
            xy = places.view(np.float32).reshape(*places.shape, 2)
            self.colours[run] = cv2.remap(
                pixels.read(box), xy, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )

    def contrast(self) -> np.ndarray:
        """The change of colour across the contour that most of its length agrees on."""
        kernel = self.offsets / (1 + (self.offsets / _NEAR_SPREAD_PX) ** 2) ** 1.5
        changes = (kernel / kernel.clip(0).sum()) @ self.colours
        votes = (1 / (np.abs(changes).sum(axis=1) + 30)) @ changes
        total = np.abs(votes).sum()
        return votes / total if total else np.full(3, 1 / 3, np.float32)

    def slopes(self, contrast: np.ndarray) -> np.ndarray:
        kind, edge = self.kind, cv2.BORDER_REPLICATE
        levels = cv2.transform(self.colours, contrast[None])
        levels = cv2.GaussianBlur(
            levels, (0, 0), kind.blur_px / kind.step_px, sigmaY=0.4, borderType=edge
        )
        return cv2.Sobel(levels, -1, 1, 0, ksize=1, scale=0.5 / kind.step_px)

    def offsets_of(self, curve: np.ndarray) -> np.ndarray:
        return ((curve - self.guide) * self.normals.conj()).real.astype(np.float32)

    def evidence(self, slopes: np.ndarray, noise: float) -> np.ndarray:
        strength = np.maximum(slopes, -_OPPOSITE_WEIGHT * slopes)
        return np.log1p(strength / np.float32(self.kind.floor * noise))

    def belief(self, evidence: np.ndarray, expected: np.ndarray, spread_px: float) -> np.ndarray:
        distances = (self.offsets - expected[:, None]) / np.float32(spread_px)
        scores = _EVIDENCE_WEIGHT * evidence - 0.5 * distances**2
        likelihood = np.exp(np.maximum(scores, -15))
        transitions = _transitions(len(self.offsets), self.kind.bend_px / self.kind.step_px)
        belief = _marginals(likelihood, transitions)
        return belief / belief.sum(axis=1, keepdims=True)

    def curve(self, belief: np.ndarray) -> np.ndarray:
        return self.guide + self.normals * (belief @ self.offsets)


def _median(values: np.ndarray) -> float:
    """Several times as quick as NumPy's on arrays this short."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _noise(slopes: np.ndarray) -> float:
    """Edges run on from one sample to the next, and noise does not."""
    return max(_LEAST_NOISE, _median(np.abs(slopes[1:, 1:-1:3] - slopes[:-1, 1:-1:3]).ravel()))


def _levelled(slopes: np.ndarray, noise: float) -> np.ndarray:
    """An edge far stronger than is usual on this contour, such as a nucleus's, pulls no harder."""
    peaks = np.maximum(slopes, -_OPPOSITE_WEIGHT * slopes).max(axis=1) + np.float32(noise)
    return slopes * np.minimum(1, _median(peaks) / peaks)[:, None]


def _is_at_border(curve: np.ndarray, image: Box) -> np.ndarray:
    xs, ys = curve.real, curve.imag
    return (xs < 0.5) | (ys < 0.5) | (xs > image.right - 1.5) | (ys > image.bottom - 1.5)


def _on_edge(drawn: np.ndarray, pixels: Pixels, radius_px: int) -> np.ndarray | None:
    coarse = _Ribbon(_low_pass(drawn, _GUIDE_SMOOTHING), pixels, radius_px, _COARSE)
    contrast = coarse.contrast()
    slopes = coarse.slopes(contrast)
    noise = _noise(slopes)
    evidence, centred = coarse.evidence(slopes, noise), np.zeros(len(drawn), np.float32)
    near, far = (coarse.belief(evidence, centred, s) for s in (_NEAR_SPREAD_PX, radius_px / 2))
    belief = far if np.vdot(far - near, evidence) > _FAR_GAIN * len(drawn) else near
    visibility = np.maximum((belief * slopes).sum(axis=1), 0) / noise
    if visibility.mean() < _VISIBLE:
        return None
    found = coarse.curve(belief)
    weights = visibility**2 / (visibility**2 + 9)
    misses_px = np.abs(coarse.offsets_of(found) - coarse.offsets_of(drawn))
    error_px = max(0.1, float(misses_px @ weights / weights.sum()))

    fine = _Ribbon(_low_pass(found, 0.7), pixels, min(radius_px, _FINE_REACH_PX), _FINE)
    expected = fine.offsets_of(_low_pass(drawn, _SMOOTHING_PER_ERROR * error_px))
    evidence = fine.evidence(_levelled(fine.slopes(contrast), noise), noise)
    return fine.curve(fine.belief(evidence, expected, _SPREAD_PER_ERROR * error_px))


def snap(
    points: np.ndarray, pixels: Pixels, radius_px: int, *, dense: bool, smooth: bool
) -> np.ndarray | None:
    """The contour on its edge, or None if it shows none. Where the image cuts it off, it stays.

    It has a point about every 2 px if `dense`, and otherwise one for each of `points`.
    """
    lengths = edge_lengths(points)
    weights = np.sqrt(lengths * np.maximum(lengths, _CLOSE_CLICKS_PX))
    count = max(_FEWEST_SAMPLES, int(lengths.sum() / _SPACING_PX))
    drawn = as_complex(at_shares(points, weights, np.arange(count) / count))
    curve = _on_edge(drawn, pixels, radius_px)
    if curve is None:
        return None
    curve = _low_pass(curve, 0.5) if smooth else curve
    moved = as_points(np.where(_is_at_border(drawn, pixels.box), drawn, curve))
    if dense:
        return moved
    return at_shares(moved, np.ones(count), (weights.cumsum() - weights) / weights.sum())
