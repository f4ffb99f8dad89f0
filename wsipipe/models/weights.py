"""Model files: one safetensors file that carries its own description. Nothing is unpickled."""

import hashlib
import json
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save
from upath import UPath

from wsipipe.errors import ModelError
from wsipipe.files.storage import Location, as_path, redacted
from wsipipe.models.spec import MODEL_FORMAT_VERSION, ModelSpec
from wsipipe.settings import validated

SHIPPED = {"default": "default", "fast": "default", "accurate": "accurate", "open": "open"}
"""The names of the models inside the package, with their files' stems."""

_LARGEST_BYTES = 4 << 30


def model_path(model: Location) -> UPath:
    if isinstance(model, str) and model in SHIPPED:
        return as_path(str(files("wsipipe.models") / f"{SHIPPED[model]}.safetensors"))
    return as_path(model)


@dataclass(frozen=True)
class ModelFile:
    spec: ModelSpec
    tensors: dict[str, np.ndarray]
    sha256: str = ""

    @classmethod
    def read(cls, model: Location) -> "ModelFile":
        path = model_path(model)
        name, remedy = (
            redacted(path),
            "Give default, accurate, open or a file made by `wsipipe train`.",
        )
        if not path.is_file():
            raise ModelError(f"{name}: no such model file. {remedy}")
        if path.stat().st_size > _LARGEST_BYTES:
            raise ModelError(f"{name}: over 4 GB, too large for a model. {remedy}")
        content = path.read_bytes()
        try:
            tensors = load(content)
            # The library gives the header only for local files, and models may be at a URL.
            header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
            stored = json.loads(header["__metadata__"]["wsipipe"])
            version = int(stored["format_version"])
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise ModelError(f"{name}: damaged, or not a wsipipe model. {remedy}") from None
        if version > MODEL_FORMAT_VERSION:
            raise ModelError(f"{name}: made by a later wsipipe. Upgrade wsipipe to use it.")
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise ModelError(f"{name}: some weights are not finite. Train it again.")
        return cls(validated(ModelSpec, stored, name), tensors, hashlib.sha256(content).hexdigest())

    def to_bytes(self) -> bytes:
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in self.tensors.items()}
        return save(tensors, {"wsipipe": self.spec.model_dump_json()})

    def with_thresholds(self, **thresholds: float) -> "ModelFile":
        spec = self.spec.model_copy(update={"thresholds": self.spec.thresholds | thresholds})
        return ModelFile(spec, self.tensors)
