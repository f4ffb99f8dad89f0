"""`segment` and `demo`."""

import shlex
import sys
from typing import Annotated, Any

import typer

from wsipipe.cli import options
from wsipipe.cli.options import Cluster, Dashboard, Device, ForceMpp, Mpp, Out, Workers
from wsipipe.models.engines.devices import Precision

commands = typer.Typer()


def _colour(meaning: str) -> Any:
    return typer.Option(metavar="R,G,B", help=f"{meaning} Default: measured on each slide.")


def _current_files(out: str) -> str:
    """The table and the report get other names if the usual files have been edited."""
    from wsipipe.files.outputs import Outputs
    from wsipipe.files.storage import as_path
    from wsipipe.results.layout import COUNTS, REPORT

    outputs = Outputs(as_path(out), "segment")
    table, report = (outputs.diverted(outputs.folder / name).name for name in (COUNTS, REPORT))
    return f"{out}/{table} and {report}"


@commands.command()
def segment(
    inputs: Annotated[list[str], typer.Argument(help="Slides, images, folders or manifests.")],
    out: Out,
    mpp: Mpp = None,
    force_mpp: ForceMpp = None,
    model: Annotated[
        str, typer.Option(help="default, accurate, open, a file or module:name.")
    ] = "default",
    roi: Annotated[
        str | None, typer.Option(help="Drawn regions: a file, or a folder paired by name.")
    ] = None,
    find_tissue: Annotated[
        bool, typer.Option(help="Without it, the whole slide or ROI counts as tissue.")
    ] = True,
    stain: Annotated[str | None, typer.Option(help="he, dab or other. Default: measured.")] = None,
    glass: Annotated[str | None, _colour("The glass's colour, 16 to 255.")] = None,
    haematoxylin_colour: Annotated[str | None, _colour("Its optical densities.")] = None,
    dab_colour: Annotated[str | None, _colour("Its optical densities.")] = None,
    block_size: Annotated[int | None, typer.Option(help="A hint, in level-0 pixels.")] = None,
    device: Device = "auto",
    precision: Annotated[Precision, typer.Option(help="auto takes the fastest.")] = "auto",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check every slide and estimate the work.")
    ] = False,
    workers: Workers = None,
    cluster: Cluster = None,
    dashboard: Dashboard = False,
) -> None:
    """Segment and count the nuclei of slides."""
    from wsipipe.jobs.segment import cohort, estimate

    settings: dict[str, Any] = {
        "mpp": mpp,
        "force_mpp": force_mpp,
        "model": model,
        "roi": roi,
        "find_tissue": find_tissue,
        "stain": stain,
        "glass": glass,
        "haematoxylin_colour": haematoxylin_colour,
        "dab_colour": dab_colour,
        "block_size_px": block_size,
        "device": device,
        "precision": precision,
        "compute": options.compute(workers, cluster, dashboard),
    }
    if dry_run:
        rows = estimate.estimate(inputs, out, **settings)
        options.print_table(estimate.with_total(rows))
        options.conclude(rows, None)
    else:
        rows = cohort.segment(inputs, out, **settings)
        options.conclude(rows, _current_files(out))


@commands.command()
def demo(out: Out = "demo", workers: Workers = None) -> None:
    """Generate a small H&E-like slide and segment it."""
    from wsipipe.jobs.demo import run_demo

    row, drawn = run_demo(out, compute=options.compute(workers, None, False))
    typer.echo(f"Found {row.get('nuclei')} nuclei; {drawn} were drawn.")
    options.conclude([row], f"{out}/report.html")
    program = "wsipipe" if sys.argv[0].endswith("__main__.py") else sys.argv[0]
    typer.echo(f"To look at every nucleus, run: {shlex.join([program, 'view', out])}")
