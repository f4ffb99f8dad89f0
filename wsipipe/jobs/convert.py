"""Copy slides to OME-Zarr pyramids: one task and one writer for each shard."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from upath import UPath

from wsipipe.engine.batch import Item, run_batch
from wsipipe.engine.compute import Compute
from wsipipe.engine.flow import Stage, Steps
from wsipipe.engine.ledger import StatusTable
from wsipipe.engine.needs import Needs
from wsipipe.errors import ResultError, UsageError
from wsipipe.files.folders import Inputs
from wsipipe.files.outputs import Outputs
from wsipipe.files.storage import (
    PRIVATE_FOLDER,
    Location,
    as_path,
    digest,
    is_local,
    names_in,
    redacted,
    remove,
    remove_file,
    write_bytes,
)
from wsipipe.geometry import Box
from wsipipe.jobs.inputs import slide_inputs
from wsipipe.results.layout import FORMAT_VERSION
from wsipipe.results.rows import Row
from wsipipe.slides import ngff
from wsipipe.slides.discovery import is_zarr, slide_fingerprint
from wsipipe.slides.sampling.resampling import shrunk
from wsipipe.slides.scale import check_given
from wsipipe.slides.slide import Slide

TABLE = StatusTable(
    "slides.csv", ("slide", "status", "width", "height", "mpp", "mpp_source", "message"), "convert"
)
SHARD_PX = 4096

_COST_S_PER_BYTE = 2e-7


@dataclass(frozen=True)
class _Copy:
    name: str
    source: UPath
    out: UPath
    version: ngff.Version
    mpp: float | None
    force_mpp: float | None

    @property
    def target(self) -> UPath:
        return self.out / f"{self.name}.ome.zarr"

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.out, TABLE.command, inputs=[self.source])

    @property
    def scratch(self) -> UPath:
        """Has a folder named by `key`, with the unfinished copy and a mark for each done shard."""
        return self.out / PRIVATE_FOLDER / "convert" / self.name

    def settings(self) -> object:
        return self.version, self.mpp, self.force_mpp, SHARD_PX

    def key(self) -> str:
        return digest(slide_fingerprint(self.source), self.settings())


def convert(
    inputs: Inputs,
    out: Location,
    *,
    ngff_version: str = "0.5",
    mpp: float | None = None,
    force_mpp: float | None = None,
    compute: Compute = Compute(),
) -> list[Row]:
    """Copy each slide losslessly to `out`/NAME.ome.zarr, and return a status row for each.

    `inputs` are slides, folders of them or manifests. `ngff_version` is "0.5", with shards, or
    "0.4", which QuPath reads. `mpp` serves slides whose own µm/px is missing or implausible, and
    `force_mpp` all. A slide with a damaged tile fails, as its copy would show glass there. The
    same call again does only what is unfinished.
    """
    version = next((known for known in ngff.VERSIONS if known == ngff_version), None)
    if version is None:
        raise UsageError(f"OME-Zarr version {ngff_version!r} is unknown. Choose 0.4 or 0.5.")
    check_given(mpp, force_mpp)
    out = as_path(out)
    items = []
    for slide in slide_inputs(inputs, exclude=out):
        copy = _Copy(slide.name, slide.path, out, version, mpp, slide.mpp or force_mpp)
        copy.outputs.spare_inputs(copy.target)
        items.append(
            Item(
                slide.name,
                partial(_steps, copy),
                key=copy.settings,
                outputs=[copy.target],
                cost_s=_cost_s(slide.path),
                extra=slide.extra,
                source=slide.path,
                fingerprint=slide_fingerprint,
            )
        )
    return run_batch("Converting", items, out, TABLE, compute, needs=Needs(modules=(__name__,)))


def _cost_s(source: UPath) -> float:
    """A guess at the CPU time. A slide in several files or at a URL is taken to be large."""
    is_one_file = source.suffix.lower() not in (".mrxs", ".vms", ".vmu", ".dcm")
    if is_one_file and is_local(source) and not is_zarr(source):
        return source.stat().st_size * _COST_S_PER_BYTE if source.is_file() else 0
    return 60


def _steps(copy: _Copy) -> Steps[Row]:
    ((key, row, shapes, done),) = yield Stage("plan", [partial(_plan, copy)], share=0)
    total_px = sum(rows * columns for rows, columns in shapes)
    for level, shape in enumerate(shapes):
        shards = Box(0, 0, *shape).tiles(SHARD_PX)
        missing = [box for box in shards if _mark(level, box) not in done]
        tasks = [partial(_write_shard, copy, key, level, box) for box in missing]
        yield Stage("copy", tasks, share=shape[0] * shape[1] / total_px)
    yield Stage("publish", [partial(_publish, copy, key)], share=0)
    return row


def _plan(copy: _Copy) -> tuple[str, Row, list[tuple[int, int]], set[str]]:
    """Create the empty pyramid, or find which shards an earlier run has finished."""
    copy.outputs.check(copy.target)
    key = copy.key()
    slide = Slide.open(copy.source, mpp=copy.mpp, force_mpp=copy.force_mpp)
    shape, marks = (slide.height, slide.width), copy.scratch / key / "done"
    if not (marks / "planned").exists():
        remove(copy.scratch)
        about = {"format_version": FORMAT_VERSION, **slide.frame_for_copy()}
        ngff.create_multiscale(
            copy.scratch / key / "image",
            shape=shape,
            mpp=slide.mpp,
            origin_um=slide.origin_um,
            kind="rgb",
            name=copy.name,
            version=copy.version,
            shard_px=SHARD_PX,
            attributes={ngff.COPY_ATTRIBUTE: about},
        )
        write_bytes(marks / "planned", b"")
    notes = list(slide.notes)
    if slide.mpp is None:
        notes.append("the copy has no µm/px, as the slide has no usable one: give it with --mpp")
    row: Row = {"width": slide.width, "height": slide.height, "mpp": slide.mpp}
    row |= {"mpp_source": slide.mpp_source, "message": "; ".join(notes)}
    return key, row, ngff.level_shapes(shape), set(names_in(marks))


def _mark(level: int, shard: Box) -> str:
    return f"{level}-{shard.top}-{shard.left}"


@lru_cache(maxsize=2)
def _opened(source: UPath, key: str) -> Slide:
    return Slide.open(source)


def _write_shard(copy: _Copy, key: str, level: int, box: Box) -> None:
    image = copy.scratch / key / "image"
    planes = np.empty((3, *box.shape), np.uint8)
    if level == 0:
        planes[:] = np.moveaxis(_opened(copy.source, key).read_intact(box), 2, 0)
    else:
        for part, halved in _halved_parts(image, level - 1, box):
            planes[:, *part.relative_to(box).slices] = halved
    array = ngff.open_level(image, level, writable=True)
    array.with_config({"write_empty_chunks": True})[:, *box.slices] = planes
    write_bytes(copy.scratch / key / "done" / _mark(level, box), b"")


def _halved_parts(image: UPath, finer: int, box: Box) -> Iterator[tuple[Box, list[np.ndarray]]]:
    """A box of the next level, from one shard of the `finer` level at a time."""
    array = ngff.open_level(image, finer)
    for part in box.tiles(SHARD_PX // 2):
        yield part, [shrunk(plane, 2) for plane in np.asarray(array[:, *part.scaled(2).slices])]


def _publish(copy: _Copy, key: str) -> None:
    """An earlier copy stays in place until this one is whole."""
    work = copy.scratch / key
    if not (work / "done" / "planned").exists():
        if copy.target.exists():
            return  # a task may run twice
        raise ResultError(f"{redacted(copy.target)}: its parts are gone. Run the command again.")
    if copy.key() != key:
        raise ResultError(f"{redacted(copy.source)}: it changed during the copy. Run it again.")
    if is_local(work):  # there, publishing moves files away, so no later run may resume from them
        remove_file(work / "done" / "planned")
    copy.outputs.publish(work / "image", copy.target)
    remove_file(work / "done" / "planned")
    remove(copy.scratch)
