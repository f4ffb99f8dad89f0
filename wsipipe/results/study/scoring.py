"""DAB scores as pathologists report them, and the check that a slide can be scored at all."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from wsipipe.results.rows import Row

Compartment = Literal["nucleus", "cytoplasm"]

UNMEASURED = -1
"""The grade of a cell without a value, such as one whose neighbours leave it no cytoplasm."""

_AROUND_RATIO = 0.9
"""A cell's brown lies around its nucleus if the ring holds at least this much of the nucleus's."""
_ENOUGH_BROWN_CELLS, _ENOUGH_BROWN_SHARE = 20, 0.05
_FAINTEST_BROWN_OD = 0.1
OVERRULE = "If that is wrong, add --force-index."


def grades(dab_od: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
    """How many of the rising thresholds each value reaches: 0 is negative, and 1 to 3 positive."""
    reached = np.zeros(len(dab_od), np.int8)
    for threshold in thresholds:
        reached += dab_od >= threshold
    reached[np.isnan(dab_od)] = UNMEASURED
    return reached


def scores(cells_by_grade: Sequence[int]) -> Row:
    """The figures for the numbers of (negative, positive) or (negative, 1+, 2+, 3+) cells."""
    scored, positive = sum(cells_by_grade), sum(cells_by_grade[1:])
    row: Row = {"scored_nuclei": scored, "positive": positive}
    row["positive_percent"] = percent(positive, scored)
    if len(cells_by_grade) == 2:
        return row
    for grade, cells in enumerate(cells_by_grade[1:], 1):
        row |= {f"positive_{grade}": cells, f"positive_{grade}_percent": percent(cells, scored)}
    if not scored:
        return row
    grade_sum = sum(grade * cells for grade, cells in enumerate(cells_by_grade))
    proportion = _allred_proportion(positive, scored)
    intensity = int(grade_sum / positive + 0.5) if positive else 0
    return row | {
        "h_score": percent(grade_sum, scored),
        "allred_proportion": proportion,
        "allred_intensity": intensity,
        "allred_score": proportion + intensity,
    }


def percent(part: float, whole: float) -> float | None:
    return round(100 * part / whole, 2) if whole else None


def _allred_proportion(positive: int, scored: int) -> int:
    """0 for none, 1 under 1%, 2 up to 10%, 3 up to a third, 4 up to two thirds, and 5 above."""
    steps = (
        positive > 0,
        100 * positive >= scored,
        10 * positive > scored,
        3 * positive > scored,
        3 * positive > 2 * scored,
    )
    return sum(steps)


def why_no_index(
    stain: str | None,
    nucleus_od: np.ndarray,
    cytoplasm_od: np.ndarray,
    threshold: float,
    compartment: Compartment = "nucleus",
) -> str:
    """Why an index of this slide would mislead, with the remedy; empty if it wouldn't.

    `stain` is the summary's, or None if it has none. The arrays hold the DAB optical densities
    of all the slide's cells, with NaN where they were not measured.
    """
    if stain not in ("dab", None):
        name = "H&E" if stain == "he" else "neither H&E nor DAB"
        return f"No DAB index: the slide's stain is {name}. {OVERRULE}"
    if compartment == "nucleus" and _is_brown_around(nucleus_od, cytoplasm_od, threshold):
        return (
            "No nuclear index: the brown lies around the nuclei, not in them. "
            f"Score it with --compartment cytoplasm. {OVERRULE}"
        )
    return ""


def _is_brown_around(nucleus_od: np.ndarray, cytoplasm_od: np.ndarray, threshold: float) -> bool:
    """Whether most brown cells are so in the ring. A few specks on a negative slide don't count."""
    is_brown = np.maximum(nucleus_od, cytoplasm_od) >= max(threshold, _FAINTEST_BROWN_OD)
    around = np.count_nonzero(is_brown & (cytoplasm_od >= _AROUND_RATIO * nucleus_od))
    enough = min(_ENOUGH_BROWN_CELLS, _ENOUGH_BROWN_SHARE * len(nucleus_od))
    return bool(around >= enough and 2 * around > np.count_nonzero(is_brown))
