"""Learning nuclei and their types from labelled pixels."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from wsipipe.models.spec import ModelSpec
from wsipipe.settings import Settings
from wsipipe.training.augment import colour
from wsipipe.training.augment.crops import View
from wsipipe.training.augment.debris import inked_glass, with_debris
from wsipipe.training.augment.immunostain import as_immunostain
from wsipipe.training.augment.lone_nuclei import lone_nuclei
from wsipipe.training.examples import DenseExample, Example
from wsipipe.training.loop import Lesson, Review
from wsipipe.training.masks.targets import from_masks

_TYPE_LOSS_WEIGHT = 0.3


class Batches(Settings):
    """Each `share` is the part of the crops that get that change."""

    size: PositiveInt = 10
    side_px: int = Field(default=112, ge=32, multiple_of=8)
    stain_strength: NonNegativeFloat = 1
    immunostain_share: float = Field(default=0.1, ge=0, le=1)
    colour_noise_share: float = Field(default=colour.COLOUR_NOISE_SHARE, ge=0, le=0.7)
    ink_share: float = Field(default=0.025, ge=0, le=1)
    lone_share: float = Field(default=0, ge=0, le=1)
    debris_share: float = Field(default=0, ge=0, le=1)
    enlarged_share: float = Field(default=0, ge=0, le=1)
    grey_share: float = Field(default=0, ge=0, le=1)


def draw_shares(examples: Sequence[Example]) -> np.ndarray:
    """Large and crowded images teach more, but the empty ones must be seen too."""
    areas = np.array([example.rgb[..., 0].size * example.mpp**2 / 1000 for example in examples])
    counts = np.array([len(example.points_px) for example in examples])
    shares = areas * np.sqrt(counts / areas + 1)
    return shares / shares.sum()


class MaskLesson(Lesson):
    """`chances` says how often each example is drawn, and `validate` scores a network."""

    def __init__(
        self,
        examples: Sequence[DenseExample],
        chances: np.ndarray,
        batches: Batches,
        spec: ModelSpec,
        validate: Callable[[nn.Module], dict[str, float]],
    ) -> None:
        super().__init__()
        self.examples, self.chances = examples, chances / chances.sum()
        assert spec.mpp
        side_px = math.ceil(batches.side_px / spec.period_px) * spec.period_px
        self.batches = batches.model_copy(update={"side_px": side_px})
        self.mpp, self.validate = spec.mpp, validate

    def _view(self, example: DenseExample, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        """A random crop, and its labels at twice the size."""
        batches, scale = self.batches, self.mpp / example.mpp
        if rng.random() < batches.ink_share:
            return inked_glass(batches.side_px, rng), np.zeros((2 * batches.side_px,) * 2, np.int32)
        is_enlarged = rng.random() < batches.enlarged_share
        if is_enlarged:  # Giant nuclei are too rare in the data to be learnt from it.
            scale /= colour.log_uniform(rng, 1.5, 3.5)
        view = View.random(example.rgb.shape, batches.side_px, scale, rng)
        rgb, labels = view.of_rgb(example.rgb), view.of_labels(example.labels, zoom=2)
        if rng.random() < batches.immunostain_share and example.is_he:
            rgb = as_immunostain(rgb, labels[::2, ::2], rng)
            strength = rng.uniform(0, 0.5)
            # A pale nucleus in brown cytoplasm and a vacuole look much alike.
            if rng.random() < 3 * batches.debris_share:
                rgb, labels = with_debris(rgb, labels, rng, vacuole_share=1)
        else:
            strength = min(1, rng.uniform(0, 1.5))
        if rng.random() < batches.debris_share:
            rgb, labels = with_debris(rgb, labels, rng)
        return colour.restain(rgb, rng, batches.stain_strength * strength), labels

    def _crop(self, example: DenseExample, rng: Generator) -> tuple[np.ndarray, ...]:
        if rng.random() < self.batches.lone_share:
            rgb, labels = lone_nuclei(self.batches.side_px, self.mpp, rng)
            shares = np.zeros((labels.max() + 1, example.type_shares.shape[1]), np.float32)
            for vacuole_share in (0, 1):
                if rng.random() < 0.6:
                    rgb, labels = with_debris(rgb, labels, rng, vacuole_share=vacuole_share)
        else:
            (rgb, labels), shares = self._view(example, rng), example.type_shares
        if rng.random() < self.batches.grey_share:
            rgb = colour.in_grey(rgb)
        rgb = colour.rescan(rgb, rng, self.batches.colour_noise_share)
        return rgb, *from_masks(labels, self.mpp, shares)

    def batch(self, rng: Generator) -> list[np.ndarray]:
        # Evenly spaced draws give each batch its share of each set, which steadies batch norm.
        draws = (np.arange(self.batches.size) + rng.random(self.batches.size)) / self.batches.size
        chosen = np.searchsorted(np.cumsum(self.chances)[:-1], draws)
        crops = [self._crop(self.examples[index], rng) for index in chosen]
        images, *targets = (np.stack(maps) for maps in zip(*crops, strict=True))
        return [images.transpose(0, 3, 1, 2), *targets]

    def loss(self, output: Sequence[Tensor], targets: list[Tensor]) -> Tensor:
        (maps, *type_logits), (*outline_targets, types) = output, targets
        loss = _outline_loss(maps, *outline_targets)
        if not type_logits:
            return loss
        surprise = -(type_logits[0].log_softmax(dim=1) * types).sum()
        # The constant keeps a batch with few typed nuclei from counting as much as a full one.
        return loss + _TYPE_LOSS_WEIGHT * surprise / (types.sum() + 0.02 * types[:, 0].numel())

    def review(self, network: nn.Module, step: int) -> Review:
        return Review(self.validate(network))


def _outline_loss(
    maps: Tensor,
    foreground: Tensor,
    centre: Tensor,
    weight: Tensor,
    offsets: Tensor,
    offset_weight: Tensor,
) -> Tensor:
    logit, centre_logit, steps = maps.contiguous().split([1, 1, 2], dim=1)
    logit, centre_logit = logit.squeeze(1), centre_logit.squeeze(1)
    weighted = torch.sigmoid(logit) * weight
    total = (weighted + foreground * weight).sum()
    dice = 1 - (2 * (weighted * foreground).sum() + 1) / (total + 1)
    step_error = F.smooth_l1_loss(steps, offsets, reduction="none", beta=0.1).sum(dim=1)
    return (
        F.binary_cross_entropy_with_logits(logit, foreground, weight)
        + 0.5 * dice
        + 3 * F.binary_cross_entropy_with_logits(centre_logit, centre, weight)
        + 3 * (step_error * offset_weight).mean()
    )
