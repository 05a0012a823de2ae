"""`nearkin import`."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from nearkin.cli.options import (
    FileFlags,
    IndexFlags,
    IndexName,
    InputFiles,
    Namespace,
    Using,
    Wait,
    grouped,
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
    TooLarge,
)
from nearkin.client.answers import IndexInfo, Schema
from nearkin.formats import File, FileOptions, describe, format_for, gather
from nearkin.formats.fields import MOST_FIELDS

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
        note(f"Reading {', '.join(chosen)}.")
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
