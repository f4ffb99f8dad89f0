"""`evaluate`: predicted nuclei, their classes and the DAB index against the truth."""

from collections import Counter
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from upath import UPath

from wsipipe.annotations.files import read_annotations, read_label_image
from wsipipe.annotations.shapes import Annotations
from wsipipe.engine.batch import Item, run_items
from wsipipe.engine.compute import Compute
from wsipipe.engine.flow import one_task
from wsipipe.engine.needs import Needs
from wsipipe.errors import AnnotationError, UsageError
from wsipipe.files.folders import Pair, name_key, named_files, pair_by_name
from wsipipe.files.storage import Location, as_path, redacted
from wsipipe.files.suffixes import ANNOTATION_SUFFIXES, LABEL_SUFFIXES
from wsipipe.metrics.classes import ClassedPoints, Tally, class_scores, tally_classes
from wsipipe.metrics.instances import centroids, detection_scores, instance_scores
from wsipipe.results.cohort import list_results, open_result
from wsipipe.results.layout import COUNTS, RUN
from wsipipe.results.review import Clicks
from wsipipe.results.rows import Row
from wsipipe.results.slide_result import SlideResult

_COST_S = 0.1
_NOT_SCORES = ("image", "status", "message", "true_nuclei", "predicted_nuclei")
_RADIUS_PX, _RADIUS_UM = 12, 3
_POSITIVITY_RADIUS_UM = 4
"""Clicks that mark positivity are placed less carefully."""

Side = np.ndarray | Annotations | SlideResult


class _Options(NamedTuple):
    radius_px: float | None
    dab_threshold: float


def _is_results(path: UPath) -> bool:
    return path.is_dir() and ((path / COUNTS).is_file() or (path / RUN).is_file())


def _read(path: UPath, name: str, other: Side | None = None) -> Side:
    """Annotations are placed on the slide of `other`, if that is a stored result."""
    if path.suffix.lower() in LABEL_SUFFIXES and not path.is_dir():
        return read_label_image(path)
    if not path.is_file():
        return open_result(path)
    slide = other.run["slide"] if isinstance(other, SlideResult) else None
    return read_annotations(path, image=name, slide=slide)


def _common_shape(sides: list[Side], pair: Pair) -> tuple[int, int]:
    shapes = {side.shape for side in sides if isinstance(side, np.ndarray)}
    shapes |= {(side.height, side.width) for side in sides if isinstance(side, SlideResult)}
    if len(shapes) > 1:
        raise AnnotationError(
            f"{redacted(pair.second)}: its size differs from that of {redacted(pair.first)}. "
            "Give label images of one size."
        )
    if shapes:
        return shapes.pop()
    drawn = [s.vertices for side in sides if isinstance(side, Annotations) for s in side.shapes]
    right, bottom = np.concatenate([np.zeros((1, 2)), *drawn]).max(axis=0)
    return int(bottom) + 1, int(right) + 1


def _has_masks(side: Side) -> bool:
    return not isinstance(side, Annotations) or all(m.kind != "points" for m in side.marked())


def _labels(side: Side, shape: tuple[int, int]) -> np.ndarray:
    if isinstance(side, SlideResult):
        rows, columns = (((np.arange(n) + 0.5) / side.label_downsample).astype(int) for n in shape)
        return side.labels().compute(scheduler="synchronous")[rows][:, columns]
    return side.to_labels(shape) if isinstance(side, Annotations) else side


def _points(side: Side, dab_threshold: float | None = None) -> ClassedPoints:
    """With a threshold, stored nuclei are classed by their DAB and not by their type."""
    if isinstance(side, np.ndarray):
        return ClassedPoints(xy := centroids(side), np.full(len(xy), ""))
    if isinstance(side, Annotations):
        clicks = Clicks.of(side)
        return ClassedPoints(clicks.xy, np.strings.lower(clicks.labels))
    x, y, dab_od = side.arrays("x", "y", "dab_od")
    if dab_threshold is not None:
        classes = np.where(dab_od >= dab_threshold, "positive", "negative").tolist()
    elif "cell_type" in next(side.batches()).column_names:
        classes = [(name or "").lower() for name in side.table(["cell_type"])[0].to_pylist()]
    else:
        classes = [""] * len(x)
    return ClassedPoints(np.column_stack([x, y]), np.array(classes, str))


