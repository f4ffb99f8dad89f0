"""The figures beside the slide. They come from `count`'s own parts, so the two always agree."""

from typing import Any

import numpy as np

from wsipipe.annotations.areas import Area
from wsipipe.annotations.classes import is_excluded
from wsipipe.results.report.colours import as_hex, grade_colours
from wsipipe.results.rows import Row
from wsipipe.results.study.counting import find_hot_spot, hot_spot_outline
from wsipipe.results.study.options import StudyOptions
from wsipipe.results.study.regions import frame_of
from wsipipe.results.study.scoring import OVERRULE, Compartment, percent
from wsipipe.results.study.selection import Selection
from wsipipe.results.tissue_map import Coverage
from wsipipe.viewer.colourings import CELL_TYPE
from wsipipe.viewer.editing import ReviewFile
from wsipipe.viewer.nuclei_tiles import rings_of
from wsipipe.viewer.shown_slide import ShownSlide

_SLIDER_STEPS = 100


def count_slide(
    slide: ShownSlide, threshold: float | None, compartment: Compartment
) -> dict[str, Any]:
    """The slide less its exclusions, each drawn region, the hot spot, and the slider's counts."""
    result, file = slide.result, ReviewFile(slide, "regions")
    scoring = {} if threshold is None else {"dab_threshold": threshold, "compartment": compartment}
    options = StudyOptions.model_validate(scoring)
    nuclei, excluded = Selection(result, options), file.drawn.excluded()
    coverage = Coverage(slide.tissue, slide.tissue.analysed) if file.shapes else None

    def count_in(area: Area | None) -> tuple[np.ndarray, Row]:
        inside = nuclei.inside(area)
        tissue_mm2 = result.summary["tissue_mm2"]
        if coverage and area is not None:
            (tissue_mm2,) = coverage.areas_mm2(area)
        row = {"nuclei": len(inside), "tissue_mm2": tissue_mm2}
        if nuclei.grades is not None:
            grades = nuclei.grades[inside]
            row["positive_percent"] = percent(int((grades > 0).sum()), int((grades >= 0).sum()))
        return inside, row

    counted, whole = count_in(None if excluded.is_empty else frame_of(result) - excluded)
    by_type = np.bincount(nuclei.type_codes[counted] + 1, minlength=len(result.cell_types) + 1)
    spot = find_hot_spot(nuclei, counted)
    outline = hot_spot_outline(spot, result.mpp)
    return {
        "whole": _listed(whole, len(nuclei.x) - len(counted), spot),
        "regions": {
            id: count_in(shape.area - excluded)[1]
            for id, shape in file.shapes
            if not shape.area.is_empty and not is_excluded(shape.label)
        },
        "classes": {
            CELL_TYPE: dict(zip(["(none)", *result.cell_types], by_type.tolist(), strict=True))
        },
        "hot_spot": {"ring": rings_of(outline)[0], "bounds": outline.bounds} if outline else None,
        "dab": None if nuclei.dab_od is None else _slider_counts(nuclei.dab_od[counted]),
        "dab_remark": _for_the_page(nuclei.message),
    }


def _listed(whole: Row, excluded: int, spot: Row) -> list[tuple[str, object]]:
    tissue_mm2 = whole["tissue_mm2"]
    figures = {
        "Nuclei": whole["nuclei"],
        "In exclusions": excluded or None,
        "Tissue, mm²": tissue_mm2,
        "Nuclei per mm²": whole["nuclei"] / tissue_mm2 if tissue_mm2 else None,
    }
    if "positive" in spot:
        figures["Hot spot"] = f"{spot['positive'] / spot['nuclei']:.1%} of {spot['nuclei']:,}"
    elif "x" in spot:
        figures["In the densest 1 mm²"] = spot["nuclei"]
    return [(name, value) for name, value in figures.items() if value is not None]


def _slider_counts(dab_od: np.ndarray) -> dict[str, Any]:
    """How many nuclei reach each of the slider's thresholds, so that it needs no request."""
    measured = np.sort(dab_od[~np.isnan(dab_od)])
    thresholds = (np.arange(_SLIDER_STEPS + 1) / _SLIDER_STEPS).astype(measured.dtype)
    return {
        "nuclei": len(measured),
        "reaching": (len(measured) - measured.searchsorted(thresholds)).tolist(),
        "colours": [as_hex(colour) for colour in reversed(grade_colours(1).values())],
    }


def _for_the_page(message: str) -> str:
    """`count` names its own options as the remedy, which the page doesn't have."""
    if "--compartment" in message:
        return "The brown lies around the nuclei, not in them. Score it in the cytoplasm."
    return message.removesuffix(OVERRULE).strip()
