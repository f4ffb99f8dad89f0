"""`classify`."""

from typing import Annotated

import typer

from wsipipe.cli import options
from wsipipe.cli.options import Cluster, Dashboard, Results, Workers

commands = typer.Typer()


@commands.command()
def classify(
    results: Results,
    clicks: Annotated[
        str | None,
        typer.Option(
            help="Clicked nuclei with classes: a file, or a folder paired by name.",
            show_default="the viewer's",
        ),
    ] = None,
    classifier: Annotated[
        str | None, typer.Option(help="Apply the classifier.json of an earlier cohort.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Bring the model's types back.")] = False,
    workers: Workers = None,
    cluster: Cluster = None,
    dashboard: Dashboard = False,
) -> None:
    """Learn cell types from clicks, and retype every slide without reading it."""
    from wsipipe.jobs.classify.job import classify

    compute = options.compute(workers, cluster, dashboard)
    done = classify(results, clicks, classifier=classifier, reset=reset, compute=compute)
    if done.classifier:
        options.print_table(
            [
                {
                    "type": name,
                    "clicks": held_out.clicks,
                    "right when held out": f"{held_out.right / max(held_out.clicks, 1):.0%}",
                }
                for name, held_out in done.classifier.held_out.items()
            ]
        )
    for remark in done.remarks:
        typer.echo(remark, err=True)
    is_new = done.file is not None and classifier is None
    options.conclude(done.rows, f"counts.csv and {done.file}" if is_new else "counts.csv")
