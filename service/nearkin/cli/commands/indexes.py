"""`nearkin indexes` and `nearkin aliases`."""

from typing import Annotated

import typer

from nearkin.cli.options import (
    AutoTrain,
    IndexFlags,
    IndexName,
    TargetRecall,
    Timeout,
    Using,
    Wait,
    grouped,
    parse_object,
)
from nearkin.cli.remote import Remote
from nearkin.cli.views import counted, indexes_view

indexes = typer.Typer(help="List, create, change and delete indexes.", no_args_is_help=True)
aliases = typer.Typer(help="Give an index a second name that can be moved.", no_args_is_help=True)


@indexes.command("list")
@grouped
def list_indexes(
    remote: Remote,
    prefix: Annotated[str | None, typer.Option(help="Only names that start with this.")] = None,
    limit: Annotated[int | None, typer.Option(help="List at most this many.")] = None,
    cursor: Annotated[str | None, typer.Option(help="Go on from an earlier page.")] = None,
) -> None:
    """List the indexes, with their aliases, size and measured recall."""
    found = remote.client.indexes(prefix, limit=limit, cursor=cursor)
    view = indexes_view(found, is_whole=not (prefix or cursor))
    remote.answer({"indexes": list(found), "cursor": found.cursor}, view)


@indexes.command()
@grouped
def create(
    name: str,
    flags: IndexFlags,
    remote: Remote,
    dimension: Annotated[
        int | None, typer.Option(help="The number of values in a dense vector, if rows have one.")
    ] = None,
    exist_ok: Annotated[
        bool, typer.Option("--exist-ok", help="Accept an index of this name and these settings.")
    ] = False,
) -> None:
    """Create an empty index."""
    new = remote.client.create_index(name, dimension, exist_ok=exist_ok, **flags.given())
    remote.show_index(new.describe())


@indexes.command()
@grouped
def show(name: IndexName, remote: Remote) -> None:
    """Describe an index and its model."""
    remote.show_index(remote.client.index(name).describe())


@indexes.command("set")
@grouped
def configure(
    name: IndexName,
    remote: Remote,
    target_recall: TargetRecall = None,
    auto_train: AutoTrain = None,
    text_field: Annotated[
        list[str] | None, typer.Option(help="Give all that it should have, or '' for none.")
    ] = None,
    language: Annotated[str | None, typer.Option(help="By which words are stemmed.")] = None,
    metadata: Annotated[
        str | None, typer.Option(help="A JSON object to merge into its own; null removes a field.")
    ] = None,
    using: Using = None,
) -> None:
    """Change an index's recall target, automatic training, text fields or metadata."""
    index = remote.client.index(name).configure(
        target_recall=target_recall,
        auto_train=auto_train,
        text_fields=[] if text_field == [""] else text_field,
        language=language,
        metadata=None if metadata is None else parse_object(metadata, "--metadata"),
        using=using,
    )
    remote.show_index(index)


@indexes.command()
@grouped
def wait(name: IndexName, remote: Remote, timeout: Timeout = None) -> None:
    """Wait until an index has no work pending, and fail if its upkeep does."""
    remote.show_index(remote.follow_upkeep(name, timeout=timeout))


@indexes.command()
@grouped
def compact(name: IndexName, remote: Remote, wait: Wait = True) -> None:
    """Remove every deleted row from the files now."""
    job = remote.client.index(name).compact(wait=False)
    remote.show_job(remote.follow(job) if wait else job)


@indexes.command()
@grouped
def delete(
    name: Annotated[str, typer.Argument(metavar="INDEX")],
    remote: Remote,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Delete an index, with its rows and samples. It must have no alias."""
    index = remote.client.index(name).describe()
    if not yes and not index.aliases:  # or the server refuses
        typer.confirm(f"Delete {name} and its {counted(index.count, 'row')}?", abort=True, err=True)
    remote.client.delete_index(name)
    remote.answer({"deleted": name}, f"Deleted {name}.")


@aliases.command("set")
@grouped
def set_alias(alias: str, name: IndexName, remote: Remote) -> None:
    """Create an alias, or switch it to another index in one step."""
    remote.client.set_alias(alias, name)
    remote.answer({"alias": alias, "index": name}, f"{alias} now stands for {name}.")


@aliases.command("delete")
@grouped
def delete_alias(alias: str, remote: Remote) -> None:
    """Delete an alias. Its index stays."""
    remote.client.delete_alias(alias)
    remote.answer({"deleted": alias}, f"Deleted the alias {alias}.")
