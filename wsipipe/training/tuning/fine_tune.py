"""Fine-tuning: clicks correct a model's own outlines, and it learns from the result.

A few hundred clicks can easily make a model worse. So it is also tried half way back to its first
weights, and with only its threshold changed. The best on held-out clicks wins, if it beats the
starting model.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from pydantic import Field

from wsipipe.models.votes.blueprints import architecture_of
from wsipipe.models.votes.segmenter import VoteThresholds
from wsipipe.models.weights import ModelFile
from wsipipe.results.layout import PICTURES
from wsipipe.results.report.drawing import encoded
from wsipipe.results.report.gallery import Picture
from wsipipe.settings import Settings
from wsipipe.training.examples import Example
from wsipipe.training.loop import Schedule, Trainer
from wsipipe.training.masks.calibration import calibrated, unbiased_confidence
from wsipipe.training.masks.labelling import dense_example
from wsipipe.training.masks.lesson import Batches, MaskLesson, draw_shares
from wsipipe.training.masks.start import continued, votes_spec
from wsipipe.training.masks.teacher import Teacher
from wsipipe.training.masks.validation import predict
from wsipipe.training.outcome import Outcome
from wsipipe.training.tuning.held_out import click_scores, counted_clicks
from wsipipe.training.tuning.pictures import before_and_after

LEAST_HELD_OUT_CLICKS = 5
_LEAST_GAIN = 0.003
_LEAST_UNCHANGED = 0.9
_MOST_THRESHOLD_CHANGE = 0.04
_MOST_PICTURES = 4
_UNCHANGED = "the result is the starting model, unchanged."


class TuningStage(Settings):
    """Batch norm stays fixed, since a few images would skew its statistics."""

    batches: Batches = Field(default=Batches(immunostain_share=0.05, debris_share=0.03))
    schedule: Schedule = Schedule(steps=600, review_every=200, rate=4e-4, frozen_norm_share=1)


def fine_tune(
    start: ModelFile,
    training: Sequence[Example],
    held_out: Sequence[Example],
    stage: TuningStage,
    trainer: Trainer,
    cell_types: Sequence[str],
) -> Outcome:
    held_out, device = [counted_clicks(example) for example in held_out], trainer.device.type
    if sum(len(e.points_px) + len(e.false_px) for e in held_out) < LEAST_HELD_OUT_CLICKS:
        return Outcome(start, [f"There are too few clicks to check a change by, so {_UNCHANGED}"])
    tuned = _trained(start, training, stage, trainer, cell_types)
    candidates = {"tuned": tuned, "half tuned": _blend(start, tuned)}
    complete = [counted_clicks(example) for example in training if example.is_complete]
    if complete and tuple(cell_types) == start.spec.cell_types:
        least = unbiased_confidence(predict(start, complete, device))
        candidates["threshold moved"] = _leaning_to(start, least)

    first = predict(start, held_out, device)
    before = [p.centres_px[p.confidence >= start.spec.thresholds["min_confidence"]] for p in first]
    scores = {"start": click_scores(_with_type_names(start, cell_types), first, before)}
    for name, model in candidates.items():
        scores[name] = click_scores(model, predict(model, held_out, device), before)
    best = max(candidates, key=lambda name: _merit(scores[name]))
    is_better = _merit(scores[best]) > _merit(scores["start"]) + _LEAST_GAIN
    changes = ", ".join(
        f"{name} {scores['start'].get(name, 0):.3f} to {value:.3f}"
        for name, value in scores[best].items()
    )
    verdict = "The model got better." if is_better else f"Nothing beat the start, so {_UNCHANGED}"
    rows = [
        {"model": name, "chosen": "yes" if name == (best if is_better else "start") else "", **row}
        for name, row in scores.items()
    ]
    pictures = _pictures(held_out, (start, candidates[best]), trainer)
    notes = [verdict, f"On held-out clicks, from the start to the best: {changes}."]
    return Outcome(candidates[best] if is_better else start, notes, rows, pictures)


def _trained(
    start: ModelFile,
    training: Sequence[Example],
    stage: TuningStage,
    trainer: Trainer,
    cell_types: Sequence[str],
) -> ModelFile:
    assert start.spec.mpp
    spec = votes_spec(
        architecture_of(start.spec),
        VoteThresholds(**start.spec.thresholds),
        cell_types=cell_types,
        mpp=start.spec.mpp,
        description=start.spec.description,
    )
    teacher = Teacher(start, trainer.device.type)
    examples = [dense_example(example, spec.cell_types, teacher) for example in training]
    torch.manual_seed(trainer.seed)
    network = continued(spec, start)
    lesson = MaskLesson(examples, draw_shares(training), stage.batches, spec, lambda network: {})
    arrays = [array for each in examples for array in (each.rgb, each.labels, each.type_shares)]
    sums = [zlib.crc32(np.ascontiguousarray(array).tobytes()) for array in arrays]
    trainer.timetable.plan({"tuning": stage.schedule.steps})
    trainer.keyed(sums, start.sha256, stage, cell_types).fit(
        "tuning", network, lesson, stage.schedule
    )
    return calibrated(network, spec, lesson, [], None)


def _leaning_to(model: ModelFile, min_confidence: float) -> ModelFile:
    """Moves the threshold half way there, and not far.

    A threshold that gives a few crowded images their whole count fills the sparse ones with noise.
    """
    own = model.spec.thresholds["min_confidence"]
    change = np.clip((min_confidence - own) / 2, -_MOST_THRESHOLD_CHANGE, _MOST_THRESHOLD_CHANGE)
    return model.with_thresholds(min_confidence=round(float(own + change), 4))


def _blend(start: ModelFile, tuned: ModelFile) -> ModelFile:
    """The mean of the two models' weights. A head for other cell types is taken from `tuned`."""
    same_types = start.spec.cell_types == tuned.spec.cell_types

    def mean(name: str, new: np.ndarray) -> np.ndarray:
        if new.dtype.kind != "f" or (name.startswith("types.") and not same_types):
            return new
        return (start.tensors[name] + new) / 2

    return ModelFile(tuned.spec, {name: mean(name, new) for name, new in tuned.tensors.items()})


def _with_type_names(model: ModelFile, cell_types: Sequence[str]) -> ModelFile:
    return replace(model, spec=model.spec.model_copy(update={"cell_types": tuple(cell_types)}))


def _merit(scores: dict[str, float]) -> float:
    """Mending the clicked mistakes counts for nothing if much else changed with them."""
    if scores.get("unchanged", 1) < _LEAST_UNCHANGED:
        return -1
    rewarded = [scores[name] for name in ("f1", "clicks_right", "types_right") if name in scores]
    return float(np.mean(rewarded or [0])) - 0.2 * abs(scores.get("count_bias", 0))


def _pictures(
    held_out: Sequence[Example], models: tuple[ModelFile, ModelFile], trainer: Trainer
) -> list[Picture]:
    crowded_first = sorted(held_out, key=lambda e: -len(e.points_px) - len(e.false_px))
    caption = "Before, and the best after. Held-out clicks are yellow, or red if false."
    pictures = []
    for number, example in enumerate(crowded_first[:_MOST_PICTURES], 1):
        content = encoded(before_and_after(example, models), ".jpg")
        path = trainer.folder / PICTURES / f"before-and-after-{number}.jpg"
        written = trainer.outputs.write_or_divert(path, content)
        pictures.append(Picture(f"{PICTURES}/{written.name}", caption))
    return pictures
