"""The one training loop. What is learnt, from masks, points or edges, is a `Lesson`."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from upath import UPath

from wsipipe.errors import ModelError
from wsipipe.files.csv_table import csv_bytes
from wsipipe.files.outputs import Outputs
from wsipipe.files.storage import PRIVATE_FOLDER, digest
from wsipipe.models.engines.torch_engine import has_bfloat16
from wsipipe.settings import Settings
from wsipipe.training.muon import Muon
from wsipipe.training.timetable import Timetable

CHECKPOINT_EVERY_S = 30
_WARM_UP_STEPS = 100

OnStep = Callable[[str, int, int], None]
"""Told the stage's name, the steps done and the steps in all."""


class Schedule(Settings):
    steps: PositiveInt = 2000
    review_every: PositiveInt = 500
    optimiser: Literal["muon", "adam"] = "muon"
    rate: PositiveFloat = 6e-3
    betas: tuple[float, float] = (0.9, 0.99)
    encoder_rate_share: float = Field(
        default=1, gt=0, le=1, description="spares pretrained weights"
    )
    weight_decay: NonNegativeFloat = 0.05
    decay_share: float = Field(
        default=0.7, ge=0, le=1, description="last share of steps; the rate falls"
    )
    frozen_norm_share: float = Field(default=0.1, ge=0, le=1, description="last share of steps")

    def rate_at(self, step: float) -> float:
        if self.decay_share == 0:
            return self.rate
        rising = (step + 1) / min(_WARM_UP_STEPS, self.steps / 10)
        falling = (1 - step / self.steps) / self.decay_share
        return self.rate * min(1, rising, falling)


@dataclass(frozen=True)
class Review:
    """A lesson's verdict: scores for the log, a factor on the rate, and whether to stop."""

    scores: dict[str, float] = field(default_factory=dict)
    rate_factor: float = 1
    stop: bool = False


class Lesson(ABC):
    """Data, loss and validation. `state` is checkpointed: tensors, numbers, lists and dicts."""

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}

    @abstractmethod
    def batch(self, rng: np.random.Generator) -> list[np.ndarray]:
        """The network's input, then whatever `loss` needs. All chance comes from `rng`."""

    @abstractmethod
    def loss(self, output: Any, targets: list[Tensor]) -> Tensor: ...

    @abstractmethod
    def review(self, network: nn.Module, step: int) -> Review:
        """Score the network, every `review_every` steps and after the last. Gradients are off."""


