"""`export` and `count`."""

from collections.abc import Callable
from inspect import Signature, signature
from typing import Annotated, Any, Literal

import typer
from typer import Option

from wsipipe.cli import options

commands = typer.Typer()


def _study_arguments(
    *,
    regions: Annotated[
        str | None,
        Option("--regions", "--roi", help="Drawn regions: a file, or a folder paired by name."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="Cut out regions of this class, like Ignore*. Repeatable."),
    ] = None,
    cores: Annotated[bool, Option("--cores", help="Find and name a microarray's cores.")] = False,
    pieces: Annotated[
        bool, Option("--pieces", help="Take each piece of tissue as a region.")
    ] = False,
    core_map: Annotated[
        str | None, Option(help="A table of cores, whose other columns join their rows.")
    ] = None,
    cell_type: Annotated[str | None, Option(help="Only this type, such as immune.")] = None,
    min_area_um2: Annotated[
        float | None, Option("--min-area", help="Skip smaller nuclei, in µm².")
    ] = None,
    max_area_um2: Annotated[
        float | None, Option("--max-area", help="Skip larger nuclei, in µm².")
    ] = None,
    min_confidence: Annotated[
        float | None, Option(help="Skip less confident nuclei, 0 to 1.")
    ] = None,
    dab_threshold: Annotated[
        list[str] | None,
        Option(
            metavar="A[,B,C]",
            help="The mean DAB optical density of a positive cell, such as 0.2. "
            "Three, such as 0.2,0.4,0.6, grade it 1+ to 3+.",
        ),
    ] = None,
    compartment: Annotated[
        Literal["nucleus", "cytoplasm"], Option(help="Score the nucleus, or a 2 µm ring around it.")
    ] = "nucleus",
    force_index: Annotated[
        bool, Option("--force-index", help="Score slides whose stain seems not to suit it.")
    ] = False,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
    dashboard: options.Dashboard = False,
) -> dict[str, Any]:
    """Declares the options that both commands have, and makes them the API's keyword arguments."""
    given = dict(locals())
    compute = options.compute(given.pop("workers"), given.pop("cluster"), given.pop("dashboard"))
    return given | {"compute": compute}


def _with_study_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a command's signature, so this puts the shared options in place of `**study`."""
    *own, _ = signature(command).parameters.values()
    shared = signature(_study_arguments).parameters.values()
    command.__signature__ = Signature([*own, *shared])  # type: ignore[attr-defined]
    return command


@commands.command()
@_with_study_options
def export(
    results: options.Results,
    to: Annotated[str, Option(help="qupath, csv, labels, parquet, anndata or spatialdata.")],
    out: options.Out,
    gzipped: Annotated[bool, Option("--gzip", help="Compress GeoJSON or CSV.")] = False,
    **study: Any,
) -> None:
    """Write the nuclei, with their region, type and positivity, for other programs."""
    from wsipipe.jobs.export.job import export

    rows = export(results, out, to=to, gzipped=gzipped, **_study_arguments(**study))
    options.conclude(rows, out)


@commands.command()
@_with_study_options
def count(
    results: options.Results,
    out: Annotated[str, Option("-o", "--out", help="The CSV file to write.")],
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Pool by a manifest's column, such as patient.")
    ] = None,
    report: Annotated[bool, Option(help="Write pictures to check the table by.")] = True,
    **study: Any,
) -> None:
    """Make a study's table and report: by slide, region, core, piece or patient."""
    from wsipipe.jobs.count.job import beside, count

    rows, _ = count(results, out, by=by, report=report, **_study_arguments(**study))
    # A slide's message is on the row of each of its regions, and is worth printing once.
    firsts = {(next(iter(row.values())), row["message"]): row for row in reversed(rows)}
    printed = {id(row) for row in firsts.values()}
    rows = [row if id(row) in printed else row | {"message": ""} for row in rows]
    options.conclude(rows, f"{out} and {beside(out, 'report').name}/" if report else out)
