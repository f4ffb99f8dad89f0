"""One slide's job, and the scratch files through which its tasks hand on their results."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import PositiveFloat, PositiveInt
from safetensors import SafetensorError
from safetensors.numpy import load, save
from upath import UPath

from wsipipe.errors import ResultError
from wsipipe.files.storage import remove, write_bytes
from wsipipe.models.choice import ModelChoice
from wsipipe.models.engines.devices import Device, Precision
from wsipipe.nuclei.grid import Block, Grid
from wsipipe.nuclei.masks import Masks
from wsipipe.slides.colour.profile import ColourSettings
from wsipipe.slides.slide import Slide

Arrays = dict[str, np.ndarray]


class SegmentSettings(ColourSettings):
    mpp: PositiveFloat | None = None
    force_mpp: PositiveFloat | None = None
    find_tissue: bool = True
    block_size_px: PositiveInt | None = None
    device: Device = "auto"
    precision: Precision = "auto"


@dataclass(frozen=True, kw_only=True)
class SlideJob:
    """What every task of a slide carries.

    Each run has its own `scratch` folder, so the workers of a killed run can't write into it. The
    folders beside it belong to earlier runs with the same `key`, and their blocks are reused.
    """

    name: str
    source: UPath | Slide
    roi: UPath | None
    settings: SegmentSettings
    model: ModelChoice
    key: str
    scratch: UPath

    @property
    def staged(self) -> UPath:
        return self.scratch / "staged"

    def slide(self) -> Slide:
        if isinstance(self.source, Slide):
            return self.source
        return _open(self.source, self.settings.mpp, self.settings.force_mpp, self.scratch)


@lru_cache(maxsize=2)
def _open(path: UPath, mpp: float | None, force_mpp: float | None, run: UPath) -> Slide:
    """`run` keeps a long-lived worker from serving a replaced file out of its cache."""
    return Slide.open(path, mpp=mpp, force_mpp=force_mpp)


class StoredBlock(NamedTuple):
    """A block and the run whose scratch folder holds, or will hold, its instances."""

    block: Block
    run: str
    suffix: str = ""

    @property
    def file_name(self) -> str:
        return f"block-{self.block.row}-{self.block.column}{self.suffix}"

    def path(self, job: SlideJob) -> UPath:
        return job.scratch.parent / self.run / self.file_name

    def read(self, job: SlideJob) -> tuple[Masks, Arrays]:
        arrays = read_arrays(self.path(job))
        return Masks(arrays["starts"], arrays["runs"]), arrays

    def _rows_path(self, job: SlideJob) -> UPath:
        # Apart from the masks, which linking and painting read several times.
        return self.path(job).with_name(f"rows-of-{self.file_name}")

    def read_rows(self, job: SlideJob) -> pa.Table:
        try:
            return pa.ipc.open_stream(read_arrays(self._rows_path(job))["arrow"]).read_all()
        except ResultError:
            remove(self.path(job))  # so that the next run does this block again
            raise

    def write(self, job: SlideJob, masks: Masks, rows: pa.Table, arrays: Arrays) -> None:
        """The masks go last, because their file is the sign that the block is finished."""
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.schema) as stream:
            stream.write_table(rows)
        write_arrays(self._rows_path(job), {"arrow": np.frombuffer(sink.getvalue(), np.uint8)})
        own = {"starts": masks.starts, "runs": masks.runs, "boxes": masks.boxes().T}
        write_arrays(self.path(job), arrays | own)


class Plan(NamedTuple):
    grid: Grid
    blocks: list[StoredBlock]
    unfinished: list[StoredBlock]


def write_arrays(path: UPath, arrays: Arrays) -> None:
    write_bytes(path, save({name: np.asarray(a, order="C") for name, a in arrays.items()}))


def read_arrays(path: UPath) -> Arrays:
    try:
        return load(path.read_bytes())
    except SafetensorError:
        remove(path)
        raise ResultError(f"{path}: was damaged, and is removed. Run the command again.") from None
