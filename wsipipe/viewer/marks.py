"""Regions, clicks and verdicts: how the page sees them, and what each of its edits changes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import shapely

from wsipipe.annotations.areas import parts_of, repaired
from wsipipe.annotations.classes import colour_of, is_excluded
from wsipipe.annotations.shapes import Shape
from wsipipe.errors import UsageError, WsipipeError
from wsipipe.files.storage import digest
from wsipipe.results.report.colours import as_hex, type_colour
from wsipipe.results.review import (
    DECISION_CLASSES,
    EXCLUSION,
    FALSE,
    MISSED,
    Decision,
    read_verdict,
)
from wsipipe.viewer.editing import Changes, Feature, ReviewFile, new_id
from wsipipe.viewer.nuclei_tiles import point_inside, rings_of
from wsipipe.viewer.shown_slide import ShownSlide

MISTAKES = {MISSED: ("missed", (255, 226, 60)), FALSE: ("false", (255, 92, 160))}
"""For each class of click that is no cell type, the page's word for it and its colour."""

_REGION_COLOUR, _EXCLUSION_COLOUR = "#35e0e8", "#d5d9e2"
_SAME_PLACE_UM = 2
_EARLIER_VERDICT = "Its verdict was given before it was segmented again. Check that it still holds."

Json = dict[str, Any]


def describe_marks(slide: ShownSlide) -> Json:
    """A file that can't be read gives a notice, and the other marks are still shown."""
    marks: Json = {"regions": [], "clicks": [], "verdict": {"decision": "", "note": ""}}
    marks["notices"] = []
    for describe in (_verdict, *((_regions, _clicks) if slide.has_results else ())):
        try:
            marks |= describe(slide)
        except WsipipeError as error:
            marks["notices"] = [*marks["notices"], str(error)]
    return marks


def _run_key(slide: ShownSlide) -> str:
    return slide.result.run.get("key", "") if slide.has_results else ""


def _verdict(slide: ShownSlide) -> Json:
    decision, note, run_key = read_verdict(slide.entry.folder)
    is_earlier = decision and slide.has_results and run_key != _run_key(slide)
    notices = [_EARLIER_VERDICT] if is_earlier else []
    return {"verdict": {"decision": decision, "note": note}, "notices": notices}


def _regions(slide: ShownSlide) -> Json:
    file, regions = ReviewFile(slide, "regions"), []
    for id, shape in file.shapes:
        if shape.area.is_empty:
            continue
        colour = f"#{bytes(colour_of(shape.label)).hex()}" if shape.label else _REGION_COLOUR
        regions.append(
            {
                "id": id,
                "name": shape.name,
                "label": shape.label,
                "is_exclusion": is_excluded(shape.label),
                "colour": _EXCLUSION_COLOUR if is_excluded(shape.label) else colour,
                "rings": rings_of(shape.area),
                "bounds": shape.area.bounds,
                "area_mm2": shape.area.area * (slide.result.mpp / 1000) ** 2,
            }
        )
    return {"regions": regions, "regions_version": digest(file.features)}


def _clicks(slide: ShownSlide) -> Json:
    clicks = []
    for id, shape in ReviewFile(slide, "clicks").shapes:
        kind, colour = MISTAKES.get(shape.label) or ("type", type_colour(shape.label))
        about = {"id": id, "kind": kind, "colour": as_hex(colour)}
        clicks += [about | {"point": point} for point in shape.marks().tolist()]
    return {"clicks": clicks}


