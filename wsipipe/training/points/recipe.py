"""Recipes with `task: points`, and the defaults that each preset gives them."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveFloat, model_validator

from wsipipe.models.centres.spec import PointArchitecture, Preset
from wsipipe.pseudolabels.labels import Method
from wsipipe.settings import Settings, validated
from wsipipe.training.loop import Schedule
from wsipipe.training.masks.lesson import Batches
from wsipipe.training.masks.recipe import TypeName
from wsipipe.training.points.lesson import Averaging, Loss, PointBatches, Teaching
from wsipipe.training.tuning.fine_tune import TuningStage

_PRESETS: dict[str, dict[str, Any]] = {
    "fast": {
        "tuning": TuningStage().model_dump(),
        "schedule": {"steps": 400, "review_every": 100},
        "outlines": {"schedule": {"steps": 4000}, "batches": {"immunostain_share": 0}},
    },
    "paper": {
        "model_mpp": 0.25,
        "method": "paper",
        "encoder_weights": "timm/resnet34.a1_in1k",
        "restart": True,
        "batches": {"size": 8, "side_px": 224, "augmentation": "paper"},
        # An epoch of 30 images in 16 patches each is 60 steps.
        "schedule": {
            "steps": 7200,
            "review_every": 60,
            "optimiser": "adam",
            "rate": 1e-4,
            "weight_decay": 1e-4,
            "decay_share": 0,
            "frozen_norm_share": 0,
        },
        "averaging": {"alpha": 0.1, "start_share": 0.5},
    },
}
_KEYS_OF_THE_ROUNDS = (
    "modules",
    "radii_um",
    "method",
    "restart",
    "batches",
    "schedule",
    "loss",
    "averaging",
)
"""The rounds don't earn their time before the last stage, so they run only for one of these."""
_CROP_MULTIPLE_PX = {"fast": 56, "paper": 224}


class Modules(Settings):
    """Attention is guided by the Gaussian branches, and so goes off with them."""

    gaussians: bool = True
    attention: bool = True
    label_update: bool = True


class OutlineStage(Settings):
    """The last stage: an ordinary `fast` network learns from the outlines fitted to the clicks."""

    batches: Batches = Batches()
    schedule: Schedule = Schedule()


class PointRecipe(Settings):
    """`mpp` serves images without their own; `mpp_of` overrides it by name."""

    images: str
    points: str
    mpp: PositiveFloat | None = None
    mpp_of: dict[str, PositiveFloat] = Field(default_factory=dict)
    hold_out: tuple[str, ...] = ()
    description: str = ""

    preset: Preset = "fast"
    model_mpp: PositiveFloat = 0.5
    modules: Modules = Modules()
    radii_um: tuple[PositiveFloat, ...] = Field(default=(1.75, 2.25, 2.75, 3.25), max_length=8)
    encoder_weights: str | None = None
    start_from: str | None = None
    complete: bool | None = None
    cell_types: tuple[TypeName, ...] | None = Field(default=None, max_length=64)
    tuning: TuningStage = TuningStage()

    method: Method = "ellipses"
    rounds: int = Field(default=2, ge=0, le=10)
    restart: bool = False
    batches: PointBatches = PointBatches()
    schedule: Schedule = Schedule()
    loss: Loss = Loss()
    averaging: Averaging = Averaging()
    outlines: OutlineStage | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.batches.side_px % (multiple := _CROP_MULTIPLE_PX[self.preset]):
            raise ValueError(f"batches.side_px must be a multiple of {multiple}")
        if self.preset == "fast" and self.encoder_weights:
            raise ValueError("encoder_weights are for the paper preset; use start_from")
        if self.preset == "paper" and self.outlines:
            raise ValueError("outlines are for the fast preset; remove them")
        if not self.rounds and not self.outlines:
            raise ValueError("with no rounds and no outlines, nothing would be trained")
        return self

    @property
    def rounds_run(self) -> int:
        """A second round only relabels, so it is left out when the label update is off."""
        return self.rounds if self.modules.label_update else min(self.rounds, 1)

    @property
    def architecture(self) -> PointArchitecture:
        branches = len(self.radii_um) if self.modules.gaussians else 0
        attention = self.modules.attention and branches > 0
        return PointArchitecture(preset=self.preset, branches=branches, attention=attention)

    @property
    def teaching(self) -> Teaching:
        steps, radii_um = self.schedule.steps, self.radii_um[: self.architecture.branches]
        first = round(steps * self.averaging.start_share) if self.modules.label_update else steps
        return Teaching(
            self.batches, self.loss, radii_um, self.averaging.alpha, range(first, steps)
        )


def _merged(defaults: Any, values: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(values, dict)):
        return values
    return defaults | {key: _merged(defaults.get(key), value) for key, value in values.items()}


def read_recipe(values: dict[str, Any], source: Path) -> PointRecipe:
    defaults = _PRESETS.get(str(values.get("preset", "fast")), {})
    has_last_stage = values.get("outlines", defaults.get("outlines")) is not None
    if has_last_stage and not values.keys() & _KEYS_OF_THE_ROUNDS:
        defaults = defaults | {"rounds": 0}
    return validated(PointRecipe, _merged(defaults, values), source)
