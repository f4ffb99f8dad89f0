"""ODS, OIS and AP of edge probability maps, from one pass over each image, on any device."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

THRESHOLDS = np.arange(1, 100) / 100
LARGEST_TOLERANCE_PX = 50


def _largest_nearby(values: Tensor, radius_px: float) -> Tensor:
    """The maximum over a disc, grown row by row from its narrowest to its widest."""
    reach, (height, width) = int(radius_px), values.shape
    padded = F.pad(values, (reach,) * 4)
    strip, half_width, largest = padded[:, reach : reach + width], 0, values
    for rows in range(reach, -1, -1):
        while half_width < int(math.sqrt(radius_px**2 - rows**2)):
            half_width += 1
            for left in (reach - half_width, reach + half_width):
                strip = strip.maximum(padded[:, left : left + width])
        for top in (reach - rows, reach + rows):
            largest = largest.maximum(strip[top : top + height])
    return largest


def edge_counts(probability: Tensor, truth: Tensor, tolerance_px: float = 0) -> np.ndarray:
    """(4, 99): per threshold, the predicted pixels, the right ones, the true ones, the found ones.

    Both are (H, W), and `truth` is boolean. A pixel is right, or found, if the other map has an
    edge within `tolerance_px`; 0 is the paper's exact overlap.
    """
    thresholds = torch.tensor(THRESHOLDS, dtype=torch.float32, device=probability.device)
    passed = torch.bucketize(probability.float(), thresholds, right=True, out_int32=True).byte()
    groups = (
        passed.flatten(),
        passed[_largest_nearby(truth, tolerance_px)],
        _largest_nearby(passed, tolerance_px)[truth],
    )
    histograms = torch.stack([torch.bincount(g, minlength=len(THRESHOLDS) + 1) for g in groups])
    at_least = histograms.flip(1).cumsum(1).flip(1).cpu().numpy()
    predicted, right, found = at_least[:, 1:]
    return np.stack([predicted, right, np.full_like(found, at_least[2, 0]), found])


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below == 0, 1, below)


def _precision_and_recall(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    predicted, right, true, found = counts
    return _ratio(right, predicted), _ratio(found, true)


def _f_score(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return _ratio(2 * precision * recall, precision + recall)


def _area(precision: np.ndarray, recall: np.ndarray, from_recall: float) -> float:
    """Precision summed at each hundredth of recall; of equal recalls the first counts."""
    recalls, first = np.unique(recall, return_index=True)
    steps = np.arange(1, 101) / 100
    steps = steps[(steps > from_recall) & (steps <= recalls.max(initial=0))]
    return float(np.interp(steps, recalls, precision[first]).sum() / 100) if len(steps) else 0.0


def edge_scores(counts: np.ndarray) -> dict[str, float]:
    """Scores of (images, 4, 99) counts from `edge_counts`.

    `ap` is the area under the whole curve. `ap_paper` starts at the least recall reached, as the
    paper's program does, so that a perfect map of zeros and ones gets 0.
    """
    pooled = counts.sum(axis=0)
    precision, recall = _precision_and_recall(pooled)
    between = np.linspace(THRESHOLDS[0], THRESHOLDS[-1], 100 * (len(THRESHOLDS) - 1) + 1)
    finer = _f_score(*(np.interp(between, THRESHOLDS, curve) for curve in (precision, recall)))
    # Of equal scores the highest threshold counts, so an image without edges adds least.
    own = _f_score(*_precision_and_recall(counts.transpose(1, 0, 2)))
    best = len(THRESHOLDS) - 1 - own[:, ::-1].argmax(axis=1)
    at_best = counts[np.arange(len(counts)), :, best].sum(axis=0)
    predicts = pooled[0] > 0
    return {
        "ods": float(finer.max()),
        "ois": float(_f_score(*_precision_and_recall(at_best))),
        "ap": _area(precision[predicts][::-1], recall[predicts][::-1], 0),
        "ap_paper": _area(precision, recall, recall.min()),
        "threshold": round(float(between[finer.argmax()]), 4),
    }