def _percent_positive(points: ClassedPoints) -> float:
    return 100 * np.count_nonzero(points.classes == "positive") / max(len(points.classes), 1)


def _score(pair: Pair, options: _Options) -> Row:
    if pair.first is None or pair.second is None:
        missing = "truth" if pair.first is None else "prediction"
        raise AnnotationError(f"{redacted(pair.first or pair.second)}: has no {missing}. Add it.")
    predicted = _read(pair.second, pair.name)
    sides = [_read(pair.first, pair.name, predicted), predicted]
    truth = _points(sides[0])
    is_positivity = bool({"positive", "negative"} & set(truth.classes.tolist()))
    found = _points(sides[1], options.dab_threshold if is_positivity else None)
    radius_px = options.radius_px or _RADIUS_PX
    if options.radius_px is None and isinstance(sides[1], SlideResult):
        radius_px = (_POSITIVITY_RADIUS_UM if is_positivity else _RADIUS_UM) / sides[1].mpp

    row: Row = {"true_nuclei": len(truth.xy), "predicted_nuclei": len(found.xy)}
    if all(map(_has_masks, sides)):
        shape = _common_shape(sides, pair)
        row |= instance_scores(*(_labels(side, shape) for side in sides))
    row |= detection_scores(truth.xy, found.xy, radius_px)
    if is_positivity:
        bias = _percent_positive(found) - _percent_positive(truth)
        row |= {"index_error": abs(bias), "index_bias": bias}
    return row | {"_tally": tally_classes(truth, found, radius_px)}


def _pairs(truth: Location, predicted: Location) -> list[Pair]:
    if not _is_results(as_path(predicted)):
        return pair_by_name(truth, predicted, first_suffixes=ANNOTATION_SUFFIXES)
    slides = {name_key(entry.name): entry.folder for entry in list_results(predicted)}
    return [
        Pair(name, path, slides.get(name_key(name))) for name, path in named_files(truth).items()
    ]


def evaluate(
    truth: Location,
    predicted: Location,
    *,
    radius_px: float | None = None,
    dab_threshold: float = 0.2,
    compute: Compute = Compute(),
) -> dict[str, Any]:
    """Score two files, or two folders paired by name. Returns `images`, `mean` and `classes`.

    Each side is label images or annotations, and `predicted` may be the output of `segment`. Where
    one holds only points, just detection F1 and the count are scored. Centres match within
    `radius_px`: by default 12, or 3 µm for stored results. Means leave out failed rows.

    If both sides have classes, `classes` scores them over all the images. True classes named
    `positive` and `negative` are compared with `dab_od` at `dab_threshold`, as is the index.
    """
    if radius_px is not None and not radius_px > 0:
        raise UsageError(f"The radius is {radius_px}. Give a positive number of pixels.")
    score = partial(one_task, _score, options=_Options(radius_px, dab_threshold))
    items = [Item(p.name, partial(score, p), cost_s=_COST_S) for p in _pairs(truth, predicted)]
    done = {item.name: row for item, row in run_items("Scoring", items, compute, Needs())}
    tally: Tally = sum((row.pop("_tally", Counter()) for row in done.values()), Counter())
    rows = [{"image": item.name, **done[item.name]} for item in items]
    names = dict.fromkeys(name for row in rows for name in row if name not in _NOT_SCORES)
    return {
        "images": rows,
        "mean": {name: fmean(row[name] for row in rows if name in row) for name in names},
        "classes": class_scores(tally) if any(counted == "found" for counted, _ in tally) else {},
    }