class RegionChange(NamedTuple):
    """A new region if `id` is None. Otherwise the fields that aren't None replace that one's."""

    id: str | None
    ring: list[tuple[float, float]] | None
    tolerance_px: float
    """How far the saved outline may stray from `ring`, which by hand has a corner each pixel."""
    is_exclusion: bool
    name: str | None
    label: str | None

    def applied_to(self, file: ReviewFile) -> Changes:
        if self.id is None:
            word, label = ("Exclusion", EXCLUSION) if self.is_exclusion else ("Region", "")
            taken = {shape.name for _, shape in file.shapes}
            free = next(
                f"{word} {n}" for n in range(1, len(taken) + 2) if f"{word} {n}" not in taken
            )
            shape = Shape(0, parts=self._parts(), label=self.label or label, name=self.name or free)
            return {(id := new_id()): file.feature_of(shape, id)}
        if self.id not in file.features:
            raise UsageError("That region has been deleted in another tab.")
        # Properties that the viewer doesn't know, such as QuPath's measurements, are kept.
        feature: Feature = file.features[self.id] | {"id": self.id}
        properties = feature["properties"] = dict(feature.get("properties") or {})
        if self.ring:
            feature["geometry"] = file.feature_of(Shape(0, parts=self._parts()), "")["geometry"]
        if self.name is not None:
            properties["name"] = self.name
        if self.label:
            properties["classification"] = {"name": self.label, "color": colour_of(self.label)}
        elif self.label is not None:
            properties.pop("classification", None)
        return {self.id: feature}

    def _parts(self) -> tuple[tuple[np.ndarray, ...], ...]:
        """An outline that crosses itself, as one drawn by hand often does, keeps all its loops."""
        area = repaired(shapely.Polygon(self.ring or ())).simplify(self.tolerance_px)
        if area.area < 1:
            raise UsageError("That outline encloses nothing. Draw around an area.")
        return parts_of(shapely.set_precision(area, 0.01))


def click_at(slide: ShownSlide, x: float, y: float, label: str) -> Callable[[ReviewFile], Changes]:
    """A click on a nucleus takes the place of any earlier one on it.

    It is saved at the nucleus's middle, where the next segmentation is likeliest to find it too.
    """
    if label == MISSED:
        point, ground = [x, y], shapely.Point(x, y).buffer(_SAME_PLACE_UM / slide.result.mpp)
    elif not label:
        raise UsageError("Choose a cell type first.")
    elif found := slide.nuclei.at(x, y):
        point, ground = point_inside(found[1]), found[1]
    else:
        raise UsageError("No nucleus is outlined there. To mark a missed one, press M.")

    def is_replaced(shape: Shape) -> bool:
        # A missed nucleus may lie inside another's outline, if the model joined the two.
        is_same_kind = (shape.label == MISSED) == (label == MISSED)
        is_one_point = shape.kind == "points" and len(shape.vertices) == 1
        return is_same_kind and is_one_point and shapely.intersects_xy(ground, *shape.vertices[0])

    def decide(file: ReviewFile) -> Changes:
        click = Shape(0, "points", ((np.array([point]).round(2),),), label)
        feature = file.feature_of(click, id := new_id())
        colour = MISTAKES[label][1] if label in MISTAKES else type_colour(label)
        feature["properties"]["classification"]["color"] = colour
        return {old: None for old, shape in file.shapes if is_replaced(shape)} | {id: feature}

    return decide


def verdict_on(
    slide: ShownSlide, decision: Decision | None, note: str | None
) -> Callable[[ReviewFile], Changes]:
    """Whichever of the two is None stays as it is."""

    def decide(file: ReviewFile) -> Changes:
        verdict = read_verdict(slide.entry.folder)
        if decision is not None:
            verdict = verdict._replace(decision=decision, run_key=_run_key(slide))
        if note is not None:
            verdict = verdict._replace(note=note.strip())
        id = next(reversed(file.features), new_id())
        if not verdict.decision and not verdict.note:
            return {id: None}
        size = (slide.result.width, slide.result.height) if slide.has_results else (1, 1)
        frame = parts_of(shapely.box(0, 0, *size))
        label = DECISION_CLASSES[verdict.decision]
        feature: Feature = file.feature_of(Shape(0, parts=frame, label=label, name="Verdict"), id)
        feature["properties"]["metadata"] = {"note": verdict.note, "run_key": verdict.run_key}
        return {id: feature}

    return decide
