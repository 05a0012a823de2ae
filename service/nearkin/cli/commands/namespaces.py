"""`nearkin namespaces`."""

from typing import Annotated

import typer

from nearkin.cli.options import IndexName, grouped
from nearkin.cli.remote import Remote
from nearkin.cli.terminal import plain, table
from nearkin.cli.views import counted

namespaces = typer.Typer(help="List and delete an index's namespaces.", no_args_is_help=True)


@namespaces.command("list")
@grouped
def list_namespaces(
    name: IndexName,
    remote: Remote,
    prefix: Annotated[str, typer.Option(help="Only the names that start so.")] = "",
) -> None:
    """List the namespaces that have rows."""
    counts = remote.client.index(name).namespaces(prefix)
    rows = ([plain(namespace or '""'), f"{count:,}"] for namespace, count in counts.items())
    remote.answer(
        {"namespaces": [{"name": found, "count": count} for found, count in counts.items()]},
        table(["namespace", "rows"], rows, " r") if counts else "No namespace has rows.",
    )


@namespaces.command()
@grouped
def delete(
    name: IndexName,
    namespace: Annotated[str, typer.Argument(metavar="NAMESPACE", help="'' is the default one.")],
    remote: Remote,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Delete all of a namespace's rows."""
    index = remote.client.index(name)
    if not yes:
        rows = counted(index.count(namespace=namespace), "row")
        typer.confirm(f"Delete the namespace {namespace!r} and its {rows}?", abort=True, err=True)
    index.delete_namespace(namespace)
    remote.answer({"deleted": namespace}, f"Deleted the namespace {namespace!r}.")
