"""A `votes` model at work: an engine runs its network, and the instance step follows."""

import math
from typing import Protocol

import numpy as np
from pydantic import Field, NonNegativeFloat

from wsipipe.models.engines.devices import Precision
from wsipipe.models.spec import Probability
from wsipipe.models.votes.blueprints import (
    FEATURE_SCALE,
    FEATURE_STRIDE_PX,
    TYPE_HEAD,
    blueprint,
)
from wsipipe.models.weights import ModelFile
from wsipipe.nuclei.features import mean_features
from wsipipe.nuclei.masks import Columns, Found, Masks
from wsipipe.nuclei.parts import Part, parts_of
from wsipipe.nuclei.votes import LOGIT_STEPS, instances_from_votes, unpacked_maps
from wsipipe.settings import Settings, validated

_WHOLE_AREA_UM2 = 20
_LEAST_CUT_PX = 400_000


class VoteThresholds(Settings):
    """A nucleus under 20 µm² has its confidence multiplied by (area / 20 µm²) ** `size_power`."""

    foreground: Probability = 0.5
    min_confidence: float = Field(default=0.6, ge=0, le=1)
    min_area_um2: NonNegativeFloat = 2
    size_power: float = Field(default=0.2, ge=0, le=1)
    doubt: float = Field(default=0, ge=0, le=10)


class Engine(Protocol):
    precision: str

    def __call__(self, rgb: np.ndarray) -> tuple[np.ndarray, ...]:
        """The outputs of the model's blueprint for uint8 (H, W, 3) RGB."""


class VoteSegmenter:
    """`in_parts` lets the network skip glass. A GPU is faster on whole windows of a few shapes."""

    def __init__(self, engine: Engine, model: ModelFile, *, in_parts: bool = False) -> None:
        assert model.spec.mpp
        self.engine, self.precision, self.model = engine, engine.precision, model
        self.thresholds = validated(VoteThresholds, model.spec.thresholds, "thresholds")
        self.pixel_um2, self.in_parts = model.spec.mpp**2, in_parts

    def __call__(self, rgb: np.ndarray, upscale: int, wanted: np.ndarray | None = None) -> Found:
        spec = self.model.spec
        # A small image has no glass worth skipping, and is spared loading the code that looks.
        if (
            wanted is not None
            and self.in_parts
            and rgb.size > 3 * _LEAST_CUT_PX
            and not wanted.all()
        ):
            parts = parts_of(wanted, spec.period_px, spec.halo_px)
            if len(parts) > 1:
                return self.nuclei_of(self._outputs_in(parts, rgb), upscale)
        return self.nuclei_of(self.engine(rgb), upscale)

    def _outputs_in(self, parts: list[Part], rgb: np.ndarray) -> tuple[np.ndarray, ...]:
        """The window's outputs, put together from its parts'. The rest is plain background."""
        wholes: list[np.ndarray] = []
        for seen, kept in parts:
            for place, output in enumerate(self.engine(rgb[seen.slices])):
                scale = output.shape[1] / seen.shape[0]
                if place == len(wholes):
                    shape = len(output), *(round(side * scale) for side in rgb.shape[:2])
                    wholes.append(np.full(shape, np.iinfo(output.dtype).min, output.dtype))
                source = output[:, *kept.relative_to(seen).resampled(scale).slices]
                wholes[place][:, *kept.resampled(scale).slices] = source
        return tuple(wholes)

    def nuclei_of(self, outputs: tuple[np.ndarray, ...], upscale: int) -> Found:
        maps, *features = outputs
        found = self._nuclei(unpacked_maps(maps), upscale)
        if not features:
            return found
        return found.with_columns(**self.types_of(found.masks, features[0], upscale))

    def foreground_logits(self, rgb: np.ndarray) -> np.ndarray:
        return foreground_logits(self.engine(rgb)[0])

    def _nuclei(self, maps: np.ndarray, upscale: int) -> Found:
        limits = self.thresholds
        min_area_px = limits.min_area_um2 / self.pixel_um2
        found = instances_from_votes(
            maps,
            foreground=limits.foreground,
            min_area_px=min_area_px,
            upscale=upscale,
            doubt=limits.doubt,
        )
        # Small objects are less often nuclei than the network believes.
        size = found.masks.areas_px() / (_WHOLE_AREA_UM2 / self.pixel_um2 * upscale**2)
        confidence = found.columns["confidence"] * size.clip(max=1) ** limits.size_power
        found = found.with_columns(confidence=(confidence := confidence.astype(np.float32)))
        return found.select(confidence >= limits.min_confidence)

    def types_of(self, masks: Masks, feature_map: np.ndarray, upscale: int) -> Columns:
        """The type of each mask, from the network's second output."""
        features = mean_features(masks, feature_map, FEATURE_STRIDE_PX * upscale) / FEATURE_SCALE
        chances = type_probabilities(self.model, features := features.astype(np.float32))
        return {
            "cell_type": np.array(self.model.spec.cell_types)[chances.argmax(axis=1)],
            "cell_type_probability": chances.max(axis=1),
            "features": features,
        }


def foreground_logits(packed_maps: np.ndarray) -> np.ndarray:
    return unpacked_maps(packed_maps)[0] / np.float32(LOGIT_STEPS)


def type_probabilities(model: ModelFile, features: np.ndarray) -> np.ndarray:
    """float32 (N, types), from the nuclei's `features`."""
    weight, bias = (model.tensors[f"{TYPE_HEAD}.{part}"] for part in ("weight", "bias"))
    # In float64, so that the result doesn't depend on how many nuclei the block holds.
    logits = features.astype(float) @ weight.reshape(len(bias), -1).T + bias
    odds = np.exp(logits - logits.max(axis=1, keepdims=True, initial=-math.inf))
    return (odds / odds.sum(axis=1, keepdims=True)).astype(np.float32)


def on_torch(model: ModelFile, device: str, precision: Precision) -> VoteSegmenter:
    from wsipipe.models.engines.torch_engine import TorchEngine
    from wsipipe.models.networks import load_weights
    from wsipipe.models.votes.network import RoundedOutputs, VoteNetwork

    network = RoundedOutputs(load_weights(VoteNetwork(model.spec), model))
    period_px = model.spec.period_px
    engine = TorchEngine(network, device, precision, period_px=period_px)
    return VoteSegmenter(engine, model)


def load(model: ModelFile, device: str, precision: Precision) -> VoteSegmenter:
    if device != "cpu":
        return on_torch(model, device, precision)
    from wsipipe.models.engines.openvino_engine import OpenVinoEngine

    return VoteSegmenter(
        OpenVinoEngine(blueprint(model.spec), model, precision), model, in_parts=True
    )
