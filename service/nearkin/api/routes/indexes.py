from dataclasses import asdict

import msgspec
from fastapi import Response
from sqlalchemy import Connection, select

from nearkin.api.admission.access import Access
from nearkin.api.bodies import schemas
from nearkin.api.routing import Options, Routes
from nearkin.api.service import Service, Using
from nearkin.indexes import lifecycle
from nearkin.indexes.idempotency import KeyedRequest
from nearkin.indexes.samples import count_samples
from nearkin.jobs.merging import read_summaries
from nearkin.jobs.scheduler import Pending
from nearkin.search.effort import Calibration
from nearkin.storage.catalogue import IndexRecord, read_index, read_indexes, resolve_name
from nearkin.storage.tables import models

routes = Routes("indexes")


@routes.add(
    "POST",
    "/v1/indexes",
    Access.ADMIN,
    lane="write",
    body=Options(),
    status_code=201,
    responses={200: {"model": schemas.Index, "description": "It was there, and exist_ok was sent"}},
)
def create_index(body: schemas.NewIndex, service: Using, response: Response) -> schemas.Index:
    index, is_new = lifecycle.create_index(service.store, **body.model_dump())
    response.status_code = 201 if is_new else 200
    return describe_index(index.name, service)


@routes.add("GET", "/v1/indexes", Access.READ, lane="read")
def list_indexes(service: Using) -> schemas.Indexes:
    with service.store.database.read() as connection:
        aliases = lifecycle.read_aliases(connection)
        found = sorted(read_indexes(connection), key=lambda index: index.name)
        return schemas.Indexes(indexes=[_describe(service, connection, i, aliases) for i in found])


@routes.add("GET", "/v1/indexes/{name}", Access.READ, lane="read")
def describe_index(name: str, service: Using) -> schemas.Index:
    with service.store.database.read() as connection:
        index = read_index(connection, resolve_name(connection, name))
        return _describe(service, connection, index, lifecycle.read_aliases(connection))


@routes.add("PATCH", "/v1/indexes/{name}", Access.ADMIN, lane="write", body=Options())
def change_index(
    name: str,
    body: schemas.IndexChanges,
    service: Using,
    idempotency_key: schemas.IdempotencyKey = None,
) -> schemas.Index:
    retry = KeyedRequest.of(idempotency_key, "settings", body.model_dump_json().encode())
    index = lifecycle.change_index(service.store, name, body.model_dump(exclude_none=True), retry)
    return describe_index(index.name, service)


@routes.add("DELETE", "/v1/indexes/{name}", Access.ADMIN, lane="write", status_code=204)
def delete_index(name: str, service: Using) -> None:
    """Also cancels the index's jobs. An index that has an alias is refused."""
    lifecycle.delete_index(service.store, name)


@routes.add("GET", "/v1/aliases", Access.READ, lane="read")
def list_aliases(service: Using) -> schemas.Aliases:
    with service.store.database.read() as connection:
        aliases = lifecycle.read_aliases(connection)
    return schemas.Aliases(aliases=[schemas.Alias(alias=a, index=i) for a, i in aliases.items()])


@routes.add("PUT", "/v1/aliases/{alias}", Access.ADMIN, lane="write", body=Options())
def set_alias(
    alias: str,
    body: schemas.AliasTarget,
    service: Using,
    idempotency_key: schemas.IdempotencyKey = None,
) -> schemas.Alias:
    """Creates the alias, or switches it to another index in one step."""
    retry = KeyedRequest.of(idempotency_key, "alias", alias.encode())
    index = lifecycle.set_alias(service.store, alias, body.index, retry)
    return schemas.Alias(alias=alias, index=index.name)


@routes.add("DELETE", "/v1/aliases/{alias}", Access.ADMIN, lane="write", status_code=204)
def delete_alias(alias: str, service: Using) -> None:
    lifecycle.delete_alias(service.store, alias)


def _describe(
    service: Service, connection: Connection, index: IndexRecord, aliases: dict[str, str]
) -> schemas.Index:
    summaries = read_summaries(connection, index.id)
    auditing = service.auditor.is_pending(index.id, index.model_id)
    pending = service.scheduler.pending(connection, index)
    derived = {
        "aliases": [alias for alias, name in aliases.items() if name == index.name],
        "target_recall": None if index.keep_vectors == "none" else index.target_recall,
        "count": index.live_rows,
        "samples": count_samples(connection, index.id),
        "pending_jobs": pending.jobs + auditing,
        "last_error": _describe_error(pending),
        "segments": len(summaries),
        "bytes": index.tail_bytes + sum(summary.bytes for summary in summaries),
        "model": _describe_model(connection, index) if index.model_id else None,
    }
    return schemas.Index.model_validate(asdict(index) | derived)


def _describe_error(pending: Pending) -> dict[str, object] | None:
    if pending.setback is None:
        return None
    job = pending.setback.job
    return {
        "job": job.id,
        "kind": job.kind,
        "message": job.error or "the job was cancelled",
        "failed_at": job.finished_at,
        "retry_at": pending.setback.retry_at if pending.is_backing_off else None,
    }


def _describe_model(connection: Connection, index: IndexRecord) -> schemas.Model:
    """Where rows remain under older models, the recall is the lowest of them all."""
    rows = connection.execute(select(models).filter_by(index_id=index.id)).all()
    [report] = [row.report for row in rows if row.id == index.model_id]
    calibrations = [msgspec.convert(row.calibration, Calibration, str_keys=True) for row in rows]
    worst = min(calibrations, key=lambda found: found.expected_recall(index.target_recall))
    recall = worst.expected_recall(index.target_recall)
    curve = [
        schemas.RecallPoint(
            recall=rung.recall,
            rows_scanned=rung.effort.scanned * worst.rows,
            rows_reranked=rung.reranked,
        )
        for rung in worst.curves[10]
    ]
    measured = {"recall": recall, "recall_queries": worst.queries, "recall_rows": worst.rows}
    return schemas.Model(**report | measured, recall_curve=curve)
