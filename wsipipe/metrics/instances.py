"""Scores of predicted nuclei against true ones, from one table of pairwise intersections."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.spatial import KDTree

_CLUMPS_AT_ONCE = 500


class _Overlaps(NamedTuple):
    """Areas of all instances, and the pairs that intersect, sorted by truth then prediction."""

    true_areas: np.ndarray
    predicted_areas: np.ndarray
    true: np.ndarray
    predicted: np.ndarray
    intersection: np.ndarray

    @property
    def area_sums(self) -> np.ndarray:
        return self.true_areas[self.true] + self.predicted_areas[self.predicted]

    @property
    def iou(self) -> np.ndarray:
        return self.intersection / (self.area_sums - self.intersection)

    def jaccard(self, pairs: np.ndarray) -> float:
        union = (self.area_sums - self.intersection)[pairs].sum()
        union += np.delete(self.true_areas, self.true[pairs]).sum()
        union += np.delete(self.predicted_areas, self.predicted[pairs]).sum()
        return self.intersection[pairs].sum() / union


def _runs(*images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat index and the length of each stretch of a row along which no image changes.

    There are far fewer of them than pixels, so they are what is sorted and counted.
    """
    is_start = np.zeros(images[0].shape, bool)
    is_start[:, :1] = True
    for image in images:
        is_start[:, 1:] |= image[:, 1:] != image[:, :-1]
    starts = np.flatnonzero(is_start)
    return starts, np.diff(starts, append=is_start.size)


def _totals(keys: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys above 0 in rising order, and the sum of the amounts of each."""
    distinct, which = np.unique(keys[keys > 0], return_inverse=True)
    return distinct, np.bincount(which, amounts[keys > 0])


def _overlaps(truth: np.ndarray, prediction: np.ndarray) -> _Overlaps:
    starts, lengths = _runs(truth, prediction)
    true, predicted = truth.take(starts), prediction.take(starts)
    true_ids, true_areas = _totals(true, lengths)
    predicted_ids, predicted_areas = _totals(predicted, lengths)
    both, width = (true > 0) & (predicted > 0), max(len(predicted_ids), 1)
    codes = np.searchsorted(true_ids, true[both]) * width
    codes += np.searchsorted(predicted_ids, predicted[both])
    pairs, which = np.unique(codes, return_inverse=True)
    intersection = np.bincount(which, lengths[both])
    return _Overlaps(true_areas, predicted_areas, pairs // width, pairs % width, intersection)


def _best_per(owner: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """The index of each owner's best pair; ties go to the earlier one."""
    order = np.lexsort((-merit, owner))
    return order[np.unique(owner[order], return_index=True)[1]]


def _one_to_one(rows: np.ndarray, columns: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """The indices of the pairs, no two sharing a row or column, of greatest total merit."""
    if not len(rows):
        return np.zeros(0, int)
    # The solver is quadratic, so it gets a few hundred independent clumps at a time.
    nodes = columns + rows.max() + 1
    graph = csr_array((np.ones(len(rows)), (rows, nodes)), shape=(nodes.max() + 1,) * 2)
    batches = connected_components(graph, directed=False)[1][rows] // _CLUMPS_AT_ONCE
    order = np.argsort(batches, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(batches[order])) + 1)
    return np.sort(np.concatenate([p[_matching(rows[p], columns[p], merit[p])] for p in parts]))


def _matching(rows: np.ndarray, columns: np.ndarray, merit: np.ndarray) -> np.ndarray:
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in (rows, columns))
    # Each row gets a spare column of no merit, so that a full matching always exists.
    table = csr_array((merit + 1, (rows, columns)))
    padded = hstack([table, eye_array(table.shape[0])], format="csr")
    _, partners = min_weight_full_bipartite_matching(padded, maximize=True)
    return np.flatnonzero(partners[rows] == columns)


def instance_scores(truth: np.ndarray, prediction: np.ndarray) -> dict[str, float]:
    """Dice_obj, AJI, AJI+, DQ, SQ and PQ of two label images. Two empty images score 1."""
    table = _overlaps(truth, prediction)
    counts = len(table.true_areas), len(table.predicted_areas)
    if 0 in counts:
        names = ("dice_obj", "aji", "aji_plus", "dq", "sq", "pq")
        return dict.fromkeys(names, float(counts == (0, 0)))
    dice_obj = 0.0
    for owner, areas in ((table.true, table.true_areas), (table.predicted, table.predicted_areas)):
        best = _best_per(owner, table.intersection)
        dice = 2 * table.intersection[best] / table.area_sums[best]
        dice_obj += (areas[owner[best]] * dice).sum() / areas.sum() / 2
    matched = table.iou[table.iou > 0.5]
    dq, sq = 2 * len(matched) / sum(counts), matched.sum() / max(len(matched), 1)
    return {
        "dice_obj": float(dice_obj),
        "aji": float(table.jaccard(_best_per(table.true, table.iou))),
        "aji_plus": float(table.jaccard(_one_to_one(table.true, table.predicted, table.iou))),
        "dq": dq,
        "sq": float(sq),
        "pq": float(dq * sq),
    }


def centroids(labels: np.ndarray) -> np.ndarray:
    """(N, 2) of (x, y), with pixel (0, 0) covering 0..1."""
    starts, lengths = _runs(labels)
    owners, (rows, columns) = labels.take(starts), np.divmod(starts, labels.shape[1])
    areas, xs, ys = (
        _totals(owners, lengths * each)[1] for each in (1, columns + lengths / 2, rows + 0.5)
    )
    return np.column_stack([xs / areas, ys / areas])


def matched_ious(truth: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    """By predicted label: its IoU with the true nucleus that it matches, or 0 if it has none."""
    table, ious = _overlaps(truth, prediction), np.zeros(int(prediction.max()) + 1)
    matched = table.iou > 0.5
    ious[np.unique(prediction[prediction > 0])[table.predicted[matched]]] = table.iou[matched]
    return ious


def paired_points(
    truth: np.ndarray, found: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Indices of (N, 2) points paired one to one within `radius`: most pairs, then closest."""
    near = KDTree(truth).sparse_distance_matrix(KDTree(found), radius, output_type="ndarray")
    chosen = near[_one_to_one(near["i"], near["j"], 1 - 1e-3 * near["v"] / radius)]
    return chosen["i"], chosen["j"]


def detection_scores(truth: np.ndarray, found: np.ndarray, radius: float) -> dict[str, float]:
    """F1 of (N, 2) points paired one to one within `radius`, and the count's relative error."""
    hits = len(paired_points(truth, found, radius)[0])
    total = len(truth) + len(found)
    bias = (len(found) - len(truth)) / max(len(truth), 1)
    return {"f1": 2 * hits / total if total else 1.0, "count_error": abs(bias), "count_bias": bias}
