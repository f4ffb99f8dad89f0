"""`view`."""

import os
from contextlib import suppress
from typing import Annotated

import typer

from wsipipe.cli.options import Results
from wsipipe.engine.memory import keep_freed_memory

commands = typer.Typer()


@commands.command()
def view(
    results: Results,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="On 127.0.0.1.", show_default="a free one")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    slides: Annotated[
        str | None, typer.Option(help="The folder that holds the slides, if they have moved.")
    ] = None,
) -> None:
    """Look at the results in a browser, draw regions, review slides and click nuclei."""
    # Otherwise each of the server's threads keeps its own freed memory, in Arrow and in C.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    keep_freed_memory()
    from wsipipe.viewer.server import view

    with view(results, port=port, browser=browser, slides=slides) as viewer:
        typer.echo(viewer.url)
        typer.echo(
            f"Ctrl-C stops the viewer. From another computer, first run: "
            f"ssh -L {viewer.port}:127.0.0.1:{viewer.port} THIS-HOST",
            err=True,
        )
        with suppress(KeyboardInterrupt):
            viewer.wait()
