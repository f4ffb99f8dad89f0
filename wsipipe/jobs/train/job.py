"""`train`: runs a recipe."""

import logging
import os
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, NonNegativeInt, PositiveFloat

from wsipipe.engine.compute import Compute
from wsipipe.engine.lock import locked
from wsipipe.errors import UsageError
from wsipipe.files.outputs import Outputs
from wsipipe.files.source import Source
from wsipipe.files.storage import PRIVATE_FOLDER, as_path, is_local
from wsipipe.models.engines.devices import Device, choose_device, require_torch
from wsipipe.results.layout import MODEL
from wsipipe.results.report.gallery import write_gallery
from wsipipe.settings import Settings, read_yaml, validated
from wsipipe.training.curves import training_curves
from wsipipe.training.recipe_paths import model_beside
from wsipipe.training.timetable import Timetable

log = logging.getLogger(__name__)

_Minutes = PositiveFloat | None
_LONGEST_ENDING_S = 1800


class _Heading(Settings):
    """What all recipes share. The other keys are the task's own."""

    model_config = ConfigDict(extra="allow")

    task: Literal["masks", "points", "edges"]
    seed: NonNegativeInt = 0


def _with_variables(value: Any, source: Path) -> Any:
    if isinstance(value, dict):
        return {key: _with_variables(item, source) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_variables(item, source) for item in value]
    if not isinstance(value, str):
        return value

    def folder(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise UsageError(f"{source}: needs the variable {match[1]}. Set it to the data folder.")
        return str(as_path(os.environ[match[1]]))

    return re.sub(r"^\$\{?(\w+)\}?", folder, value)


def _adopt_earlier_outputs(outputs: Outputs) -> None:
    """Release 0.1.0 kept no receipts, but its checkpoints show which files it wrote.

    Later releases keep theirs in a folder of their own, so they are never taken for those.
    """
    private, folder = Path(outputs.folder.path, PRIVATE_FOLDER), outputs.folder
    checkpoints = list(private.glob("*.checkpoint"))
    if checkpoints:
        # The model is written after the last checkpoint, once its thresholds are measured.
        ended_s = max(path.stat().st_mtime for path in checkpoints) + _LONGEST_ENDING_S
        stages = {path.name.partition("-")[0] for path in checkpoints}
        own = [f"{stage}{ending}" for stage in stages for ending in (".log.csv", ".safetensors")]
        for name in (MODEL, "split.csv", "test.json", *own):
            outputs.adopt(folder / name, written_by_s=ended_s)


def train(
    recipe: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    minutes: float | None = None,
    device: Device = "auto",
    compute: Compute = Compute(),
) -> Path:
    """Train the model that a YAML recipe describes, and return the model file's path.

    The same call again resumes from the last checkpoint. With `minutes`, the recipe's schedules are
    stretched or shortened to take about that long. `compute.workers` is also the number of training
    threads; a cluster serves only the stages that map over images.
    """
    require_torch("Training")
    source, folder = Path(recipe).absolute(), as_path(out)
    if not isinstance(written := read_yaml(source), dict):
        raise UsageError(f"{source}: holds no keys. Start with a line such as `task: masks`.")
    heading = validated(_Heading, _with_variables(written, source), source)
    values = heading.model_extra or {}
    timetable = Timetable(validated(_Minutes, minutes, "minutes"))
    if not is_local(folder):
        raise UsageError(f"{folder}: training needs a local folder for its checkpoints.")
    named = (values.get(key) for key in ("start_from", "teacher", "encoder_weights"))
    inputs = [model_beside(source, name) for name in named if isinstance(name, str)]
    outputs = Outputs(folder, "train", Source.of(as_path(source)), [as_path(source), *inputs])
    chosen = choose_device(validated(Device, device, "device"))
    with locked(folder):
        _adopt_earlier_outputs(outputs)
        outputs.check(folder / MODEL)
        # Imported late, so that this function's help can be read where torch isn't installed.
        from wsipipe.jobs.train.run import run_recipe

        outcome, logs = run_recipe(
            heading.task, values, source, heading.seed, outputs, timetable, chosen, compute
        )
        outputs.write(folder / MODEL, outcome.model.to_bytes())
        write_gallery(
            folder,
            f"Training: {source.name}",
            outcome.rows,
            notes=outcome.notes,
            overview=outcome.pictures,
            charts=training_curves(logs),
        )
    for note in outcome.notes:
        log.warning("%s", note)
    return Path(folder.path, MODEL)
