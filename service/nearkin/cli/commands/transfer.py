"""`nearkin import` and `nearkin export`."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

from nearkin.cli.options import (
    FileFlags,
    FilterText,
    IndexFlags,
    IndexName,
    InputFiles,
    Namespace,
    Using,
    Wait,
    grouped,
    parse_filter,
)
from nearkin.cli.remote import Remote
from nearkin.cli.terminal import note, progress_bar
from nearkin.cli.views import counted, index_view
from nearkin.client import (
    Conflict,
    Forbidden,
    Index,
    Invalid,
    JobFailed,
    NotFound,
    Row,
    Rows,
    TooLarge,
)
from nearkin.client.answers import IndexInfo, Schema
from nearkin.formats import File, FileOptions, Page, describe, format_for, gather, write_rows
from nearkin.formats.fields import MOST_FIELDS
from nearkin.formats.rows import METRIC_KEY, SETTINGS_KEY

# With the largest metadata and vectors, a page is still within the server's limit on an answer.
_PAGE_ROWS = 400
_HOLDS_METADATA = re.compile(r"payload|meta|properties|attributes", re.IGNORECASE)


@contextmanager
def gathered(given: list[str]) -> Iterator[list[File]]:
    with ExitStack() as stack:
        try:
            files = stack.enter_context(gather(sys.stdin.buffer if g == "-" else g for g in given))
        except FileNotFoundError as missing:
            raise Invalid(f"{missing.filename} does not exist") from None
        yield files


def file_options(files: list[File], flags: FileFlags) -> FileOptions:
    given: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in flags.given().items()
    }
    given["format"] = format_for(files, flags.format)
    return FileOptions(**given)


def dense_settings(index: Schema | IndexInfo, using: str | None) -> tuple[int | None, str]:
    """The dimension and the metric of the vector that `--using` means."""
    if not using:
        return index.dimension, index.metric
    if "dimension" not in (settings := index.vectors.get(using, {})):
        raise Invalid(f"{index.name} has no dense vector called {using!r}")
    return settings["dimension"], settings["metric"]


def _agrees(actual: Any, asked: Any) -> bool:
    """Of a named vector's settings, only those that were asked for are compared."""
    if not isinstance(asked, dict):
        return bool(actual == asked)
    return all(key in actual and _agrees(actual[key], value) for key, value in asked.items())


@contextmanager
def index_for_files(
    remote: Remote,
    name: str,
    files: list[File],
    new: IndexFlags,
    reading: FileFlags,
    using: str | None,
) -> Iterator[Index]:
    """Creates the index if need be, and takes it away again if the file is then refused."""
    client, options = remote.client, file_options(files, reading)
    index = client.index(name)
    try:
        existing = index.describe() if new.given() else index.schema()
    except NotFound:
        existing = None
    for setting, value in new.given().items():
        if existing and not _agrees(actual := getattr(existing, setting), value):
            raise Conflict(f"{name} exists with {setting} {actual}, not {value}")

    named = existing.vectors if existing else new.given().get("vectors", {})
    others = [vector for vector in named if vector != using]
    metric = None
    if existing:
        dimension, metric = dense_settings(existing, using)
        layout = describe(files, options, dimension or 0, others)
    else:
        layout = describe(files, options, None, others)
    sources = {
        "vectors": layout.vector_column,
        "ids": layout.id_column,
        "namespaces": layout.namespace_column,
        "metadata": layout.metadata_column,
    }
    if len(files) > 1:
        note(f"Found {len(files):,} files, from {files[0].name} to {files[-1].name}.")
    if chosen := [f"{what} from {column}" for what, column in sources.items() if column]:
        note(f"Reading {' and '.join(chosen)}.")
    if existing:
        if layout.metric not in (None, metric):
            note(f"The file is for {layout.metric}, but {name} uses {metric}.", "yellow")
        yield index
        return

    settings: dict[str, Any] = {"metric": layout.metric or "cosine"} | new.given()
    settings["vectors"], dimension = {**layout.vectors, **named}, layout.dimension or None
    if using:
        settings["vectors"].setdefault(using, {"dimension": dimension})
    client.create_index(name, None if using else dimension, exist_ok=True, **settings)
    try:
        yield index
    except (Invalid, TooLarge, JobFailed):
        left = index.describe()
        samples = left.samples or any(vector.get("samples") for vector in left.vectors.values())
        if not (left.count or samples or left.pending_jobs or left.aliases):
            client.delete_index(name)
        raise


