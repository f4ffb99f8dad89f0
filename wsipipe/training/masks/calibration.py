"""What is measured of a `votes` network once it is trained: its threshold and its int8 ranges."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import nn

from wsipipe.models.networks import to_model_file
from wsipipe.models.spec import ModelSpec
from wsipipe.models.weights import ModelFile
from wsipipe.training.examples import Example
from wsipipe.training.loop import Lesson
from wsipipe.training.masks.validation import Prediction, predict

Aim = Literal["scores", "count"]
"""What `min_confidence` is chosen for: the best F1 and PQ, or the right total count."""

_CONFIDENCES = np.arange(0.3, 0.81, 0.02).round(2)
_RANGE_BATCHES = 24
_RANGE_QUANTILE = 0.99995


def calibrated(
    network: nn.Module,
    spec: ModelSpec,
    lesson: Lesson,
    sources: Sequence[Sequence[Example]],
    aim: Aim | None,
) -> ModelFile:
    """The finished model. Without an `aim`, or marked images, `min_confidence` stays as it is."""
    spec = spec.model_copy(update={"activation_ranges": _activation_ranges(network, lesson)})
    model, device = to_model_file(network, spec), next(network.parameters()).device.type
    complete = [[example for example in source if example.is_complete] for source in sources]
    if aim is None or not any(complete):
        return model
    if aim == "count":
        least = unbiased_confidence(
            [p for source in complete for p in predict(model, source, device)]
        )
    else:
        least = _for_the_scores([predict(model, source, device) for source in sources if source])
    return model.with_thresholds(min_confidence=least)


def unbiased_confidence(predictions: Sequence[Prediction]) -> float:
    """The least confidence at which the total count comes out right."""
    ranked = np.append(np.sort(np.concatenate([p.confidence for p in predictions]))[::-1], 0)
    true_count = sum(len(p.example.points_px) for p in predictions)
    return round(float(ranked[min(max(true_count - 1, 0), len(ranked) - 1)]), 4)


def _for_the_scores(sources: Sequence[Sequence[Prediction]]) -> float:
    """Each source counts equally, so that no one lab's idea of a nucleus decides.

    Within a source an image counts by its nuclei, or one nucleus of a tiny image could decide.
    """

    def merit_on(source: Sequence[Prediction], least: float) -> float:
        rows = [prediction.scores(least) for prediction in source]
        merits = [(row["f1"] + row.get("pq", row["f1"])) / 2 for row in rows]
        return float(np.average(merits, weights=[len(p.example.points_px) + 1 for p in source]))

    def merit(least: float) -> float:
        return sum(merit_on(source, least) for source in sources)

    return float(max(_CONFIDENCES, key=merit))


@torch.no_grad()
def _activation_ranges(network: nn.Module, lesson: Lesson) -> dict[str, float]:
    """A high quantile of each convolution's input, over augmented crops."""
    seen = defaultdict(list)

    def note(name: str, layer: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        values = inputs[0].flatten()
        beyond = max(1, round(len(values) * (1 - _RANGE_QUANTILE)))
        seen[name].append(values.topk(beyond).values[-1].item())

    layers = [(name, m) for name, m in network.named_modules() if isinstance(m, nn.Conv2d)]
    hooks = [layer.register_forward_pre_hook(partial(note, name)) for name, layer in layers]
    for seed in range(_RANGE_BATCHES):
        images = torch.from_numpy(lesson.batch(np.random.default_rng(seed))[0])
        network(images.to(next(network.parameters())))
    for hook in hooks:
        hook.remove()
    return {name: max(float(np.quantile(values, 0.75)), 1e-3) for name, values in seen.items()}
