"""Writes to the terminal. Results go to standard output, and all else to standard error.

Whatever comes from a user, a file or the server is text: never markup, never a control sequence.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column, Table
from rich.text import Text

# Control characters, line separators, the marks that reorder a line, and halves of characters.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNWRAPPED = 10_000


def plain(value: object, style: str = "") -> Text:
    return Text(_UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value)), style)


def _console(stderr: bool) -> Console:
    """In a pipe or a file, a row stays on one line."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNWRAPPED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def show(*parts: RenderableType) -> None:
    console = _console(stderr=False)
    with console.capture() as drawn:
        for part in parts:
            console.print(plain(part) if isinstance(part, str) else part)
    print(re.sub(r"(?<! ) +\n", "\n", drawn.get()), end="", flush=True)


def show_json(document: object) -> None:
    print(json.dumps(document, indent=2), flush=True)


def note(message: str, style: str = "dim") -> None:
    _console(stderr=True).print(plain(message, style), soft_wrap=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], right: str = "") -> Table:
    """`right` has an `r` in the place of each column of figures."""
    columns = (
        Column(plain(heading), justify="right" if side == "r" else "left", overflow="fold")
        for heading, side in zip(headings, right.ljust(len(headings)), strict=True)
    )
    laid_out = Table(*columns, box=None, pad_edge=False, show_header=any(headings))
    for row in rows:
        laid_out.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return laid_out


def facts(pairs: dict[str, object]) -> Table:
    """Leaves out those with nothing to say."""
    return table(["", ""], ((plain(name, "bold"), fact) for name, fact in pairs.items() if fact))


class Bar:
    def __init__(self, progress: Progress) -> None:
        self._progress, self._task = progress, progress.add_task("", total=1)

    def move(self, share: float, label: str | None = None) -> None:
        self._progress.update(self._task, completed=share, description=label and plain(label).plain)


@contextmanager
def progress_bar(label: str) -> Iterator[Bar]:
    """Drawn only on a terminal, and wiped at the end."""
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=_console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    ) as progress:
        bar = Bar(progress)
        bar.move(0, label)
        yield bar
