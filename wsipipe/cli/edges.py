"""`wsipipe edges`."""

from typing import Annotated

import typer

from wsipipe.cli import options

commands = typer.Typer()


@commands.command()
def edges(
    images: Annotated[list[str], typer.Argument(help="Images, or folders of them.")],
    out: options.Out,
    model: Annotated[str, typer.Option(help="A model file from a recipe with `task: edges`.")],
    device: options.Device = "auto",
    workers: options.Workers = None,
    cluster: options.Cluster = None,
    dashboard: options.Dashboard = False,
) -> None:
    """Predict an edge probability map for each image."""
    from wsipipe.jobs.edges import detect_edges

    compute = options.compute(workers, cluster, dashboard)
    rows = detect_edges(images, out, model=model, device=device, compute=compute)
    options.conclude(rows, out)
