"""Turns a failure into one line and an exit status."""

import re
from typing import Any

import typer
from typer.core import TyperGroup

from nearkin import client
from nearkin.cli.terminal import note
from nearkin.errors import NearkinError

_STATUSES: dict[type[Exception], int] = {
    client.Invalid: 2,
    client.TooLarge: 2,
    client.NotFound: 3,
    client.Conflict: 4,
    client.Unauthorized: 5,
    client.Forbidden: 5,
    client.Unreachable: 6,
    client.Unavailable: 6,
    client.Overloaded: 6,
    client.TimedOut: 6,
}
LOW_RECALL = 7

# The server names its options as a request spells them.
_FILE_OPTION = re.compile(
    r"(?<![\w'\"-])((?:id|vector|metadata|namespace|text)_column|format|ignore|delimiter|decimal|encoding)="
)
_RESPELLINGS = {
    "header=true": "--header",
    "header=false": "--no-header",
    "escapes=true": "--escapes",
    "escapes=false": "--no-escapes",
    "set format to": "set --format to",
    "send exist_ok": "pass --exist-ok",
}


def _in_flags(message: str) -> str:
    for sent, typed in _RESPELLINGS.items():
        message = message.replace(sent, typed)
    return _FILE_OPTION.sub(lambda found: f"--{found[1].replace('_', '-')}=", message)


class PlainFailures(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as after `| head`, which typer ends quietly
            raise
        except (NearkinError, OSError) as error:
            needs_hint = type(error) is client.Unauthorized and "NEARKIN_API_KEY" not in str(error)
            hint = "; the key is read from NEARKIN_API_KEY" if needs_hint else ""
            note(f"nearkin: {_in_flags(str(error))}{hint}", "red")
            statuses = (_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
            raise typer.Exit(next(statuses, 1)) from None
