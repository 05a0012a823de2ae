"""How indexes, jobs and hits look to a person."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.filesize import decimal
from rich.table import Table

from nearkin.cli.terminal import facts, plain, table
from nearkin.client import Facet, Hit, Hits, IndexInfo, Job, Row
from nearkin.client.answers import IndexInfos

_MOST_FIELDS = 6
_LONGEST_VALUE = 200
_STATE_STYLES = {"running": "cyan", "succeeded": "green", "failed": "red", "cancelled": "yellow"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _recall(recall: float | None) -> str:
    return "unknown" if recall is None else f"{recall:.3f}"


def indexes_view(indexes: IndexInfos, is_whole: bool) -> RenderableType:
    if not indexes:
        advice = "There are no indexes. `nearkin import INDEX FILE` makes one."
        return advice if is_whole else "No index matches."
    rows = (
        [
            i.name + (f" ({', '.join(i.aliases)})" if i.aliases else ""),
            f"{i.count:,}",
            i.dimension or "",
            i.metric,
            decimal(i.bytes),
            f"{i.model.quantizer}, {i.model.code_bytes} bytes" if i.model else "none yet",
            _recall(i.model.recall) if i.model else "exact",
            plain(f"{i.pending_jobs}, failing", "red") if i.last_error else i.pending_jobs,
        ]
        for i in indexes
    )
    headings = ["index", "rows", "dimension", "metric", "size", "codes", "recall", "jobs"]
    listed = table(headings, rows, " rr r rr")
    if indexes.cursor:
        return Group(listed, plain(f"For the next page, add --cursor {indexes.cursor}"))
    return listed


def index_view(index: IndexInfo) -> Table:
    model, live = index.model, index.live_recall
    waiting = f", {index.unindexed:,} with no code yet" if model and index.unindexed else ""
    target = f", for a target of {index.target_recall:g}" if index.target_recall else ""
    measured = " measured at k = 10" if model and model.recall is not None else ""
    return facts(
        {
            "index": index.name,
            "aliases": ", ".join(index.aliases),
            "rows": f"{index.count:,}{waiting}",
            "vectors": index.dimension
            and f"{index.dimension} wide, {index.metric}, kept as {index.keep_vectors}",
            **{f"vector {n}": _dense_vector(v) for n, v in index.vectors.items() if "model" in v},
            "sparse": ", ".join(name for name, vector in index.vectors.items() if "idf" in vector),
            "text": index.text_fields and _text_settings(index),
            "metadata": index.metadata and json.dumps(index.metadata, ensure_ascii=False),
            "size": decimal(index.bytes),
            "samples": index.samples and f"{index.samples:,}",
            "model": f"{model.quantizer}, in {counted(model.lists, 'list')}"
            if model
            else index.dimension and "none yet, so searches are exact",
            "codes": model
            and f"{counted(model.code_bytes, 'byte')} a row, "
            f"{4 * (index.dimension or 0) / model.code_bytes:.3g} times smaller than float32",
            "recall": model and f"{_recall(model.recall)}{measured}{target}",
            "live recall": live and f"{live.recall:.3f} on the last {live.queries:,} queries",
            "training": index.dimension and not index.auto_train and "only on request",
            "pending": index.pending_jobs and counted(index.pending_jobs, "job"),
            "last error": index.last_error and plain(str(index.last_error), "red"),
        }
    )


def _dense_vector(vector: Mapping[str, Any]) -> str:
    model, target = vector["model"], vector["target_recall"]
    recall = f"recall {_recall(model['recall'])} for a target of {target:g}" if model else "exact"
    rows = counted(vector["count"], "row")
    return f"{vector['dimension']} wide, {vector['metric']}, in {rows}; {recall}"


def _text_settings(index: IndexInfo) -> str:
    stemmed = f", in {index.language}" if index.language != "none" else ""
    waiting = f"; {counted(index.text_pending, 'row')} to index" if index.text_pending else ""
    return ", ".join(index.text_fields) + stemmed + waiting


def jobs_view(jobs: Sequence[Job]) -> RenderableType:
    rows = (
        [
            job.id,
            _index_of(job),
            job.kind,
            plain(_state(job), _STATE_STYLES.get(job.state, "")),
            f"{job.created_at.astimezone():%b %d %H:%M}",
        ]
        for job in jobs
    )
    return table(["job", "index", "kind", "state", "created"], rows) if jobs else "No jobs."


def job_view(job: Job) -> RenderableType:
    result = dict(job.result or {})
    candidates = result.pop("candidates", None)
    took = job.started_at and job.finished_at and job.finished_at - job.started_at
    summary = facts(
        {
            "job": job.id,
            "kind": f"{job.kind} of {_index_of(job)}"
            + (f", using {job.using}" if job.using else "")
            + (", automatic" if job.automatic else ""),
            "state": plain(_state(job), _STATE_STYLES.get(job.state, "")),
            "took": took and f"{took.total_seconds():.1f} s",
            "error": job.error,
        }
        | {name.replace("_", " "): _figure(value) for name, value in result.items()}
    )
    return Group(summary, "", comparison_view(candidates)) if candidates else summary


def comparison_view(candidates: Sequence[Mapping[str, Any]]) -> RenderableType:
    """The options that differ are columns, and those that do not stand once below."""
    figures = {
        "code_bytes": "bytes",
        "distortion": "distortion",
        "codes_recall": "on codes",
        "recall": "recall",
        "queries_per_second": "per s",
        "training_seconds": "trained",
    }
    options = [candidate["options"] for candidate in candidates]
    names = dict.fromkeys(name for chosen in options for name in chosen)
    differing = [name for name in names if len({chosen.get(name) for chosen in options}) > 1]
    rows = (
        [chosen.get(name, "") for name in differing]
        + [_figure(found[name]) + " s" * name.endswith("seconds") for name in figures]
        for chosen, found in zip(options, candidates, strict=True)
    )
    alike = " ".join(f"--{name} {options[0][name]}" for name in names if name not in differing)
    return Group(
        table([*differing, *figures.values()], rows, " " * len(differing) + "r" * len(figures)),
        plain("Recall@10 on the codes alone, then reranked, at so many queries per second.", "dim"),
        plain(f"All with {alike}", "dim"),
    )


def _with_metadata(
    items: Sequence[Hit | Row], header: list[str], cells: Iterable[list[str]], right: str = ""
) -> list[RenderableType]:
    """A table in which each item has its cells, and then the first of its fields."""
    if not items:
        return [plain("No row matches.")]
    fields = list(dict.fromkeys(name for item in items for name in item.metadata))
    shown = fields[:_MOST_FIELDS]
    rows = (
        first + [_value(item.metadata[name]) if name in item.metadata else "" for name in shown]
        for item, first in zip(items, cells, strict=True)
    )
    parts: list[RenderableType] = [table([*header, *shown], rows, right)]
    if more := len(fields) - len(shown):
        parts.append(plain(f"{counted(more, 'more field')}: use --field or --json", "dim"))
    return parts


def rows_view(rows: Sequence[Row]) -> RenderableType:
    return Group(*_with_metadata(rows, ["id"], ([row.id] for row in rows)))


def facets_view(field: str, facets: Sequence[Facet]) -> RenderableType:
    rows = ([_value(facet.value), f"{facet.count:,}"] for facet in facets)
    return table([field, "rows"], rows, " r") if facets else plain("No row has a value there.")


def hits_view(hits: Hits) -> RenderableType:
    group = ["group"] if hits and hits[0].group is not None else []
    cells = (
        [hit.id, f"{hit.distance if hit.score is None else hit.score:.4f}"]
        + ([_value(hit.group)] if group else [])
        for hit in hits
    )
    header = ["id", "distance" if hits and hits[0].score is None else "score", *group]
    parts = _with_metadata(hits, header, cells, " r")
    if work := hits.explain:
        postings = work.postings_scored
        parts.append(
            plain(
                f"{work.plan} plan, {work.milliseconds:.2f} ms, "
                f"{counted(work.rows_matching, 'matching row')}: scanned "
                f"{counted(work.rows_scanned, 'code')} in {counted(work.lists_probed, 'list')}, "
                f"reranked {work.rows_reranked:,} and scored {work.rows_scored_exactly:,} exactly"
                + ("" if postings is None else f", and scored {counted(postings, 'posting')}"),
                "dim",
            )
        )
    return Group(*parts)


def _index_of(job: Job) -> str:
    return f"{job.index} (deleted)" if job.index_deleted else job.index


def _state(job: Job) -> str:
    return f"running {job.progress:.0%}" if job.state == "running" else job.state


def _figure(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else _value(value)


def _value(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