def _optimisers(network: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    rate, decay = schedule.rate, schedule.weight_decay
    share = schedule.encoder_rate_share

    def groups(weights: dict[str, Tensor]) -> list[dict[str, Any]]:
        encoder = [w for name, w in weights.items() if name.startswith("encoder.")]
        others = [w for name, w in weights.items() if not name.startswith("encoder.")]
        return [{"params": encoder, "rate_share": share}, {"params": others, "rate_share": 1}]

    weights: dict[str, Tensor] = dict(network.named_parameters())
    if schedule.optimiser == "adam":
        return [torch.optim.Adam(groups(weights), rate, schedule.betas, weight_decay=decay)]
    hidden = {name: w for name, w in weights.items() if w.ndim > 1 and min(w.shape[:2]) > 16}
    rest = {name: w for name, w in weights.items() if name not in hidden}
    adam = torch.optim.AdamW(groups(rest), rate, schedule.betas, weight_decay=0, fused=True)
    return [adam, Muon(groups(hidden), lr=rate, weight_decay=decay)]


class _Run:
    """All that a checkpoint holds, so that a resumed run equals an unbroken one."""

    def __init__(self, network: nn.Module, lesson: Lesson, schedule: Schedule, path: Path) -> None:
        self.network, self.lesson, self.path = network, lesson, path
        self.optimisers = _optimisers(network, schedule)
        self.progress: dict[str, Any] = {
            "step": 0,
            "place": 0,  # in the schedule: the step, unless a time limit sets the pace
            "rate_factor": 1.0,
            "stop": False,
            "losses": [],
            "log": [],
        }
        if path.exists():
            saved = torch.load(path, map_location="cpu", weights_only=True)
            network.load_state_dict(saved["network"])
            for optimiser, state in zip(self.optimisers, saved["optimisers"], strict=True):
                optimiser.load_state_dict(state)
            lesson.state, self.progress = saved["lesson"], saved["progress"]
        self.saved_at_s = time.monotonic()

    def save(self) -> None:
        saved = {
            "network": self.network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "lesson": self.lesson.state,
            "progress": self.progress,
        }
        torch.save(saved, partial := self.path.with_suffix(".partial"))
        partial.replace(self.path)
        self.saved_at_s = time.monotonic()

    def learn(self, schedule: Schedule, seed: int, device: torch.device) -> None:
        step, place = self.progress["step"], self.progress["place"]
        rng = np.random.default_rng([seed, step])
        torch.manual_seed(int(rng.integers(2**31)))
        # Ending on the running statistics lets the weights settle on what inference will use.
        frozen = place >= schedule.steps * (1 - schedule.frozen_norm_share)
        for module in self.network.modules():
            module.training = not (frozen and isinstance(module, nn.BatchNorm2d))
        images, *targets = (torch.from_numpy(a).to(device) for a in self.lesson.batch(rng))
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            output = self.network(images.float().contiguous(memory_format=torch.channels_last))
        output = output.float() if isinstance(output, Tensor) else [o.float() for o in output]
        loss = self.lesson.loss(output, targets)
        if not loss.isfinite():
            raise ModelError(f"The loss is not finite at step {step}. Lower the recipe's rate.")
        self.network.zero_grad()
        loss.backward()
        rate = schedule.rate_at(place) * self.progress["rate_factor"]
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["rate_share"]
            optimiser.step()
        self.progress["losses"].append(loss.item())
        self.progress["step"] += 1

    def review(self) -> None:
        progress = self.progress
        with torch.no_grad():
            review = self.lesson.review(self.network.eval(), int(progress["place"]))
        scores = {"loss": np.mean(progress["losses"]), **review.scores}
        log = progress["log"]
        log.append({"step": progress["step"]} | {k: round(float(v), 5) for k, v in scores.items()})
        progress.update(losses=[], rate_factor=review.rate_factor, stop=review.stop)


@dataclass(frozen=True)
class Trainer:
    """Where and on what a recipe's stages run. `logs` gathers each stage's rows for the report."""

    outputs: Outputs
    seed: int
    device: torch.device
    on_step: OnStep = lambda stage, done, total: None
    timetable: Timetable = field(default_factory=Timetable)
    logs: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    key: str = ""

    @property
    def folder(self) -> UPath:
        return self.outputs.folder

    def keyed(self, *parts: object) -> "Trainer":
        """Name all that the weights depend on, so that another run's checkpoint is never used."""
        return replace(self, key=digest(self.key, *parts))

    def fit(self, stage: str, network: nn.Module, lesson: Lesson, schedule: Schedule) -> None:
        """Train in place, resuming from the stage's checkpoint and logging to `STAGE.log.csv`."""
        key = digest(self.key, self.timetable.minutes)
        checkpoint = Path(self.folder.path, PRIVATE_FOLDER, "checkpoints", f"{stage}-{key}")
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        run = _Run(network, lesson, schedule, checkpoint)
        progress, every = run.progress, schedule.review_every
        self.logs[stage] = progress["log"]
        first_place, started_s = progress["place"], time.monotonic()
        is_finished = first_place >= schedule.steps
        limit_s = None if is_finished else self.timetable.seconds_for(stage, first_place)
        while (before := progress["place"]) < schedule.steps and not progress["stop"]:
            run.learn(schedule, self.seed, self.device)
            place = before + 1
            if limit_s is not None:
                spent = min((time.monotonic() - started_s) / limit_s, 1)
                place = schedule.steps - (1 - spent) * (schedule.steps - first_place)
            progress["place"] = place
            due = place // every > before // every or place >= schedule.steps
            if due:
                run.review()
                self._write_log(stage, warn=False)
            if due or time.monotonic() - run.saved_at_s > CHECKPOINT_EVERY_S:
                run.save()
            self.on_step(stage, int(place), schedule.steps)
        self._write_log(stage, warn=True)
        network.eval()

    def _write_log(self, stage: str, *, warn: bool) -> None:
        rows = self.logs[stage]
        content = csv_bytes(list({column: None for row in rows for column in row}), rows)
        self.outputs.write_or_divert(self.folder / f"{stage}.log.csv", content, warn=warn)
