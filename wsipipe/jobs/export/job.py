"""`export`: stored results, with a study's labels and scores, as files for other programs."""

import gzip
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import IO, NamedTuple, cast

from upath import UPath

from wsipipe.annotations.shapes import Annotations
from wsipipe.engine.compute import Compute
from wsipipe.engine.needs import Needs
from wsipipe.errors import UsageError
from wsipipe.files.outputs import Outputs
from wsipipe.files.storage import PRIVATE_FOLDER, Location, as_path, redacted, remove, replacing
from wsipipe.jobs.stored_slides import first_bytes, map_results
from wsipipe.results.export import labels, qupath, scverse, tables
from wsipipe.results.export.nuclei import ExportedNuclei
from wsipipe.results.rows import WITH_RESULTS, Row
from wsipipe.results.slide_result import SlideResult
from wsipipe.results.study.core_map import CoreMap, read_core_map
from wsipipe.results.study.options import StudyOptions
from wsipipe.results.study.scoring import Compartment

COHORT_TABLE = "cohort.parquet"

Writer = Callable[[UPath, ExportedNuclei], None]


def _streamed(
    write: Callable[[IO[bytes], ExportedNuclei], None], path: UPath, nuclei: ExportedNuclei
) -> None:
    with path.open("wb") as file:
        if path.suffix != ".gz":
            return write(file, nuclei)
        with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
            write(cast(IO[bytes], packed), nuclei)


class _Format(NamedTuple):
    """Release 0.1.0 kept no receipts. Only its files have `old_mark` near their start."""

    suffix: str
    write: Writer
    s_per_nucleus: float
    old_mark: bytes | None = None


_FORMATS = {
    "qupath": _Format(
        ".geojson",
        partial(_streamed, qupath.write_geojson),
        1.5e-5,
        b'{"type":"FeatureCollection","generator":"wsipipe",',
    ),
    "csv": _Format(
        ".csv", partial(_streamed, tables.write_nuclei_csv), 3e-6, b"dab_od,confidence,truncated\n"
    ),
    "labels": _Format(".tif", partial(_streamed, labels.write_label_tiff), 2e-5, b"wsipipe labels"),
    "parquet": _Format(".parquet", partial(_streamed, tables.write_nuclei_parquet), 1e-6),
    "anndata": _Format(".h5ad", scverse.write_anndata, 4e-6),
    "spatialdata": _Format(".zarr", scverse.write_spatialdata, 2e-5),
}


@dataclass(frozen=True)
class _ExportJob:
    to: str
    gzipped: bool
    options: StudyOptions
    core_map: CoreMap | None
    outputs: Outputs

    def target(self, name: str) -> UPath:
        return self.outputs.folder / f"{name}{_FORMATS[self.to].suffix}{'.gz' * self.gzipped}"


def export(
    results: Location,
    out: Location,
    *,
    to: str,
    regions: Location | None = None,
    exclude: str | Sequence[str] = (),
    cores: bool = False,
    pieces: bool = False,
    core_map: Location | None = None,
    cell_type: str | None = None,
    min_area_um2: float | None = None,
    max_area_um2: float | None = None,
    min_confidence: float | None = None,
    dab_threshold: float | str | Sequence[float | str] | None = None,
    compartment: Compartment = "nucleus",
    force_index: bool = False,
    gzipped: bool = False,
    compute: Compute = Compute(),
) -> list[Row]:
    """Write the nuclei that `count` would count into the folder `out`. Returns a row per slide.

    `to` is "qupath" (NAME.geojson), "csv" (NAME.csv), "labels" (NAME.tif), "anndata" (NAME.h5ad),
    "spatialdata" (NAME.zarr) or "parquet". That is one table for the cohort: cohort.parquet, or
    `out` itself if it ends in .parquet. The other options are those of `count`.
    """
    options = StudyOptions.among(locals(), "export")
    _check_format(to, gzipped)
    out, table = as_path(out), None
    if to == "parquet":
        table = out if out.suffix.lower() == ".parquet" else out / COHORT_TABLE
        out = table.parent
    if out.is_file():
        raise UsageError(f"{redacted(out)}: is a file. Give a folder for the exports.")
    inputs = [as_path(path) for path in (regions, core_map) if path is not None]
    mapped = read_core_map(core_map, regions is not None or cores or pieces)
    job = _ExportJob(to, gzipped, options, mapped, Outputs(out, "export", inputs=inputs))
    run = partial(
        map_results,
        "Exporting",
        results=results,
        regions=regions,
        exclude=options.exclude,
        s_per_nucleus=_FORMATS[to].s_per_nucleus,
        compute=compute,
        needs=Needs(modules=(__name__,)),
    )
    if table is None:
        rows = [row for _, row in run(partial(_export_slide, job))]
        for row in rows:
            if row["status"] == "failed" and (old := job.target(row["slide"])).exists():
                row["message"] += f" {old.name} was left as it is, and is not from this run."
        return rows
    job.outputs.check(table)
    parts = out / PRIVATE_FOLDER / f"export-{uuid.uuid4().hex}"
    try:
        rows = [row for _, row in run(partial(_export_part, job, parts))]
        if done := [row for row in rows if row["status"] in WITH_RESULTS]:
            with job.outputs.draft(table) as draft, draft.open("wb") as file:
                tables.join_parquet(file, [parts / row["slide"] for row in done])
    finally:
        remove(parts)
    return [
        row | {"file": redacted(table)} if row["status"] in WITH_RESULTS else row for row in rows
    ]


def _check_format(to: str, gzipped: bool) -> None:
    if to not in _FORMATS:
        raise UsageError(f"Can't export to {to!r}. Choose from {', '.join(_FORMATS)}.")
    if gzipped and to not in ("qupath", "csv"):
        raise UsageError("Only GeoJSON and CSV files can be zipped. Leave out --gzip.")
    if to in ("anndata", "spatialdata") and find_spec(to) is None:
        raise UsageError(f"Exporting to {to} needs that library. Install it: pip install {to}")


def _export_slide(job: _ExportJob, result: SlideResult, drawn: Annotations | None) -> Row:
    nuclei, kind = ExportedNuclei(result, drawn, job.options, job.core_map), _FORMATS[job.to]
    writers = {job.target(result.name): kind.write}
    if job.to == "qupath" and (scans := result.run["slide"].get("regions")):
        writers = {
            job.target(f"{result.name}.scan-{number}"): partial(
                _streamed, partial(qupath.write_geojson, scan=scan)
            )
            for number, scan in enumerate(scans, 1)
        }
    outputs = replace(job.outputs, source=result.source)
    for target, write in writers.items():
        if kind.old_mark and kind.old_mark in first_bytes(target):
            outputs.adopt(target)
        outputs.check(target)
        with outputs.draft(target) as draft:
            write(draft, nuclei)
    return _row(nuclei, "; ".join(map(redacted, writers)))


def _export_part(
    job: _ExportJob, parts: UPath, result: SlideResult, drawn: Annotations | None
) -> Row:
    nuclei = ExportedNuclei(result, drawn, job.options, job.core_map)
    with replacing(parts / result.name) as file:
        tables.write_nuclei_parquet(file, nuclei)
    return _row(nuclei, "")


def _row(nuclei: ExportedNuclei, file: str) -> Row:
    summary, messages = nuclei.result.summary, [nuclei.message]
    if summary["status"] != "ok":
        messages.insert(0, summary["message"])
    if summary["nuclei"] and not len(nuclei):
        messages.append("Its regions and limits leave no nuclei.")
    return {"nuclei": len(nuclei), "file": file, "message": " ".join(filter(None, messages))}
