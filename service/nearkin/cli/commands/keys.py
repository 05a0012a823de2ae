"""`nearkin keys`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import typer
from rich.console import RenderableType

from nearkin.cli.options import grouped
from nearkin.cli.remote import Remote
from nearkin.cli.terminal import note, table
from nearkin.client.answers import Key, KeyAccess

keys = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@keys.command()
@grouped
def create(
    access: Annotated[KeyAccess, typer.Argument(help="write also changes rows.")],
    remote: Remote,
    index: Annotated[
        list[str] | None, typer.Option(help="Bind it to this index; may be repeated.")
    ] = None,
    namespace: Annotated[str | None, typer.Option(help="Bind it to this namespace.")] = None,
    expires_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="As in 2030-01-31T00:00:00Z.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="A note for yourself.")] = None,
) -> None:
    """Create a key, and print it. It cannot be shown again."""
    made = remote.client.create_key(
        access, indexes=index, namespace=namespace, expires_at=expires_at, label=label
    )
    remote.answer(made, made.key)
    note(f"Keep it now. `nearkin keys revoke {made.id}` ends it.")


@keys.command("list")
@grouped
def list_keys(
    remote: Remote,
    namespace: Annotated[str | None, typer.Option(help="Only those bound to this one.")] = None,
    limit: int | None = None,
) -> None:
    """List the keys, newest first."""
    found = remote.client.keys(namespace=namespace, limit=limit)
    remote.answer({"keys": found}, _keys_view(found))


@keys.command()
@grouped
def revoke(id: Annotated[str, typer.Argument(help="The key's id.")], remote: Remote) -> None:
    """Revoke a key. Every server refuses it at once."""
    remote.client.revoke_key(id)
    remote.answer({"revoked": id}, f"Revoked {id}.")


def _keys_view(found: Sequence[Key]) -> RenderableType:
    rows = (
        [
            key.id,
            key.access,
            "any" if key.indexes is None else ", ".join(key.indexes) or "none left",
            "any" if key.namespace is None else repr(key.namespace),
            _expiry(key.expires_at),
            key.label or "",
        ]
        for key in found
    )
    headings = ["id", "access", "indexes", "namespace", "expires", "label"]
    return table(headings, rows) if found else "No keys."


def _expiry(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else "never"
