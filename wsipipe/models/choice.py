"""A small description of the chosen model, which tasks carry and workers load once."""

import re
import threading
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from upath import UPath

from wsipipe.errors import ClusterError, ModelError
from wsipipe.files.storage import Location, redacted
from wsipipe.models.engines.devices import Device, Precision, choose_device, require_torch
from wsipipe.models.families import finds_nuclei, load_segmenter
from wsipipe.models.function_model import FunctionModel, NucleusFinder, import_function_model
from wsipipe.models.segmenter import Segmenter
from wsipipe.models.spec import ModelSpec
from wsipipe.models.weights import ModelFile, model_path
from wsipipe.nuclei.grid import Tiling

Model = Location | FunctionModel | NucleusFinder

_LOADING = threading.Lock()


def tiling_of(spec: ModelSpec) -> Tiling:
    sizes = spec.model_dump(include={"mpp", "period_px", "halo_px", "block_px"})
    return Tiling(**sizes, upscale=2 if (spec.mpp or 0) > 0.3 else 1)


@dataclass(frozen=True, kw_only=True)
class ModelChoice:
    """`source` is a model file, a function, or the folder in which to look for module `name`."""

    name: str
    sha256: str
    tiling: Tiling
    cell_types: tuple[str, ...] = ()
    """The types that a model file declares. A function's are known only from its results."""
    device: Device
    precision: Precision
    source: UPath | FunctionModel | str = field(compare=False)

    def load(self) -> Segmenter:
        with _LOADING:
            return _load(self)


def choose_model(model: Model, device: Device, precision: Precision) -> ModelChoice:
    source: UPath | FunctionModel | str
    cell_types: tuple[str, ...] = ()
    if callable(model):
        source = own = model if isinstance(model, FunctionModel) else FunctionModel(model)
        name = getattr(own.function, "__qualname__", type(own.function).__name__)
        sha256, tiling = own.sha256(), own.tiling
    elif isinstance(model, str) and re.fullmatch(r"[\w.]+:[\w.]+", model):
        own = import_function_model(name := model, source := str(Path.cwd()))
        sha256, tiling = own.sha256(), own.tiling
    else:
        name, source, file = redacted(model), model_path(model), ModelFile.read(model)
        if not finds_nuclei(file.spec):
            raise ModelError(f"{name}: finds edges, not nuclei. Use it with `wsipipe edges`.")
        if file.spec.family != "votes":
            require_torch(f"{name}, a model of the {file.spec.family} family,")
        sha256, tiling, cell_types = file.sha256, tiling_of(file.spec), file.spec.cell_types
    return ModelChoice(
        name=name,
        sha256=sha256,
        tiling=tiling,
        cell_types=cell_types,
        device=device,
        precision=precision,
        source=source,
    )


@lru_cache(maxsize=2)
def _load(choice: ModelChoice) -> Segmenter:
    if isinstance(choice.source, FunctionModel):
        return choice.source  # type: ignore[return-value]
    if isinstance(choice.source, str):
        return import_function_model(choice.name, choice.source)  # type: ignore[return-value]
    file = ModelFile.read(choice.source)
    if file.sha256 != choice.sha256:
        raise ClusterError(f"{choice.name}: the model changed during the run. Run it again.")
    return load_segmenter(file, choose_device(choice.device), choice.precision)
