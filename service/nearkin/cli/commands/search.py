"""`nearkin search` and `nearkin recall`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import typer
from rich.console import RenderableType

from nearkin.arrays import Floats
from nearkin.cli.commands.transfer import dense_settings, file_options, gathered
from nearkin.cli.failures import LOW_RECALL
from nearkin.cli.options import (
    EffortFlags,
    FileFlags,
    FilterText,
    IndexName,
    Namespace,
    Using,
    grouped,
    parse_filter,
)
from nearkin.cli.remote import Remote
from nearkin.cli.terminal import note, plain
from nearkin.cli.views import counted, hits_view
from nearkin.client import Hits, Index, Invalid
from nearkin.formats import read_queries
from nearkin.parsing import parse

K = Annotated[int, typer.Option("-k", "--k", help="How many nearest rows.")]
Queries = Annotated[Path | None, typer.Option(metavar="FILE", help="A file of query vectors.")]


@grouped
def search(
    name: IndexName,
    effort: EffortFlags,
    reading: FileFlags,
    remote: Remote,
    vector: Annotated[
        str | None,
        typer.Option(metavar="NUMBERS", help="As in '[0.1, 0.2]'; - reads standard input."),
    ] = None,
    id: Annotated[str | None, typer.Option(help="Search by this stored row's vector.")] = None,
    text: Annotated[str | None, typer.Option(help="Words, alone or fused with a vector.")] = None,
    using: Using = None,
    queries: Queries = None,
    k: K = 10,
    namespace: Namespace = None,
    filter: FilterText = None,
    max_distance: Annotated[float | None, typer.Option(help="Drop hits beyond this.")] = None,
    field: Annotated[
        list[str] | None, typer.Option(help="Only this metadata field; may be repeated.")
    ] = None,
    group_by: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Find the k best values of this field.")
    ] = None,
    group_size: Annotated[int, typer.Option(help="The most rows of each group.")] = 1,
    diversity: Annotated[
        float | None, typer.Option(help="From 0 to 1: how much to prefer unlike rows.")
    ] = None,
    candidates: Annotated[
        int | None, typer.Option(help="How many rows --diversity chooses from.")
    ] = None,
    after: Annotated[
        tuple[float, str] | None,
        typer.Option(
            metavar="NUMBER ID", help="The next page after the hit with this distance or score."
        ),
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show the work done.")] = False,
) -> None:
    """Find the best rows for a vector, a stored row or some words, or for each vector of a file."""
    sources = sum(query is not None for query in (vector, id, queries))
    if sources > 1 or (not sources and text is None):
        raise Invalid("say what to search by, with one of --vector, --id and --queries, or --text")
    index = remote.client.index(name)
    options: dict[str, Any] = effort.given() | {
        "using": using,
        "namespace": namespace,
        "filter": parse_filter(filter),
        "max_distance": max_distance,
        "include_metadata": field or True,
        "explain": explain,
        "group_by": group_by,
        "group_size": group_size,
        "diversity": diversity,
        "candidates": candidates,
    }
    if queries is None:
        values = None if vector is None else _parse_vector(vector)
        is_sparse = after and using and index.schema().vectors.get(using, {}).get("sparse")
        rank = "score" if is_sparse or text is not None else "distance"
        last = None if after is None else {rank: after[0], "id": after[1]}
        hits = index.search(values, k, id=id, text=text, after=last, **options)
        remote.answer(_as_json(hits), hits_view(hits))
        return
    for flag, given in {"--after": after, "--text": text}.items():
        if given is not None:
            raise Invalid(f"{flag} is for one search, so it cannot go with --queries")

    labels, vectors = _labelled_queries(index, queries, reading, using)
    results = list(zip(labels, index.search_many(vectors, k, **options), strict=True))
    view: list[RenderableType] = []
    for label, hits in results:
        view += ["", plain(label, "bold cyan"), hits_view(hits)]
    sent = [{"query": label} | _as_json(hits) for label, hits in results]
    remote.answer({"results": sent}, *view[1:])


@grouped
def recall(
    name: IndexName,
    effort: EffortFlags,
    reading: FileFlags,
    remote: Remote,
    using: Using = None,
    queries: Queries = None,
    k: K = 10,
    namespace: Namespace = None,
    filter: FilterText = None,
    at_least: Annotated[
        float | None, typer.Option(min=0, max=1, help=f"Below this, exit with {LOW_RECALL}.")
    ] = None,
) -> None:
    """Measure recall against exact search, on your queries or else on stored rows."""
    index = remote.client.index(name)
    vectors = None if queries is None else _labelled_queries(index, queries, reading, using)[1]
    found = index.recall(
        vectors, k, using=using, namespace=namespace, filter=parse_filter(filter), **effort.given()
    )
    searched = counted(found.queries, "stored row" if queries is None else "query vector")
    remote.answer(
        found,
        f"Recall@{found.k} is {found.recall:.3f} ± {found.standard_error:.3f}, against exact "
        f"search for {searched}.",
    )
    if at_least is not None and found.recall < at_least:
        note(f"nearkin: the recall of {found.recall:g} is below {at_least:g}", "red")
        raise typer.Exit(LOW_RECALL)


def _parse_vector(text: str) -> list[float] | dict[str, Any]:
    """As JSON, Python, numpy and pgvector print a dense one. A sparse one is JSON."""
    text = (sys.stdin.read() if text == "-" else text).strip()
    if text.startswith("{"):
        return parse(msgspec.json.Decoder(dict[str, Any]).decode, text.encode(), "--vector")
    numbers = text.strip("[]")
    try:
        return [float(number) for number in numbers.split("," if "," in numbers else None)]
    except ValueError as error:
        raise Invalid(f"--vector takes numbers, as in '[0.1, 0.2]': {error}") from None


def _labelled_queries(
    index: Index, file: Path, flags: FileFlags, using: str | None
) -> tuple[list[str], Floats]:
    """Each has a label: its id, or else its place in the file."""
    if (dimension := dense_settings(index.schema(), using)[0]) is None:
        raise Invalid(f"--queries takes dense vectors, and {index.name} has no dimension")
    with gathered([str(file)]) as files:
        batches = list(read_queries(files, file_options(files, flags), dimension))
    if not batches:
        raise Invalid(f"{file} has no vectors")
    vectors = np.concatenate([batch.vectors for batch in batches])
    ids = [id for batch in batches for id in batch.ids or ()]
    return ids or [str(row) for row in range(len(vectors))], vectors


def _as_json(hits: Hits) -> dict[str, object]:
    found = [
        {"id": hit.id}
        | ({"distance": hit.distance} if hit.score is None else {"score": hit.score})
        | {"metadata": hit.metadata}
        | ({} if hit.group is None else {"group": hit.group})
        for hit in hits
    ]
    return {"hits": found, "explain": hits.explain} if hits.explain else {"hits": found}
