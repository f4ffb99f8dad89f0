"""The names of the files in an output folder, and the version of their format."""

from typing import Any

from upath import UPath

from wsipipe.errors import ResultError
from wsipipe.files.storage import redacted

FORMAT_VERSION = 1

COUNTS = "counts.csv"
REPORT = "report.html"
MODEL = "model.safetensors"

NUCLEI = "nuclei.parquet"
LABELS = "labels.ome.zarr"
TISSUE = "tissue.png"
PICTURES = "pictures"
RUN = "run.json"
SLIDE_FILES = (NUCLEI, LABELS, TISSUE, PICTURES, RUN)
"""What a slide's folder holds. `RUN` arrives last, so a folder that has it is complete."""


def check_format(stored: dict[str, Any], path: UPath, latest: int = FORMAT_VERSION) -> None:
    if stored["format_version"] > latest:
        raise ResultError(
            f"{redacted(path)}: written by a later wsipipe. Upgrade wsipipe to use it."
        )