@grouped
def import_file(
    name: IndexName,
    given: InputFiles,
    new: IndexFlags,
    reading: FileFlags,
    remote: Remote,
    namespace: Namespace = None,
    using: Using = None,
    wait: Wait = True,
) -> None:
    """Add the rows of a file or of several, all or none. Creates the index if need be.

    Reads Parquet, CSV, TSV, JSON Lines, JSON, .npy, .npz, .fvecs, .bvecs, .vec and HDF5.
    """
    with (
        gathered(given) as files,
        index_for_files(remote, name, files, new, reading, using) as index,
    ):
        with progress_bar("Sending") as bar:
            job = index.import_file(
                files,
                wait=False,
                progress=bar.move,
                namespace=namespace,
                using=using,
                **reading.given(),
            )
        job = remote.follow(job) if wait else job
    if not job.result:
        remote.show_job(job)
        return

    note(_summary(job.result), style="")
    _note_fields(job.result, reading)
    try:
        now = remote.follow_upkeep(name, enough=_is_trained)
    except Forbidden:  # the index's state is closed to a key that is bound to a namespace
        remote.answer(job)
        return
    remote.answer(job, index_view(now))
    note(f"Search it at {remote.client.url}/#/indexes/{now.name}/search")


def _is_trained(index: IndexInfo) -> bool:
    """Whether each dense vector that trains itself has a model."""
    named = (v["model"] or not v["auto_train"] for v in index.vectors.values() if "model" in v)
    return bool(index.model or not index.auto_train) and all(named)


def _note_fields(result: dict[str, Any], reading: FileFlags) -> None:
    fields: list[str] = result["fields"]
    if result["rows"]:
        more = ", and perhaps more" if len(fields) == MOST_FIELDS else ""
        note(f"Fields: {', '.join(fields) or 'none'}{more}.", style="")
    holders = {path.partition(".")[0] for path in fields if "." in path}
    usual = [name for name in sorted(holders) if _HOLDS_METADATA.search(name)]
    if usual and reading.metadata_column is result["metadata_column"] is None:
        note(
            f"To have the fields of {usual[0]} as the rows' own, import with "
            f"--metadata-column {shlex.quote(usual[0])}.",
            "yellow",
        )


def _summary(result: dict[str, Any]) -> str:
    if not result["rows"]:
        return "Imported 0 rows."
    remarks = {
        "first_id": "numbered from {}",
        "replaced": "{:,} replacing a row with the same id",
        "repeated": "dropping {:,} whose id came again later",
    }
    made = [
        text.format(result[key]) for key, text in remarks.items() if result[key] not in (None, 0)
    ]
    return f"Imported {', '.join([counted(result['rows'], 'row'), *made])}."


def _flags_to_import(index: Schema) -> str:
    """For the settings that an export does not hold."""
    flags = [f"--text-field={path}" for path in index.text_fields]
    flags += [f"--language={index.language}"] if index.language != "none" else []
    flags += [
        f"--sparse-idf={name}" for name, settings in index.vectors.items() if settings.get("idf")
    ]
    return shlex.join(flags)


def _as_lists(row: Row) -> dict[str, Any]:
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in row.vectors.items()}


def _chosen_namespaces(index: Index, named: str | None, every: bool) -> list[str | None]:
    """Those to export. With neither flag, it refuses if rows would be left out."""
    if every and named is not None:
        raise Invalid("give either --namespace or --all-namespaces")
    if named is not None:
        return [named]
    counts = index.namespaces()
    if every:
        return list(counts)
    if len(counts) > 1 or (counts and not index.count()):
        raise Invalid(
            f"{index.name} has rows outside the default namespace; export them all with "
            "--all-namespaces, or one namespace with --namespace NAME ('' is the default one)"
        )
    return [None]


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
    """Write the rows to a file that `nearkin import` reads back."""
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
    index = remote.client.index(about.name)  # an alias could be switched between two pages
    chosen = _chosen_namespaces(index, namespace, all_namespaces)
    if all_namespaces:
        expected = sum(index.namespaces().values())
    else:
        expected = index.count(matching, namespace=namespace)
    read = approximate = 0
    has_named = bool(about.vectors) or not about.dimension
    dense = {key: settings for key, settings in about.vectors.items() if "dimension" in settings}

    def pages() -> Iterator[Page]:
        """Full ones, however small the namespaces, since each is a row group in Parquet."""
        nonlocal read, approximate
        found = (
            (each or "", row)
            for each in chosen
            for page in index.pages(matching, _PAGE_ROWS, include_vector=True, namespace=each)
            for row in page
        )
        while taken := list(islice(found, _PAGE_ROWS)):
            page = Rows(row for _, row in taken)
            read += len(page)
            approximate += sum(row.approximate for row in page)
            bar.move(read / max(read, expected))
            namespaces = [each for each, _ in taken] if all_namespaces else []
            vectors = page.vectors if about.dimension else np.empty((len(page), 0))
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
