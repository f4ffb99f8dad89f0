"""The base of all settings: frozen, and validated once, where they enter."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from wsipipe.errors import UsageError

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def validated(kind: "TypeForm[T]", values: Any, source: object) -> T:
    """Build `kind` from plain values, or raise a UsageError naming `source` and each bad key."""
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise UsageError(f"{source}: {'; '.join(f.removeprefix(': ') for f in faults)}") from None


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"{path}: can't be read as YAML ({error}). Correct the file.") from None
