"""The image along contours' normals, and a Markov chain of offsets round each contour."""

from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from wsipipe.llpc.contours import as_points
from wsipipe.llpc.rings import Rings
from wsipipe.llpc.windows import Pixels, windows

_RUN_IN = 16
"""Samples after which the chain has forgotten where on the ring it began."""
_LARGEST_BEND = 4
"""In offsets, from one sample to the next."""


class Search(NamedTuple):
    step_px: float
    blur_px: float
    bend_px: float
    """The usual change of offset from one sample to the next."""


@njit(cache=True, nogil=True, fastmath=True)
def _pass_messages(
    belief: np.ndarray, likelihood: np.ndarray, bounds: np.ndarray, bends: np.ndarray
) -> None:
    """Forward-backward round each ring. Multiplies `belief` by what both neighbours expect."""
    states = likelihood.shape[1]
    message = np.empty(states, np.float32)
    passed = np.empty(states + 2 * _LARGEST_BEND, np.float32)
    for state in range(len(passed)):
        passed[state] = 0
    for sweep in range(2 * len(bounds) - 2):
        start, end = bounds[sweep // 2], bounds[sweep // 2 + 1]
        for state in range(states):
            message[state] = 1
        for step in range(-_RUN_IN, end - start):
            sample, total = start + (-step if sweep % 2 else step) % (end - start), np.float32(0)
            for state in range(states):
                passed[state + _LARGEST_BEND] = message[state] * likelihood[sample, state]
                total += passed[state + _LARGEST_BEND]
            if step >= 0:
                for state in range(states):
                    belief[sample, state] *= message[state]
            scale = np.float32(1) / total
            for state in range(states):
                expected = np.float32(0)
                for bend in range(2 * _LARGEST_BEND + 1):
                    expected += bends[bend] * passed[state + bend]
                message[state] = expected * scale + np.float32(1e-7)


class Ribbon:
    """Arrays have a row for each sample of `guide` (x + iy) and a column for each offset."""

    def __init__(
        self, rings: Rings, guide: np.ndarray, pixels: Pixels, reach_px: int, search: Search
    ) -> None:
        tangents = guide[rings.next] - guide[rings.previous]
        self.normals = -1j * tangents / (np.abs(tangents) + 1e-9)
        self.rings, self.guide, self.search = rings, guide, search
        self.offsets = np.arange(-reach_px, reach_px + 0.01, search.step_px, dtype=np.float32)
        colours = np.zeros((len(guide), len(self.offsets), 3), np.uint8)
        lines = np.stack([np.ones_like(self.offsets), self.offsets])
        for run, box in windows(as_points(guide), reach_px + 1, pixels.box):
            rays = np.stack([guide[run] - complex(box.left, box.top), self.normals[run]], axis=1)
            xs, ys = (part.astype(np.float32) @ lines for part in (rays.real, rays.imag))
            colours[run] = cv2.remap(
                pixels.read(box), xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
        self.channels = [channel.astype(np.float32) for channel in cv2.split(colours)]

    def slopes(self, contrast: np.ndarray) -> np.ndarray:
        """Levels per pixel along the normal, of the mix of channels that each row is given."""
        levels = self.channels[0] * contrast[:, :1]
        for channel in (1, 2):
            levels += self.channels[channel] * contrast[:, channel, None]
        step_px, blur_px, _ = self.search
        blur = cv2.getGaussianKernel(5, blur_px / step_px)[:, 0]
        kernel = np.convolve(blur, [-0.5 / step_px, 0, 0.5 / step_px])
        return cv2.filter2D(levels, -1, kernel[None], borderType=cv2.BORDER_REPLICATE)

    def offsets_of(self, curves: np.ndarray) -> np.ndarray:
        return ((curves - self.guide) * self.normals.conj()).real.astype(np.float32)

    def belief(self, scores: np.ndarray) -> np.ndarray:
        """The chance of each offset, given every sample's log-likelihoods. Overwrites `scores`."""
        likelihood = np.exp(np.maximum(scores, -15, out=scores), out=scores)
        steps_px = (
            np.arange(-_LARGEST_BEND, _LARGEST_BEND + 1, dtype=np.float32) * self.search.step_px
        )
        belief = likelihood.copy()
        bends = np.exp(-0.5 * (steps_px / self.search.bend_px) ** 2)
        _pass_messages(belief, likelihood, self.rings.bounds, bends)
        belief /= (belief @ np.ones_like(self.offsets))[:, None]
        return belief

    def curves(self, belief: np.ndarray) -> np.ndarray:
        return self.guide + self.normals * (belief @ self.offsets)
