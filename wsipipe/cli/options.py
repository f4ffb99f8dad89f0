"""Options and endings that several commands share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from wsipipe.engine.compute import Compute
from wsipipe.models.engines import devices

Results = Annotated[str, typer.Argument(help="What `segment` wrote, or one slide's folder in it.")]
Out = Annotated[str, typer.Option("-o", "--out", help="Output folder or URL.")]
Workers = Annotated[
    int | None,
    typer.Option(min=0, help="Worker processes; 0 for none.", show_default="the usable cores"),
]
Cluster = Annotated[str | None, typer.Option(help="A scheduler's address, or a YAML file.")]
Dashboard = Annotated[
    bool, typer.Option("--dashboard", help="Serve Dask's pages, unencrypted, on loopback.")
]
Device = Annotated[devices.Device, typer.Option(help="auto takes a GPU if there is one.")]
Mpp = Annotated[
    float | None, typer.Option(help="µm/px of images whose own is missing or implausible.")
]
ForceMpp = Annotated[float | None, typer.Option(help="µm/px of every image, whatever it says.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def compute(workers: int | None, cluster: str | None, dashboard: bool) -> Compute:
    return Compute(workers=workers, cluster=cluster, dashboard=dashboard, progress=True)


def conclude(rows: Sequence[Mapping[str, Any]], where: str | None, *, err: bool = False) -> None:
    """Print each row's message and a tally, and exit with 1 unless every input is ok."""
    from wsipipe.files.storage import redacted

    for row in rows:
        if row["message"]:
            typer.echo(f"{next(iter(row.values()))}: {row['status']}: {row['message']}", err=True)
    tally = Counter(row["status"] for row in rows)
    counts = ", ".join(f"{count} {status}" for status, count in tally.items())
    typer.echo(
        f"{counts or 'Nothing to do'}." + (f" See {redacted(where)}" if where else ""), err=err
    )
    if set(tally) - {"ok"}:
        raise typer.Exit(1)


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Aligned columns, without the messages, which `conclude` prints."""
    columns = [c for c in dict.fromkeys(c for row in rows for c in row) if c != "message"]
    lines = [columns, *([row.get(column, "") for column in columns] for row in rows)]
    cells = [[f"{c:.4g}" if isinstance(c, float) else str(c) for c in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        typer.echo("  ".join(map(str.ljust, line, widths)).rstrip())
