"""`nearkin export`."""

import shlex
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

from nearkin.cli.options import (
    FilterText,
    IndexName,
    Namespace,
    grouped,
    parse_filter,
)
from nearkin.cli.remote import Remote
from nearkin.cli.terminal import note, progress_bar
from nearkin.cli.views import counted
from nearkin.client import (
    Conflict,
    Index,
    Invalid,
    Row,
    Rows,
)
from nearkin.client.answers import Schema
from nearkin.formats import Page, write_rows
from nearkin.formats.rows import METRIC_KEY, SETTINGS_KEY

_PAGE_ROWS = 400  # which are in memory together


def _flags_to_import(index: Schema) -> str:
    """The flags that an import needs, for the settings that an export does not hold."""
    flags = [f"--text-field={path}" for path in index.text_fields]
    flags += [f"--language={index.language}"] if index.language != "none" else []
    flags += [
        f"--sparse-idf={name}" for name, settings in index.vectors.items() if settings.get("idf")
    ]
    return shlex.join(flags)


def _as_lists(row: Row) -> dict[str, Any]:
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in row.vectors.items()}


def _expected_rows(index: Index, matching: Any, namespace: str | None, every: bool) -> int:
    """For the progress bar. With neither flag, it refuses if rows would be left out."""
    if every and namespace is not None:
        raise Invalid("give either --namespace or --all-namespaces")
    if namespace is None:
        counts = index.namespaces()
        if every:
            return sum(counts.values())
        if len(counts) > 1 or (counts and not index.count()):
            raise Invalid(
                f"{index.name} has rows outside the default namespace; export them all with "
                "--all-namespaces, or one namespace with --namespace NAME ('' is the default one)"
            )
    return index.count(matching, namespace=namespace)


@grouped
def export_file(
    name: IndexName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Ends in .parquet or .jsonl.")],
    remote: Remote,
    namespace: Namespace = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", help="Every row, with a column for its namespace.")
    ] = False,
    filter: FilterText = None,
    format: Annotated[
        Literal["parquet", "jsonl"] | None, typer.Option(help="If the extension does not say.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write the rows, as they are at one moment, to a file that `nearkin import` reads back."""
    by_extension: dict[str, Literal["parquet", "jsonl"]] = {
        ".parquet": "parquet",
        ".jsonl": "jsonl",
        ".ndjson": "jsonl",
    }
    if not (format := format or by_extension.get(file.suffix.lower())):
        raise Invalid(f"{file} must end in .parquet or .jsonl, or come with --format")
    if file.exists() and not file.is_file():
        raise Invalid(f"{file} is not a plain file")
    if file.exists() and not force:
        raise Conflict(f"{file} exists; choose another name, or pass --force to replace it")
    if not file.parent.is_dir():
        raise Invalid(f"the folder {file.parent} does not exist")

    about, matching = remote.client.index(name).schema(), parse_filter(filter)
    index = remote.client.index(about.name)  # an alias could be switched meanwhile
    expected = _expected_rows(index, matching, namespace, all_namespaces)
    read = approximate = 0
    has_named = bool(about.vectors) or not about.dimension
    dense = {key: settings for key, settings in about.vectors.items() if "dimension" in settings}
    no_vector = np.full(about.dimension or 0, np.nan, np.float32)

    def pages() -> Iterator[Page]:
        """Full ones, however small the namespaces, since each is a row group in Parquet."""
        nonlocal read, approximate
        found = index.export(matching, namespace=namespace, all_namespaces=all_namespaces)
        while taken := list(islice(found, _PAGE_ROWS)):
            page = Rows(taken)
            read += len(page)
            approximate += sum(row.approximate for row in page)
            bar.move(read / max(read, expected))
            namespaces = [row.namespace for row in taken] if all_namespaces else []
            vectors = np.array([no_vector if row.vector is None else row.vector for row in page])
            # Each row has every name, so that an import learns them all from the first.
            named = [dict.fromkeys(about.vectors) | _as_lists(row) for row in page if has_named]
            if dense:
                named[0][SETTINGS_KEY] = dense
            yield Page(page.ids, vectors, [row.metadata for row in page], namespaces, named)

    with progress_bar("Exporting") as bar:
        rows = write_rows(
            file, format, pages(), about.dimension or 0, about.metric, all_namespaces, has_named
        )
    if flags := _flags_to_import(about):
        note(f"To import it into a new index like this one, add {flags}")
    if approximate:
        note(
            f"{counted(approximate, 'vector')} not exactly as sent, since keep_vectors is "
            f"{'none' if about.keep_vectors == 'none' else 'float16'}.",
            "yellow",
        )
    if format == "jsonl" and not rows:
        note("An empty JSON Lines file cannot be imported; an empty Parquet file can.", "yellow")
    elif format == "jsonl" and about.metric != "cosine":
        note(f"Each line has {METRIC_KEY}, which an import takes as --metric {about.metric}.")
    result = {"file": str(file), "rows": rows, "approximate": approximate}
    remote.answer(result, f"Wrote {counted(rows, 'row')} to {file}.")
