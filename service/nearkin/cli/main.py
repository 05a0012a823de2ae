"""The command's outline. A flag of `serve` or `worker` stands for the NEARKIN_* variable."""

import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from nearkin.cli.commands import (
    demo,
    export,
    indexes,
    jobs,
    keys,
    maintenance,
    namespaces,
    rows,
    search,
    training,
    transfer,
)
from nearkin.cli.failures import PlainFailures
from nearkin.cli.options import DataDir, export_settings

app = typer.Typer(
    cls=PlainFailures,
    help="Vector search that trains its own index and measures its recall. Try `nearkin demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"nearkin {version('nearkin')}")
        raise typer.Exit


@app.callback()
def _start(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # for text that the terminal's encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")


@app.command(rich_help_panel="Run")
def serve(
    host: Annotated[
        str | None,
        typer.Option(help="Any but loopback needs NEARKIN_API_KEY.", show_default="127.0.0.1"),
    ] = None,
    port: Annotated[int | None, typer.Option(show_default="8000")] = None,
    qdrant_port: Annotated[
        int | None, typer.Option(help="Also speak Qdrant's REST API here.", show_default="closed")
    ] = None,
    data_dir: DataDir = None,
    workers: Annotated[int | None, typer.Option(help="API processes.", show_default="1")] = None,
    background_worker: Annotated[
        bool | None,
        typer.Option(help="Turn off where `nearkin worker` runs apart.", show_default="on"),
    ] = None,
) -> None:
    """Migrate the database, then run the API and its background worker."""
    from nearkin.cli.commands.serve import run_server

    export_settings(
        host=host,
        port=port,
        qdrant_port=qdrant_port,
        data_dir=data_dir,
        workers=workers,
        background_worker=background_worker,
    )
    run_server()


@app.command(rich_help_panel="Run")
def worker(
    data_dir: DataDir = None,
    supervised: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run the background worker alone: training, flushing, compaction and calibration."""
    from nearkin.cli.commands.worker import run_worker

    export_settings(data_dir=data_dir)
    run_worker(supervised)


app.command(rich_help_panel="Run")(demo.demo)

app.command("import", rich_help_panel="Use")(transfer.import_file)
app.command(rich_help_panel="Use")(search.search)
app.command(rich_help_panel="Use")(search.recall)
app.command("list", rich_help_panel="Use")(rows.list_rows)
app.command(rich_help_panel="Use")(rows.facets)
app.command(rich_help_panel="Use")(rows.update)
app.command("export", rich_help_panel="Use")(export.export_file)

app.command(rich_help_panel="Manage")(training.train)
app.command(rich_help_panel="Manage")(training.compare)
app.add_typer(training.samples, name="samples", rich_help_panel="Manage")
app.add_typer(indexes.indexes, name="indexes", rich_help_panel="Manage")
app.add_typer(namespaces.namespaces, name="namespaces", rich_help_panel="Manage")
app.add_typer(indexes.aliases, name="aliases", rich_help_panel="Manage")
app.add_typer(jobs.jobs, name="jobs", rich_help_panel="Manage")
app.add_typer(keys.keys, name="keys", rich_help_panel="Manage")

app.command(rich_help_panel="Store")(maintenance.check)
app.command(rich_help_panel="Store")(maintenance.backup)
app.command(rich_help_panel="Store")(maintenance.restore)
